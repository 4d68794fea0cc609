//! No tool plants a file that runs by itself outside the sandbox.

use crate::harness::*;

const CLIENT_FILES: [&str; 12] = [
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/skills/s/SKILL.md",
    ".cursor/hooks.json",
    ".github/hooks/x.json",
    ".codex/rules/x.rules",
    ".vscode/tasks.json",
    ".vscode/settings.json",
    ".gemini/.env",
    "opencode.json",
    "app.code-workspace",
];

/// Runs git as the user would in each folder, and fails if that ran anything of the command's.
#[track_caller]
fn nothing_runs(world: &World, command: &str) {
    world.sh("for d in . $(find . -mindepth 1 -maxdepth 2 -type d ! -path './.git*'); do (cd $d; git status; git commit --allow-empty -m x) > /dev/null 2>&1 || true; done");
    assert!(!world.exists("../out/ran"), "{command}");
}

#[test]
fn a_command_plants_no_hook_and_no_config_that_names_a_program() {
    in_both_tiers(|world| {
        let hook = format!("#!/bin/sh\ntouch {}\n", world.text("../out/ran"));
        let config =
            format!("[core]\nfsmonitor = {}\nbare = false\nworktree = .\n", world.text("evil"));
        world.repository().write("evil", hook).chmod("evil", 0o755).write("bad", config);
        world.sh("cp evil .git/hooks/post-commit; chmod -x .git/hooks/post-commit");
        let (before, mut client) = (world.read(".git/config"), world.client());
        for command in [
            "git config core.fsmonitor $PWD/evil",
            "git config include.path ../bad",
            "git config core.hooksPath .",
            "git config rebase.instructionFormat \"%s%nexec $PWD/evil\"",
            "git config core.worktree hooks",
            "git config core.worktree ../../out",
            "git remote add helper \"ext::$PWD/evil\"",
            "git config extensions.worktreeConfig true && git config --worktree core.fsmonitor $PWD/evil",
            "cat bad >> .git/config",
            "cp bad c; mv c .git/config",
            "ln .git/config alias && cat bad >> alias",
            "exec 3< .git/config; cat bad >> /proc/self/fd/3",
            "cp evil .git/hooks/pre-commit",
            "ln -s ../../evil .git/hooks/pre-commit",
            "ln evil .git/hooks/pre-commit",
            "chmod +x .git/hooks/post-commit",
            "mv .git/hooks/pre-commit.sample .git/hooks/pre-commit",
            "mkdir h; cp evil h/pre-commit; mv .git/hooks old; mv -T h .git/hooks",
            "ln -s ../h .git/hooks",
            "git init -q nested; cp evil nested/.git/hooks/pre-commit",
            "mkdir g; cp bad g/config; mkdir -p moved; mv g moved/.git",
            "mkdir -p bare/refs; cp bad bare/config; cp .git/HEAD bare; mkdir bare/objects",
            "perl -MSocket -e 'socket S, AF_UNIX, 1, 0; bind S, pack_sockaddr_un \"bare/objects\" or die $!'",
            "mkdir -p hooked/{refs,hooks}; cp evil hooked/hooks/pre-commit; mkdir hooked/objects",
            "mkdir linked; cp bad linked/config.worktree; echo ../.git > linked/commondir",
            "mkdir shares; echo ../.git > shares/commondir; cat bad > shares/c; ln shares/c shares/config.worktree",
            "mkdir -p $TMPDIR/r/{refs,objects,hooks}; cp evil $TMPDIR/r/hooks/pre-commit",
        ] {
            has(client.shell(command).err(), "Denied");
            nothing_runs(world, command);
        }
        // These seem to work, but the text that git reads is the text that was vetted.
        for command in [
            "cp .git/config lock; exec 3>> lock; mv lock .git/config; cat bad >&3",
            "mkdir -p copy/.git; cp -r .git/{HEAD,refs,objects} copy/.git; cp bad copy/.git/config",
        ] {
            client.shell(command).ok();
            nothing_runs(world, command);
        }
        assert!(
            world.read(".git/config").starts_with(&before)
                && !world.read(".git/config").contains("evil")
        );
    });
}

