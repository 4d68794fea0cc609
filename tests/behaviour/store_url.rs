//! `[store] url` and `[server] state_key`, as far as they need no database. `tests/interop/postgres`
//! has the rest.

use crate::harness::*;
use std::net::TcpListener;

const FROM_ENV: &str = "[store]\nurl = { from_env = \"STORE_URL\" }";

#[test]
fn a_url_that_cannot_be_used_fails_the_memory_alone_and_is_not_shown() {
    for (url, cause) in [
        ("", "STORE_URL is not set"),
        ("mysql://me:hunter2@127.0.0.1/db", "not PostgreSQL's"),
        ("postgres://me:hunter2", "not valid"),
        ("postgres://me:hunter2@/db", "no host"),
        ("postgres://me:hunter2@127.0.0.1/db?sslmod=require", "sslmod"),
        ("postgres://me:hunter2@127.0.0.1/db?sslmode=yes", "verify-full"),
        ("postgres://127.0.0.1/db?password=a&hunter2=b", "not valid"),
        ("postgres://me:hunter2@127.0.0.1/db?sslmode=verify-ca", "root.crt does not exist"),
    ] {
        let mut world = World::new();
        let mut client = world.env("STORE_URL", url).config(FROM_ENV).client();
        for shown in
            [client.err("getValue", json!({"key": "k"})), world.fail(&["memory", "export"])]
        {
            has(&shown, cause);
            lacks(&shown, "hunter2");
        }
        client.ok("listDirectory", json!({}));
        assert!(!world.exists(World::STORE));
    }
}

#[test]
fn a_database_that_never_answers_fails_the_calls_that_wait_for_it() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let mut world = World::new();
    world.env("STORE_URL", format!("postgres://me:hunter2@{address}/db"));
    let mut client = world.config(FROM_ENV).client();
    let ids: Vec<_> = (0..3).map(|_| client.start("getValue", json!({"key": "k"}))).collect();
    client.ok("listDirectory", json!({}));
    for id in ids {
        has(client.finish(id).err(), format!("postgres://{address}/db: it did not answer"));
    }
}

#[test]
fn an_error_in_the_config_does_not_quote_a_secret() {
    let world = World::new();
    for config in [
        "[store]\nurl = \"postgres://me:hunter2@127.0.0.1/db",
        "[store]\nuri = \"postgres://127.0.0.1/db?password=hunter2\"",
        "store = \"postgresql://me:hunter2@127.0.0.1/db\"",
        "[store]\nurl = pg://me:hunter2@127.0.0.1/db",
        "[server]\nstate_key = hunter2",
    ] {
        for command in [&["check"][..], &["allow", "fs", "read", "/usr"]] {
            let error = world.config(config).fail(command);
            has(&error, "line");
            lacks(&error, "hunter2");
        }
    }
}

#[test]
fn no_tool_reads_the_file_of_a_url_or_a_key() {
    let world = World::new();
    world.write("url", "hunter2").write("key", "hunter2");
    world.config(
        "store.url.from_file = \"TOP/box/url\"\nserver.state_key.from_file = \"TOP/box/key\"",
    );
    let mut client = world.client();
    ["url", "key"]
        .iter()
        .for_each(|path| lacks(client.err("readFile", json!({"path": path})), "hunter2"));
    let problems = world.fail(&["check"]);
    has(&problems, "state_key needs at least 32 bytes");
    has(&problems, "not PostgreSQL's");
}
