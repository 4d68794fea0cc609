//! `tests/interop/postgres` runs the memory's tests again, with each world's store on PostgreSQL.

use std::process::Command;

/// A URL with a query, of a database in which the tests may create schemas.
const DATABASE_VARIABLE: &str = "TEST_POSTGRES_URL";
pub const URL_VARIABLE: &str = "MCP_STORE_URL";

pub fn is_on_postgres() -> bool {
    std::env::var_os(DATABASE_VARIABLE).is_some()
}

/// The URL of an empty schema.
pub fn new_store() -> Option<String> {
    let database = std::env::var(DATABASE_VARIABLE).ok()?;
    let schema = format!("test_{}", getrandom::u64().unwrap());
    let create = format!("CREATE SCHEMA {schema}");
    assert!(
        Command::new("psql").args(["-Xq", "-c", &create, &database]).status().unwrap().success()
    );
    Some(format!("{database}&options=-csearch_path%3D{schema}"))
}

/// What every config ends with.
pub fn config_table() -> String {
    if !is_on_postgres() {
        return String::new();
    }
    format!("\n[store]\nurl = {{ from_env = \"{URL_VARIABLE}\" }}\n")
}