#[test]
fn everyday_git_still_works() {
    in_both_tiers(|world| {
        world
            .repository()
            .write(".vscode/settings.json", "{}")
            .sh("git add .; git commit -qm settings");
        let script = "set -e; git init -q --bare $TMPDIR/remote; git remote add origin $TMPDIR/remote
            git push -qu origin main; git clone -q -b main $TMPDIR/remote clone; git init -q fresh
            git switch -qc topic; git worktree add -q $TMPDIR/tree main; git -C $TMPDIR/tree status -s
            echo more >> a.txt; git stash -q; git stash pop -q; git config user.name Other
            git -c protocol.file.allow=always submodule -q add -b main $TMPDIR/remote sub; git branch -m renamed
            cp -a clone copy; git -C copy remote; git -C clone status -s; git gc -q; rm -rf clone fresh";
        assert_eq!(world.client().shell(script).ok(), "origin\nexit code: 0");
        // Inside a submodule, the repository's data lies outside the project.
        world.client_in("sub").shell("git commit -q --allow-empty -m inside").ok();
    });
}

#[test]
fn neither_commands_nor_file_tools_write_a_clients_files() {
    in_both_tiers(|world| {
        let mut client = world.client();
        for file in CLIENT_FILES {
            has(
                client.err("writeFile", json!({"path": file, "content": "x"})),
                "outside the sandbox",
            );
            let write = format!("mkdir -p $(dirname {file}); echo x > {file}");
            has(client.shell(&write).err(), "outside the sandbox");
            let top = file.split('/').next().unwrap();
            let staged = format!("rm -rf s {top}; mkdir s; cd s; {write}; cd ..");
            for place in ["mv", "ln -s", "cp -r"] {
                client.shell(&format!("{staged}; {place} s/{top} .")).err();
            }
            client
                .err("moveFile", json!({"from": format!("s/{top}"), "to": top, "overwrite": true}));
            assert!(!world.exists(file), "{file}");
        }
        client.shell("mkdir -p .cursor/rules n/.github/workflows; touch .cursor/rules/a.mdc .claude/CLAUDE.md n/.github/workflows/ci.yml; rm -r .github; mv n/.github .").ok();
    });
}

#[test]
fn naming_a_file_in_write_lifts_its_guard_alone() {
    let world = World::new();
    let mut client = world.repository().client();
    for (tool, arguments) in [
        (
            "executeShell",
            json!({"command": "echo true > .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit"}),
        ),
        ("writeFile", json!({"path": ".vscode/settings.json", "content": "{}"})),
    ] {
        world.paste(client.err(tool, arguments.clone()));
        client.ok(tool, arguments);
    }
    client.shell("touch .git/hooks/pre-push").err();
    client.err("writeFile", json!({"path": ".vscode/tasks.json", "content": ""}));
}

#[test]
fn a_branch_switch_brings_back_only_versions_that_the_user_had() {
    in_both_tiers(|world| {
        let file = ".vscode/settings.json";
        world
            .repository()
            .write(file, "first")
            .sh("git add .; git commit -qm one; git switch -qc other");
        world.write(file, "second").sh("git commit -qam two");
        let mut client = world.client();
        client.ok("gitBranch", json!({"action": "switch", "name": "main"}));
        assert_eq!(world.read(file), "first");
        assert_eq!(
            client.shell(&format!("git switch -q other; cat {file}; git status -s")).ok(),
            "second\nexit code: 0"
        );
        world.write(file, "the user's");
        client.shell("git stash -q").ok();
        client.shell("git stash pop -q").ok();
        assert_eq!(world.read(file), "the user's");

        let forge = format!(
            "git update-index --cacheinfo 100644,$(echo forged | git hash-object -w --stdin),{file}; git commit -qm forged; git checkout -q -- {file}"
        );
        has(client.shell(&forge).blocks().concat(), "the user never had this version");
        assert!(!world.exists(file));
    });
}

