//! git's pushes and fetches with the user's credentials. A script stands for `ssh` here; the real one,
//! and HTTPS, are in `tests/interop`.

use crate::harness::*;

/// A project whose `origin` is `out/app.git`, spelled as given. Beside that lies `out/other.git`.
fn with_origin(world: &mut World, spelling: &str) -> String {
    let (log, ssh) = (world.text("../out/ssh.log"), world.text("../out/ssh"));
    world.write("../out/ssh", format!("#!/bin/sh\necho \"$PWD $*\" >> {log}\nfor last; do :; done\nexec sh -c \"git ${{last#git-}}\""));
    world.chmod("../out/ssh", 0o755).repository();
    let url = spelling.replace("OUT", &world.text("../out"));
    world.sh(&format!(
        "git config --global core.sshCommand {ssh}; git config --global maintenance.auto false
        git init -q --bare -b main ../out/app.git; git init -q --bare ../out/other.git; git remote add origin {url}"
    ));
    url
}

fn remote_head(world: &World) -> String {
    world.sh("git -C ../out/app.git log -1 --format=%s main")
}

#[test]
fn push_fetch_and_pull_work_once_the_printed_line_is_pasted() {
    for spelling in [
        "me@example.com:OUT/app.git",
        "ssh://example.com:2222OUT/app",
        "OUT/app.git",
        "../out/app",
        "file://OUT/app.git",
    ] {
        in_both_tiers(|world| {
            println!("with {spelling}");
            let url = with_origin(world, spelling);
            let mut client = world.client();
            let refused = client.shell("git push -u origin main").err();
            assert_eq!(allow_lines(&refused).len(), 1, "{refused}");
            has(allow_lines(&refused)[0], " shell remotes ");
            assert!(!world.exists("../out/ssh.log"));
            world.paste(refused);
            lacks(client.shell("git push -u origin main").ok(), "Denied");
            assert_eq!(remote_head(world), "first\n");

            world.sh("git clone -q ../out/app.git ../out/clone; cd ../out/clone; git commit -q --allow-empty -m theirs; git push -q");
            let reply = client.shell("git fetch -q && git pull -q && git log -1 --format=%s && git remote get-url origin");
            assert_eq!(reply.ok(), format!("theirs\n{url}\nexit code: 0"));
            client.shell("git commit -q --allow-empty -m mine && git push -q && git push -q").ok();
            assert_eq!(remote_head(world), "mine\n");

            let other = url.replace("/app", "/other");
            has(client.shell(&format!("git push {other} main")).err(), " shell remotes ");
            client.shell(&format!("git ls-remote {other}")).err();
            assert_eq!(world.sh("git -C ../out/other.git for-each-ref"), "");
            client.shell("git init -q --bare inner.git && git push -q ./inner.git main").ok();
        });
    }
}

