use crate::harness::*;

/// All that a user would miss, whatever form git keeps it in.
const STATE: &str = "git for-each-ref; git symbolic-ref HEAD; git ls-files --stage; git stash list
    git status --porcelain --ignored; git diff; git config --local --list; git fsck --no-dangling 2>&1";

fn busy_repository(world: &World) {
    world
        .repository()
        .write(".gitignore", ".env\ndata/\n")
        .write(".env", "KEY=1")
        .write("data/rows", "1,2");
    world.write(".git/hooks/pre-push", "#!/bin/sh\n").chmod(".git/hooks/pre-push", 0o755);
    world.write(".vscode/tasks.json", "{}");
    world.sh("git add .; git commit -qm second; git tag -am tag v1; git config alias.x '!true'
        git checkout -qb packed; git commit -q --allow-empty -m packed; git checkout -q main; git pack-refs --all
        git checkout -qb loose; echo l > l; git add l; git commit -qm loose; git checkout -q main
        for n in 1 2; do echo stashed $n > a.txt; git stash -q; done
        echo staged > a.txt; git add a.txt; echo unstaged >> a.txt; echo new > untracked");
}

const MISTAKES: [&str; 11] = [
    "git reset --hard HEAD~",
    "git clean -fdx",
    "git stash drop",
    "git stash clear",
    "git branch -D loose packed; git tag -d v1",
    "git commit -qam more; git branch new",
    "git stash -q; git checkout -q loose; git rebase -q packed",
    "git branch -D loose; git reflog expire --expire=now --all; git gc -q --prune=now",
    "echo junk > .git/HEAD; rm .git/index",
    "rm -rf .git",
    "find . -mindepth 1 -delete",
];

fn undo_each_mistake(world: &World, meanwhile: &str) {
    busy_repository(world);
    let (before, mut client) = (world.sh(STATE), world.client());
    for mistake in MISTAKES {
        println!("{mistake}, then {meanwhile}");
        client.shell(mistake).ok();
        world.sh(&format!("({meanwhile}) || true"));
        lacks(client.undo(), "NOT");
        assert_eq!(world.sh(STATE), before);
        assert_eq!(world.read(".env") + &world.read("data/rows"), "KEY=11,2");
        assert_eq!(world.mode(".git/hooks/pre-push"), 0o755);
    }
}

#[test]
fn one_undo_brings_back_the_files_the_index_and_the_refs() {
    in_both_tiers(|world| undo_each_mistake(world, "true"));
}

#[test]
fn the_users_own_status_and_packing_in_between_change_nothing_for_it() {
    undo_each_mistake(
        &World::new(),
        "git status; git update-index --index-version 4; git pack-refs --all; git gc -q",
    );
}

#[test]
fn a_deleted_git_folder_comes_back_byte_for_byte() {
    let world = World::new();
    busy_repository(&world);
    let (before, mut client) = (world.tree(""), world.client());
    for mistake in ["rm -rf .git", "mv .git moved", "mkdir d; mv .git d"] {
        client.shell(mistake).ok();
        client.undo();
        world.assert_tree("", &before);
    }
}

#[test]
fn a_ref_whose_objects_were_pruned_stays_away() {
    let world = World::new();
    busy_repository(&world);
    let mut client = world.client();
    client.shell("git branch -D loose; rm untracked").ok();
    world.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    has(client.err("undo", json!({})), "git has pruned objects");
    has(client.ok("undo", json!({"force": true})), ".git is left as it is");
    assert!(world.exists("untracked"));
    world.sh("git fsck");
}

#[test]
fn a_commit_that_the_user_made_on_top_keeps_its_objects() {
    let world = World::new();
    let mut client = world.repository().write("b", "two").client();
    client.ok("gitCommit", json!({"message": "agent", "files": ["b"]}));
    assert_eq!(client.steps(), [1]);
    world.sh("git branch mine");
    client.undo();
    assert_eq!(
        world.sh("git fsck; git log --format=%s mine --not main; git status -s"),
        "agent\n?? b\n"
    );
    client.ok("undo", json!({"step": 2}));
    world.sh("git commit -q --allow-empty -m user");
    has(client.err("undo", json!({"step": 1})), ".git/refs/heads/main");
}

#[test]
fn a_new_branch_that_the_user_has_switched_to_stays() {
    let world = World::new();
    let mut client = world.repository().client();
    client.shell("git branch new").ok();
    world.sh("git checkout -q new");
    has(client.err("undo", json!({})), ".git/refs/heads/new");
}

#[test]
fn the_command_line_finds_a_project_that_has_lost_its_git_folder() {
    let world = World::new();
    world.repository().write("src/a", "").client().shell("rm -rf .git").ok();
    world.run(&["--directory", "src", "undo"]);
    world.sh("git fsck");
}

#[test]
fn git_commands_that_only_look_make_no_step() {
    let world = World::new();
    world.repository().sh("touch -d 2001-01-01 a.txt");
    let mut client = world.client();
    client.shell("git status; git diff; git log").ok();
    client.ok("gitStatus", json!({}));
    assert_eq!(client.steps(), [0; 0]);
}

#[test]
fn a_repository_that_the_step_made_goes_whole_unless_the_user_has_used_it() {
    let world = World::new();
    let mut client = world.identity().client();
    let script = "git init -q d; cd d; echo a > a; git add a; git commit -qm first";
    client.shell(script).ok();
    world.sh("git -C d status");
    client.undo();
    assert!(world.tree("").is_empty());
    client.shell(script).ok();
    world.sh("git -C d branch mine");
    has(client.err("undo", json!({})), "d/.git/refs/heads/mine");
}

#[test]
fn a_linked_worktrees_common_folder_is_covered() {
    in_both_tiers(|world| {
        busy_repository(world);
        world.sh("git worktree add -q ../out/linked; cd ../out/linked; echo work > a.txt; git add a.txt; echo more > b");
        let state = || world.sh(&format!("cd ../out/linked; {STATE}"));
        let (before, mut client) = (state(), world.client_in("../out/linked"));
        for mistake in [
            "git reset --hard HEAD~; git clean -fdx",
            "git stash drop; git branch -D packed loose",
            "find . $(git rev-parse --git-common-dir) -mindepth 1 -delete",
        ] {
            client.shell(mistake).ok();
            world.sh("git pack-refs --all || true");
            client.undo();
            assert_eq!(state(), before, "{mistake}");
        }
    });
}