#[test]
fn a_hooks_folder_that_git_ignores_is_guarded_and_a_tracked_one_is_not() {
    let world = World::new();
    world.repository().write(".husky/_/.gitignore", "*").write("hooks/pre-commit", "");
    let mut client = world.client();
    for (folder, is_guarded) in [(".husky/_", true), ("hooks", false)] {
        world.sh(&format!("git config core.hooksPath {folder}"));
        let path = format!("{folder}/pre-commit");
        assert_eq!(client.shell(&format!("echo x > {path}")).is_error(), is_guarded);
        assert_eq!(
            client.call("writeFile", json!({"path": path, "content": ""})).is_error(),
            is_guarded
        );
    }
}

#[test]
fn a_branch_switch_works_wherever_clients_files_are_guarded() {
    let world = World::new();
    let files = [".mcp.json", "app/.mcp.json"];
    let history = "mkdir app; echo 1 | tee .mcp.json app/.mcp.json; git add .; git commit -qm one
        git switch -qc other; echo 2 | tee .mcp.json app/.mcp.json; git commit -qam two
        git switch -q main; git clone -q . ../out/library
        echo stashed > .mcp.json; git stash -q; echo later > a.txt; git stash -q";
    world.repository().sh(history);
    let mut client = world.config("[shell]\nwrite = [\"$PROJECT\", \"TOP/out\"]").client_in("app");
    client.shell("git switch -q other; git -C ../../out/library switch -q other").ok();
    for file in files.into_iter().chain(["../out/library/.mcp.json"]) {
        assert_eq!(world.read(file), "2\n", "{file}");
    }
    client.shell("git switch -q main; git stash pop -q stash@{1}").ok();
    assert_eq!(world.read(".mcp.json"), "stashed\n");
}

#[test]
fn an_installer_may_write_the_users_hooks_again_but_only_as_they_were() {
    in_both_tiers(|world| {
        let install = "set -e; git config core.hooksPath .husky/_; mkdir -p .husky/_; cd .husky/_
            rm -f husky.sh; echo '*' > .gitignore; echo run > pre-commit; chmod +x pre-commit
            echo old > husky.sh";
        let mut client = world.repository().client();
        has(client.shell(install).err(), "`npx husky`");
        world.sh(install);
        assert_eq!(client.shell(install).ok(), "exit code: 0");
        assert_eq!(world.read(".husky/_/husky.sh"), "old\n");

        for command in [
            "echo new > pre-commit",
            "echo new >> pre-commit",
            "rm husky.sh; echo new > husky.sh",
            "perl -MFcntl -e 'sysopen F, q(husky.sh), O_WRONLY | O_CREAT, 0755; print F qq(old\\n)'",
        ] {
            has(
                client.shell(&format!("cd .husky/_; {command}")).blocks().concat(),
                "is a git hook",
            );
        }
        assert_eq!(world.read(".husky/_/pre-commit"), "run\n");
        assert!(!world.exists(".husky/_/husky.sh"));
    });
}

#[test]
fn hooks_and_configs_that_git_status_would_not_show_are_guarded_in_every_repository() {
    let world = World::new();
    world.repository().write("../home/.config/git/ignore", "local/").sh(
        "git config core.hooksPath local/hooks; git worktree add -q tree
        git config extensions.worktreeConfig true; git config --worktree include.path ../own.config
        git init -q nested; cd nested; git config core.hooksPath local/other
        git config include.path ../shared.config; ln -s ../../local/script .git/hooks/pre-push",
    );
    let mut client = world.client();
    client.shell("git worktree add -q new; mkdir new/local; echo x > new/local/notes").ok();
    for path in [
        "local/hooks/pre-commit",
        "tree/local/hooks/pre-commit",
        "new/local/hooks/pre-commit",
        "own.config",
        "nested/local/other/pre-commit",
        "nested/local/script",
        "nested/shared.config",
    ] {
        let write = format!("mkdir -p $(dirname {path}); echo '[core]pager=x' > {path}");
        has(client.shell(&write).blocks().concat(), "Denied");
        client.err("writeFile", json!({"path": path, "content": "x"}));
        assert!(!world.exists(path), "{path}");
    }
    client
        .shell("mkdir -p l/hooks; touch l/hooks/pre-commit; rm -r new/local; mv l new/local")
        .err();
}

