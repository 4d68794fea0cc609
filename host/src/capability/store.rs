//! `store` and `project-store`: lasting keys of a plugin's own.

use super::Context;
use crate::blocking::blocking;
use crate::denial::{Denial, Reason};
use crate::grants::Access;
use crate::store::{Change, Database, Entry, Interrupt, MOST_SCANNED, Scope, Search, View};
use combined_mcp::plugin::{project_store, store};
use std::sync::Arc;
use wasmtime::component::{HasSelf, Linker};

wasmtime::component::bindgen!({
    path: "../wit",
    interfaces: "
        import combined-mcp:plugin/store@1.0.0;
        import combined-mcp:plugin/project-store@1.0.0;
    ",
    imports: { default: async },
});

type Answer<T> = Result<T, String>;

pub struct StoreCapability {
    context: Arc<Context>,
    database: Arc<Database>,
}

impl StoreCapability {
    pub fn link<T: Send>(
        linker: &mut Linker<T>,
        state: fn(&mut T) -> &mut Self,
    ) -> wasmtime::Result<()> {
        store::add_to_linker::<T, HasSelf<Self>>(linker, state)?;
        project_store::add_to_linker::<T, HasSelf<Self>>(linker, state)
    }

    pub fn new(context: Arc<Context>, database: Arc<Database>) -> Self {
        Self { context, database }
    }

    fn shared_view(&self) -> View {
        View::of(&self.context.grants().grantee.family, None)
    }

    /// The plugin has no say in which project this is.
    fn project_view(&self) -> View {
        let grants = self.context.grants();
        View::new(&grants.grantee.family, grants.project.as_deref())
    }

    fn check(&self, access: Access) -> Answer<()> {
        let granted = self.context.grants().check_store().and_then(|()| match access {
            Access::Write if self.context.call.read_only => {
                Err(Denial::from(Reason::ReadOnlyStore))
            }
            _ => Ok(()),
        });
        granted.map_err(|denial| self.context.noted(denial).to_string())
    }

    /// Does `work` on another thread, and stops it if the call is cancelled or runs out of time.
    async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Database, &Interrupt) -> anyhow::Result<T> + Send + 'static,
    ) -> Answer<T> {
        self.check(access)?;
        let database = self.database.clone();
        let interrupt = Arc::new(Interrupt::new(self.context.call.arrived));
        let _interrupts_when_dropped = interrupt.guard();
        let work = blocking(move || work(&database, &interrupt));
        match self.context.call.cancel.run_until_cancelled(work).await {
            Some(result) => result.map_err(sentence),
            None => Err("the call was cancelled".to_owned()),
        }
    }

    async fn get_in(&self, view: View, key: String) -> Answer<Option<Entry>> {
        self.check(Access::Read)?;
        // With a connection at hand this takes microseconds, and never waits for a writer.
        if let Some(found) = self.database.get_if_ready(&view, &key) {
            return found.map_err(sentence);
        }
        self.run(Access::Read, move |database, interrupt| database.get(&view, &key, interrupt))
            .await
    }

    async fn set_in(&self, view: View, scope: Scope, key: String, value: String) -> Answer<Change> {
        self.run(Access::Write, move |database, interrupt| {
            database.set(&view, scope, &key, &value, interrupt)
        })
        .await
    }

    async fn delete_in(
        &self,
        view: View,
        scope: Option<Scope>,
        key: String,
    ) -> Answer<Option<Change>> {
        self.run(Access::Write, move |database, interrupt| {
            database.delete(&view, scope, &key, interrupt)
        })
        .await
    }

    async fn keys_in(&self, view: View, search: Search) -> Answer<Vec<Entry>> {
        self.run(Access::Read, move |database, interrupt| database.list(&view, &search, interrupt))
            .await
    }

    async fn search_in(&self, view: View, query: String, search: Search) -> Answer<Vec<Entry>> {
        let found = self.run(Access::Read, move |database, interrupt| {
            database.search(&view, &query, &search, interrupt)
        });
        let found = found.await?;
        if found.is_partial {
            self.context.call.trail.lock().note = Some(format!(
                "\n[No word starts so. Inside words, only the first {MOST_SCANNED} keys were searched; a prefix reaches the others.]"
            ));
        }
        Ok(found.entries)
    }

    fn bounds(&self, prefix: String, limit: u32) -> Search {
        Search { prefix, limit, value_bytes: usize::MAX, room: self.context.memory / 4 }
    }
}

