//! `store`: lasting keys of a plugin's own.

mod database;
mod search;

pub use database::Database;

use super::blocking;
use crate::grants::{Access, Denial};
use crate::wasm::State;
use crate::wasm::bindings::imported::store::{self, Item};
use std::sync::Arc;

impl State {
    /// The database and this plugin's namespace in it.
    fn store(&self, access: Access) -> Result<(Arc<Database>, String), String> {
        let granted = self.setup.grants.check_store().and_then(|()| match access {
            Access::Write if self.call.read_only => {
                Err(Denial("a read-only tool cannot change the store.".to_owned()))
            }
            _ => Ok(()),
        });
        granted.map_err(|denial| self.noted(denial).to_string())?;
        Ok((self.setup.host.store.clone(), self.setup.name.clone()))
    }
}

fn sentence(error: anyhow::Error) -> String {
    format!("{error:#}")
}

impl store::Host for State {
    async fn get(&mut self, key: String) -> Result<Option<String>, String> {
        let (database, space) = self.store(Access::Read)?;
        // With a connection at hand this takes microseconds, and never waits for a writer.
        match database.get_if_ready(&space, &key) {
            Some(found) => found.map_err(sentence),
            None => blocking(move || database.get(&space, &key)).await.map_err(sentence),
        }
    }

    async fn set(&mut self, key: String, value: String) -> Result<(), String> {
        let (database, space) = self.store(Access::Write)?;
        blocking(move || database.write(&space, |batch| batch.set(&key, &value)))
            .await
            .map_err(sentence)
    }

    async fn delete(&mut self, key: String) -> Result<bool, String> {
        let (database, space) = self.store(Access::Write)?;
        blocking(move || database.write(&space, |batch| batch.delete(&key))).await.map_err(sentence)
    }

    async fn keys(&mut self, prefix: String, limit: u32) -> Result<Vec<String>, String> {
        let ((database, space), room) = (self.store(Access::Read)?, self.setup.memory / 4);
        blocking(move || database.keys(&space, &prefix, limit, room)).await.map_err(sentence)
    }

    async fn search(
        &mut self,
        query: String,
        prefix: String,
        limit: u32,
    ) -> Result<Vec<Item>, String> {
        let ((database, space), room) = (self.store(Access::Read)?, self.setup.memory / 4);
        let found = blocking(move || database.search(&space, &query, &prefix, limit, room)).await;
        Ok(found.map_err(sentence)?.into_iter().map(|(key, value)| Item { key, value }).collect())
    }
}