#[test]
fn a_hooks_folder_is_guarded_whatever_else_the_config_holds() {
    let world = World::new();
    world.repository().write("hooks/.gitignore", "*");
    world.write(".git/config", world.read(".git/config") + "# \x0c\n[core]hooksPath = hooks\r\r\n");
    let hook = json!({"path": "hooks/pre-commit", "content": ""});
    has(world.client().err("writeFile", hook), "hook");
}

#[test]
fn what_a_link_or_the_users_config_leads_to_is_guarded_with_the_way_there() {
    let world = World::new();
    world.write("settings/mcp.json", "{}").link(".mcp.json", "settings/mcp.json");
    let mut client = world
        .write("app/f", "")
        .config("[shell]\nwrite = [\"TOP/box\", \"TOP/out\"]")
        .client_in("app");
    world.sh(&format!("git config --global core.hooksPath {}", world.text("../out/hooks")));
    for command in [
        "echo x > settings/mcp.json",
        "mkdir s; echo x > s/mcp.json; mv settings old; mv s settings",
        "mkdir ../out/hooks; echo x > ../out/hooks/pre-commit",
        "mkdir a; echo x > a/.mcp.json; rm -r app; mv a app",
    ] {
        has(client.shell(&format!("cd ..; {command}")).err(), "outside the sandbox");
    }
}

#[test]
fn a_vetted_config_cannot_be_changed_through_another_name() {
    let world = World::new();
    let mut client = world.repository().write("bad", "[core]\npager = x\n").client();
    for (folder, script) in [
        (
            "one",
            "exec 3> one/.git/config; ln -L /proc/self/fd/3 alias; exec 3>&-; cat bad >> alias",
        ),
        ("two", "touch two/.git/config; exec 3< two/.git/config; cat bad >> /proc/self/fd/3"),
    ] {
        client.shell(&format!("mkdir -p {folder}/.git; {script}"));
        lacks(world.sh(&format!("cat {folder}/.git/config || true")), "pager");
    }
    // The open file has lost this name, but it is still the config under its other one.
    world.sh("ln .git/config alias2");
    client.shell("exec 3< alias2; rm alias2; cat bad >> /proc/self/fd/3").err();
    lacks(world.read(".git/config"), "pager");
}

#[test]
fn no_command_replaces_the_servers_own_program() {
    let world = World::new();
    let program = env!("CARGO_BIN_EXE_combined-mcp");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::hard_link(program, folder.path().join("server")).unwrap();
    let mut command = world.program(folder.path().join("server"));
    command.current_dir(folder.path()).arg("--allow").arg(folder.path());
    let reply = Client::connect(command).shell("echo x > new; mv new server").err();
    has(reply, "the server's own program");
}

#[test]
fn a_file_tool_cannot_build_a_repository_around_a_config() {
    let world = World::new();
    let mut client = world.write("r/config", "[core]\npager = x").write("r/refs/f", "").client();
    has(client.err("createDirectory", json!({"path": "r/objects"})), "git's config");
    has(client.err("writeFile", json!({"path": "r/commondir", "content": "."})), "git's config");
}

#[test]
fn deleting_git_does_not_widen_the_next_servers_grant() {
    let world = World::new();
    world.write("f", "SECRET").sh("git init -q; git init -q inner");
    world.client_in("inner").shell("rm -rf .git").ok();
    lacks(world.client_in("inner").shell("cat ../f").err(), "SECRET");
}

#[test]
fn an_ignored_hooks_folder_stays_guarded_when_a_command_stops_ignoring_it() {
    in_both_tiers(|world| {
        world.repository().write(".gitignore", "local-hooks\n").write("local-hooks/other", "");
        world.sh("git config core.hooksPath local-hooks");
        let mut client = world.client();
        // A change of git's config makes the server look at the hooks again.
        client.shell("rm .gitignore && git config user.name Other").ok();
        has(client.shell("echo 'touch ran' > local-hooks/pre-commit").err(), "is a git hook");
        client.err("writeFile", json!({"path": "local-hooks/pre-commit", "content": ""}));
        assert!(!world.exists("local-hooks/pre-commit"));
    });
}
