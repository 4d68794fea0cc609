use crate::harness::*;

const SIZE: u64 = 4 << 20;

fn bounded() -> World {
    let world = World::new();
    world.config(&format!("[history]\nsize = {SIZE}"));
    world
}

#[test]
fn the_size_is_never_passed_and_the_oldest_steps_go_first() {
    let world = bounded();
    let mut clients = [world.client(), world.client_in("../out")];
    for round in 0..40 {
        let (client, folder) = (&mut clients[round % 2], ["", "../out/"][round % 2]);
        let size = [300_000, 20_000, 700_000][round % 3];
        world.write(&format!("{folder}a"), format!("{round:010}").repeat(size / 10));
        let reply = match round % 5 {
            0 => client.ok("deleteFile", json!({"path": "a"})),
            1 => client.shell("rm a").ok(),
            _ => client.shell("echo > a").ok(),
        };
        lacks(reply, "does not cover");
        assert!(world.history_size() <= SIZE, "{} bytes in round {round}", world.history_size());
    }
    for client in &mut clients {
        let steps = client.steps();
        assert!((2..20).contains(&steps.len()) && steps[0] == 20, "{steps:?}");
        assert!(steps.windows(2).all(|pair| pair[0] == pair[1] + 1), "{steps:?}");
        client.undo();
    }
    assert!(world.read("a").starts_with("0000000038") && world.history_size() <= SIZE);
}

#[test]
fn equal_contents_are_stored_once() {
    let world = bounded();
    let mut client = world.client();
    for round in 0..20 {
        world.write(&format!("{round}"), "x".repeat(500_000));
        client.shell(&format!("rm {round}")).ok();
    }
    assert_eq!(client.steps().len(), 20);
    assert!(world.history_size() < 1_000_000, "{}", world.history_size());
}

#[test]
fn a_huge_step_says_what_it_lost_and_leaves_the_others() {
    in_both_tiers(|world| {
        world
            .config(&format!("[history]\nsize = {SIZE}"))
            .write("early", "one")
            .write("z", "small");
        (0..20).for_each(|index| {
            _ = world.write(&format!("data/{index}"), format!("{index:05}").repeat(100_000))
        });
        let mut client = world.client();
        client.ok("deleteFile", json!({"path": "early"}));
        let reply = client.shell("rm -r data z").ok();
        has(&reply, "(too large for size in [history]) and 14 more.]");
        assert!(reply.len() < 400 && world.history_size() <= SIZE, "{reply}");
        has(client.ok("listChanges", json!({})), "NOT KEPT: data/");
        has(client.undo(), "Not kept, so not restored: data/");
        client.undo();
        assert_eq!(
            (world.read("early") + &world.read("z"), world.tree("data").len()),
            ("onesmall".to_owned(), 3)
        );
    });
}

#[test]
fn a_file_too_large_to_keep_can_still_be_moved_back_and_its_only_copy_is_not_removed() {
    let world = bounded();
    let mut client = world.write("big", "x".repeat(5 << 20)).client();
    assert_eq!(client.shell("mv big moved; chmod 600 moved").ok(), "exit code: 0");
    client.undo();
    assert_eq!((world.bytes("big").len(), world.mode("big")), (5 << 20, 0o644));
    has(client.shell("cp big copy; rm big").ok(), "Undo does not cover");
    has(client.err("undo", json!({})), "big was not kept");
    has(client.ok("writeFile", json!({"path": "copy", "content": ""})), "Undo does not cover");
}

#[test]
fn appending_to_a_large_file_stores_none_of_it() {
    let world = bounded();
    let mut client = world.write("log", "0123456789".repeat(150_000)).client();
    let mut trees = vec![world.tree("")];
    client.ok("writeFile", json!({"path": "log", "content": "tool", "append": true}));
    for script in ["echo a >> log; echo b >> log", "echo c >> log; mv log old"] {
        trees.push(world.tree(""));
        client.shell(script).ok();
    }
    lacks(client.ok("listChanges", json!({})), "NOT KEPT");
    has(client.ok("listChanges", json!({"step": 2})), "[4 bytes appended]");
    assert!(world.history_size() < 1 << 20);
    world.config("");
    for tree in trees.iter().rev() {
        client.undo();
        world.assert_tree("", tree);
    }
    for script in [
        "echo d >> log; echo > log",
        "echo d >> log; rm log",
        "exec >> log; echo d; mv log old; echo e",
    ] {
        client.shell(script).ok();
        client.undo();
        world.assert_tree("", &trees[0]);
    }
    has(
        client.shell("perl -e 'open F, \">>log\"; truncate F, 0; print F 1 x 2e6'").ok(),
        "it was cut",
    );
    has(client.err("undo", json!({})), "Not kept");
}

#[test]
fn steps_go_when_they_are_older_than_keep() {
    let world = World::new();
    let mut client = world.write("a", "x".repeat(1 << 20)).client();
    client.shell("rm a").ok();
    assert_eq!(client.steps(), [1]);
    world.config("[history]\nkeep = '1ms'");
    eventually("it has gone", || client.steps().is_empty());
    assert!(world.history_size() < 1 << 19);
    world.config("");
    client.shell("touch b").ok();
    assert_eq!(client.steps(), [2]);
}

#[test]
fn a_history_that_cannot_be_written_stops_no_call() {
    let world = World::unprivileged();
    world.write("a", "one").write("b", "two");
    world.write(&format!("{}/x", World::HISTORY), "").chmod(World::HISTORY, 0o500);
    let mut client = world.client();
    has(client.shell("rm a").ok(), "a (the history cannot be written).]");
    has(client.ok("deleteFile", json!({"path": "b"})), "b (the history cannot be written).]");
    assert!(world.tree("").is_empty());
    world.chmod(World::HISTORY, 0o700);
}