fn sentence(error: anyhow::Error) -> String {
    format!("{error:#}")
}

impl store::Host for StoreCapability {
    async fn get(&mut self, key: String) -> Answer<Option<String>> {
        Ok(self.get_in(self.shared_view(), key).await?.map(|entry| entry.value))
    }

    async fn set(&mut self, key: String, value: String) -> Answer<()> {
        self.set_in(self.shared_view(), Scope::Shared, key, value).await.map(drop)
    }

    async fn delete(&mut self, key: String) -> Answer<bool> {
        Ok(self.delete_in(self.shared_view(), Some(Scope::Shared), key).await?.is_some())
    }

    async fn keys(&mut self, prefix: String, limit: u32) -> Answer<Vec<String>> {
        let found = self.keys_in(self.shared_view(), self.bounds(prefix, limit)).await?;
        Ok(found.into_iter().map(|entry| entry.key).collect())
    }

    async fn search(
        &mut self,
        query: String,
        prefix: String,
        limit: u32,
    ) -> Answer<Vec<store::Item>> {
        let found = self.search_in(self.shared_view(), query, self.bounds(prefix, limit)).await?;
        Ok(found.into_iter().map(|Entry { key, value, .. }| store::Item { key, value }).collect())
    }
}

impl project_store::Host for StoreCapability {
    async fn get(&mut self, key: String) -> Answer<Option<project_store::Entry>> {
        Ok(self.get_in(self.project_view(), key).await?.map(Into::into))
    }

    async fn set(
        &mut self,
        key: String,
        value: String,
        scope: project_store::Scope,
    ) -> Answer<project_store::Change> {
        Ok(self.set_in(self.project_view(), scope.into(), key, value).await?.into())
    }

    async fn delete(
        &mut self,
        key: String,
        scope: Option<project_store::Scope>,
    ) -> Answer<Option<project_store::Change>> {
        Ok(self.delete_in(self.project_view(), scope.map(Into::into), key).await?.map(Into::into))
    }

    async fn keys(&mut self, prefix: String, limit: u32) -> Answer<Vec<project_store::ListedKey>> {
        let found = self.keys_in(self.project_view(), self.bounds(prefix, limit)).await?;
        let listed =
            |Entry { key, scope, .. }| project_store::ListedKey { key, scope: scope.into() };
        Ok(found.into_iter().map(listed).collect())
    }

    async fn search(
        &mut self,
        query: String,
        prefix: String,
        limit: u32,
        value_bytes: u32,
    ) -> Answer<Vec<project_store::Entry>> {
        let search = Search { value_bytes: value_bytes as usize, ..self.bounds(prefix, limit) };
        let found = self.search_in(self.project_view(), query, search).await?;
        Ok(found.into_iter().map(Into::into).collect())
    }
}

impl From<project_store::Scope> for Scope {
    fn from(scope: project_store::Scope) -> Self {
        match scope {
            project_store::Scope::Project => Self::Project,
            project_store::Scope::Shared => Self::Shared,
        }
    }
}

impl From<Scope> for project_store::Scope {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Project => Self::Project,
            Scope::Shared => Self::Shared,
        }
    }
}

impl From<Entry> for project_store::Entry {
    fn from(Entry { key, value, scope }: Entry) -> Self {
        Self { key, value, scope: scope.into() }
    }
}

impl From<Change> for project_store::Change {
    fn from(Change { scope, is_in_other_scope }: Change) -> Self {
        Self { scope: scope.into(), is_in_other_scope }
    }
}