#[test]
fn a_push_that_loses_commits_or_refs_needs_force_remotes() {
    for spelling in ["example.com:OUT/app.git", "OUT/app.git"] {
        let mut world = World::new();
        let url = with_origin(&mut world, spelling);
        world.sh("git commit -q --allow-empty -m second; git tag v1; git push -q origin main main:side v1");
        let mut client = world.config(&format!("shell.remotes = [\"{url}\"]")).client();
        let refs = || world.sh("git -C ../out/app.git for-each-ref");
        let before = refs();
        client.shell("git commit -q --amend --allow-empty -m amended").ok();
        // The last two make the sandbox's own git believe that nothing is lost.
        let forged = "new=$(git rev-parse HEAD); old=$(git rev-parse origin/main); git replace --graft $new origin/main; other=$(git rev-parse refs/replace/$new)
            git replace -d $new; cp -f .git/objects/${other:0:2}/${other:2} .git/objects/${new:0:2}/${new:2}
            list=\"$old $new refs/heads/main\"; url=$(git remote get-url origin); path=${url#*:}
            [[ $url = /* ]] && connect=\"$(git --exec-path)/git-receive-pack $path\" || connect=\"$(git config core.sshCommand) example.com \\\"git-receive-pack '$path'\\\"\"
            printf '%04x%s0000' $((${#list} + 4)) \"$list\" | sh -c \"$connect\"";
        let mut refused = String::new();
        for (push, harm) in [
            ("git push -f origin main", "would lose commits of refs/heads/main"),
            ("git push origin main:new +main:side", "would lose commits of refs/heads/side"),
            ("git push --force-with-lease origin main~:refs/heads/main", "would lose commits"),
            ("git push origin :side", "would delete refs/heads/side"),
            ("git push --mirror origin", "would"),
            ("git push -f origin main:refs/tags/v1", "would move refs/tags/v1"),
            (
                "git replace --graft HEAD origin/main; git push origin main; git replace -d HEAD; false",
                "would lose commits",
            ),
            (forged, "would lose commits"),
        ] {
            refused = client.shell(push).err();
            has(&refused, harm);
            assert_eq!(
                allow_lines(&refused),
                [world.allow_line(&format!("shell force_remotes {url}"))]
            );
            assert_eq!(refs(), before, "{push}");
        }
        // The remote has this commit already, so the push brings no pack to judge it by.
        client.shell("git switch -q -c work origin/main && git commit -q --allow-empty -m third && git push -q origin work work:refs/tags/v2 && git push -q origin work:main").ok();
        assert_eq!(remote_head(&world), "third\n");
        world.paste(refused);
        client.shell("git push -qf origin work~2:refs/heads/main :side").ok();
        assert_eq!(remote_head(&world), "first\n");
    }
}

#[test]
fn nothing_in_the_project_runs_with_the_users_credentials() {
    let mut world = World::new();
    let url = with_origin(&mut world, "example.com:OUT/app.git");
    let planted = format!("#!/bin/sh\ntouch {}", world.text("../out/ran"));
    for name in ["bin/sh", "bin/git", "bin/ssh", ".git/hooks/pre-push"] {
        world.write(name, format!("{planted}\nexit 0")).chmod(name, 0o755);
    }
    world.sh(&format!("git config core.sshCommand {}", world.text("bin/ssh")));
    let path = std::env::var("PATH").unwrap();
    world.env("PATH", format!("{}:{path}", world.text("bin")));
    let mut client = world.config(&format!("shell.remotes = [\"{url}\"]")).client();
    let touch = format!("touch {}", world.text("../out/ran"));
    client.shell(&format!("PATH={path}; git push -q origin main && {{ git push --receive-pack='{touch};' origin main; git ls-remote --upload-pack='git-upload-pack --help;{touch};' origin; true; }}")).ok();
    assert!(!world.exists("../out/ran"));
    let (log, repository) = (world.read("../out/ssh.log"), world.text("../out/app.git"));
    assert_eq!(
        log,
        format!(
            "/ -o BatchMode=yes -o SendEnv=GIT_PROTOCOL example.com git-receive-pack '{repository}'\n"
        )
    );
}

#[test]
fn a_local_remote_that_tools_can_write_stays_inside_the_sandbox() {
    let world = World::new();
    world.repository().sh("git init -q --bare inner.git");
    let hook = "inner.git/hooks/pre-receive";
    world
        .write(hook, format!("#!/bin/sh\ntouch {}; true", world.text("../out/ran")))
        .chmod(hook, 0o755);
    let mut client = world.config("shell.remotes = [\"TOP/box/inner.git\"]").client();
    client.shell("git push -q $PWD/inner.git main").ok();
    assert!(!world.exists("../out/ran"));
    has(world.run(&["check"]), "tools can change it");
}

#[test]
fn a_clone_from_a_private_host_is_offered_the_one_line_that_it_needs() {
    let (world, mock) = (World::new(), Mock::new(|_, to| respond(to, "401 Unauthorized", "")));
    let url = format!("http://{}/app.git", mock.address);
    let refused = world.client().shell(&format!("git clone {url}")).err();
    assert_eq!(allow_lines(&refused), [world.allow_line(&format!("shell remotes {url}"))]);
}

#[test]
fn the_login_is_taken_from_the_file_that_netrc_names() {
    let (mut world, mock) = (World::new(), Mock::new(|_, to| respond(to, "404 Not Found", "")));
    let url = format!("http://{}/app.git", mock.address);
    world.write("../out/logins", "machine 127.0.0.1 login me password pass");
    world.env("NETRC", world.text("../out/logins")).config(&format!("shell.remotes = [\"{url}\"]"));
    world.client().shell(&format!("git ls-remote {url}")).err();
    has(&mock.heads()[0], "authorization: Basic bWU6cGFzcw==");
}
