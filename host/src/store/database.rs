//! The store as its users see it, whichever database holds it. Every method may block.

use super::backend::{Extent, Reader, Writer};
use super::postgres::Postgres;
use super::search::{Found, Searcher};
use super::sqlite::Sqlite;
use super::{Batch, Change, Interrupt, Item, Scope, Search, Space, View};
use crate::config::Config;
use anyhow::Result;

pub struct Database {
    backend: Backend,
    quota: usize,
}

enum Backend {
    Sqlite(Box<Sqlite>),
    Postgres(Box<Postgres>),
}

pub struct Entry {
    pub key: String,
    pub value: String,
    pub scope: Scope,
}

impl Database {
    /// Nothing is opened until it is first used.
    pub fn new(config: &Config) -> Self {
        let (at, quota) = (&config.locations, config.limits().store);
        let backend = match config.store_url() {
            Some(url) => Backend::Postgres(Box::new(Postgres::new(url, at.clone(), quota))),
            None => Backend::Sqlite(Box::new(Sqlite::new(at.store()))),
        };
        Self { backend, quota }
    }

    /// Where it is, without any password.
    pub fn name(&self) -> String {
        match &self.backend {
            Backend::Sqlite(sqlite) => sqlite.path().display().to_string(),
            Backend::Postgres(postgres) => postgres.name(),
        }
    }

    /// Connects, if it is on another server.
    pub fn check_connection(&self) -> Result<()> {
        match &self.backend {
            Backend::Sqlite(_) => Ok(()),
            Backend::Postgres(_) => self.read(&Interrupt::never(), |_| Ok(())),
        }
    }

    pub fn get(&self, view: &View, key: &str, interrupt: &Interrupt) -> Result<Option<Entry>> {
        self.read_in(view, interrupt, |reader| get(reader, view, key))
    }

    /// It does not block, and gives None if it would have to wait, or to write, first.
    pub fn get_if_ready(&self, view: &View, key: &str) -> Option<Result<Option<Entry>>> {
        let Backend::Sqlite(sqlite) = &self.backend else { return None };
        let found = sqlite.read_if_ready(|reader| match &view.former {
            Some(former) if reader.has_keys(former)? => Ok(None),
            _ => get(reader, view, key).map(Some),
        })?;
        self.named(found).transpose()
    }

    pub fn list(&self, view: &View, search: &Search, interrupt: &Interrupt) -> Result<Vec<Entry>> {
        self.read_in(view, interrupt, |reader| Searcher::new(reader, view, search).list())
    }

    pub fn search(
        &self,
        view: &View,
        query: &str,
        search: &Search,
        interrupt: &Interrupt,
    ) -> Result<Found> {
        if let Backend::Sqlite(sqlite) = &self.backend {
            self.named(sqlite.index_others_writes())?;
        }
        self.read_in(view, interrupt, |reader| Searcher::new(reader, view, search).find(query))
    }

    /// A view's keys, hidden ones too, or else all plugins' keys, in the order in which they were
    /// first stored.
    pub fn items(&self, view: Option<&View>) -> Result<Vec<Item>> {
        match view {
            Some(seen) => self.read_in(seen, &Interrupt::never(), |reader| reader.items(view)),
            None => self.read(&Interrupt::never(), |reader| reader.items(None)),
        }
    }

    /// How many keys each of the spaces of the view's plugin has.
    pub fn count_keys(&self, view: &View) -> Result<Vec<(Space, i64)>> {
        let mut counts = self.read_in(view, &Interrupt::never(), |reader| reader.count_keys())?;
        counts.retain(|(space, _)| space.plugin() == view.shared.plugin());
        Ok(counts)
    }

    /// Like every change, it returns once it is on disk.
    pub fn set(
        &self,
        view: &View,
        scope: Scope,
        key: &str,
        value: &str,
        interrupt: &Interrupt,
    ) -> Result<Change> {
        self.take_over_former_keys(view, interrupt)?;
        self.write(Extent::OneKey, interrupt, |batch| batch.set(view, scope, key, value))
    }

    pub fn delete(
        &self,
        view: &View,
        scope: Option<Scope>,
        key: &str,
        interrupt: &Interrupt,
    ) -> Result<Option<Change>> {
        self.take_over_former_keys(view, interrupt)?;
        self.write(Extent::OneKey, interrupt, |batch| batch.delete(view, scope, key))
    }

    /// All other writers wait for it.
    pub fn change_many<T>(
        &self,
        view: &View,
        change: impl FnOnce(&mut Batch) -> Result<T>,
    ) -> Result<T> {
        self.take_over_former_keys(view, &Interrupt::never())?;
        self.write(Extent::Many, &Interrupt::never(), change)
    }

    fn take_over_former_keys(&self, view: &View, interrupt: &Interrupt) -> Result<()> {
        let (Some(former), Some(own)) = (&view.former, &view.own) else { return Ok(()) };
        if !self.read(interrupt, |reader| reader.has_keys(former))? {
            return Ok(());
        }
        // The move outlasts a cancelled call, so that a retry finds the work done.
        let moved =
            self.write(Extent::Many, &Interrupt::never(), |batch| batch.move_keys(former, own))?;
        for key in moved.renamed {
            tracing::warn!("{} had another value, so one is kept as {key:?}", own.0);
        }
        Ok(())
    }

    fn read_in<T>(
        &self,
        view: &View,
        interrupt: &Interrupt,
        query: impl FnOnce(&dyn Reader) -> Result<T>,
    ) -> Result<T> {
        self.take_over_former_keys(view, interrupt)?;
        self.read(interrupt, query)
    }

    fn read<T>(
        &self,
        interrupt: &Interrupt,
        query: impl FnOnce(&dyn Reader) -> Result<T>,
    ) -> Result<T> {
        self.named(match &self.backend {
            Backend::Sqlite(sqlite) => sqlite.read(interrupt, query),
            Backend::Postgres(postgres) => postgres.read(interrupt, query),
        })
    }

    fn write<T>(
        &self,
        extent: Extent,
        interrupt: &Interrupt,
        change: impl FnOnce(&mut Batch) -> Result<T>,
    ) -> Result<T> {
        let within_quota = |writer: &mut dyn Writer| {
            let mut batch = Batch::new(writer);
            let result = change(&mut batch)?;
            batch.check_quota(self.quota)?;
            Ok(result)
        };
        self.named(match &self.backend {
            Backend::Sqlite(sqlite) => sqlite.write(interrupt, within_quota),
            Backend::Postgres(postgres) => postgres.write(extent, interrupt, within_quota),
        })
    }

    fn named<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            let hint = super::sqlite::hint_for(&error);
            error.context(format!("the store {}{hint}", self.name()))
        })
    }
}

fn get(reader: &dyn Reader, view: &View, key: &str) -> Result<Option<Entry>> {
    let found = reader.get(view, key)?;
    Ok(found.map(|(value, scope)| Entry { key: key.to_owned(), value, scope }))
}
