//! The store's SQLite file.

use crate::harness::*;

fn store(client: &mut Client, key: &str, value: Value) {
    client.ok("storeValue", json!({"key": key, "value": value}));
}

#[test]
fn only_its_owner_can_read_the_store() {
    let world = World::new();
    store(&mut world.client(), "k", json!(1));
    assert_eq!(world.mode(World::STORE), 0o600);
}

#[test]
fn a_damaged_foreign_or_newer_store_is_named_and_left_alone() {
    let database = |sql| {
        let file = tempfile::NamedTempFile::new().unwrap();
        rusqlite::Connection::open(file.path()).unwrap().execute_batch(sql).unwrap();
        fs::read(file.path()).unwrap()
    };
    let newer = database("PRAGMA application_id = 0x636d6370; PRAGMA user_version = 99");
    for (bytes, cause) in [
        (b"junk ".repeat(500), "not a database"),
        (database("CREATE TABLE t (a)"), "another program"),
        (newer, "newer"),
    ] {
        let world = World::new();
        let mut client = world.write(World::STORE, &bytes).client();
        let error = client.err("storeValue", json!({"key": "k", "value": 1}));
        has(&error, world.text(World::STORE));
        has(&error, cause);
        client.ok("listDirectory", json!({}));
        world.write("old.json", "kept").fail(&["memory", "export", "old.json"]);
        assert_eq!((world.bytes(World::STORE), world.read("old.json")), (bytes, "kept".into()));
    }
}

#[test]
fn a_store_that_is_deleted_under_a_server_is_started_anew() {
    let world = World::new();
    let mut client = world.client();
    store(&mut client, "old", json!(1));
    client.ok("getValue", json!({"key": "old"}));
    world.sh(&format!("rm {}*", World::STORE));
    store(&mut client, "new", json!(2));
    client.err("getValue", json!({"key": "old"}));
    assert_eq!(world.run(&["memory", "export"]), "{\n  \"new\": 2\n}\n");
}

#[test]
fn a_cancelled_write_does_not_land() {
    let world = World::new();
    let mut client = world.client();
    store(&mut client, "k", json!("old"));
    let other_server = rusqlite::Connection::open(world.path(World::STORE)).unwrap();
    other_server.execute_batch("BEGIN IMMEDIATE").unwrap();
    let id = client.start("storeValue", json!({"key": "k", "value": "cancelled"}));
    // By its end, the write is waiting for the lock.
    client.shell("sleep 0.2").ok();
    client.cancel(id);
    eventually("the call ended", || world.read(World::AUDIT).contains("cancelled"));
    other_server.execute_batch("COMMIT").unwrap();
    store(&mut client, "next", json!(1));
    assert_eq!(client.ok("getValue", json!({"key": "k"})), "old");
}
