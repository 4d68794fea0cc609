//! `memory import`, which stores every key of a file or none.

use super::file::{Export, as_json};
use super::{Keys, Memory, Reach};
use crate::cli::say;
use crate::store::{Batch, Item, Scope, Space};
use crate::text::counted;
use anyhow::{Result, bail};
use std::path::Path;

/// How many stored values are held at once, to compare them with the file's.
const COMPARED_AT_ONCE: usize = 5000;

/// What became of the file's keys that only the shared keys had.
#[derive(Default)]
struct Shared {
    left_alone: usize,
    hidden: usize,
}

struct Import<'a> {
    export: &'a Export,
    /// The shared keys, if the project sees those too.
    shared: Option<&'a Space>,
    overwrite: bool,
}

impl Memory<'_> {
    pub(super) fn import(&self, keys: &Keys, file: &Path, overwrite: bool) -> Result<()> {
        let (view, reach) = self.select(keys)?;
        let export = Export::read(file, view.space(Scope::Project))?;
        if export.is_full && reach != Reach::All {
            bail!("it holds the keys of all projects; import it with --all");
        }
        if !export.is_full && reach == Reach::All {
            bail!("it was not written by `export --all`; import it without --all");
        }
        let sees_shared = reach == Reach::Visible && view.own.is_some();
        let import =
            Import { export: &export, shared: sees_shared.then_some(&view.shared), overwrite };
        let Shared { left_alone, hidden } =
            self.database.change_many(&view, |batch| import.run(batch))?;

        let keys = counted(export.items.len(), "key");
        match view.project() {
            _ if export.is_full => say!("Imported {keys}.")?,
            Some(project) => say!("Imported {keys} for {project}.")?,
            None => say!("Imported {keys} as shared.")?,
        }
        if left_alone > 0 {
            say!("{left_alone} of them are shared already, and stay so.")?;
        }
        if hidden > 0 {
            say!("{hidden} of them now hide a shared value here; --shared would replace that.")?;
        }
        Ok(())
    }
}

impl Import<'_> {
    fn run(&self, batch: &mut Batch) -> Result<Shared> {
        let (mut changed, mut shared) = (Vec::new(), Shared::default());
        for items in self.export.items.chunks(COMPARED_AT_ONCE) {
            for (item, stored) in items.iter().zip(self.stored_values(batch, items)?) {
                let Some((value, is_shared)) = stored else {
                    changed.push(item);
                    continue;
                };
                if value == item.value || (!self.export.is_full && as_json(&value) == item.value) {
                    shared.left_alone += usize::from(is_shared);
                } else if self.overwrite {
                    shared.hidden += usize::from(is_shared);
                    changed.push(item);
                } else {
                    let key = &item.key;
                    bail!("it has another value for {key:?}; --overwrite replaces such values");
                }
            }
        }
        batch.set_all(&changed)?;
        Ok(shared)
    }

    /// What each key gives now, and whether that is seen through to the shared keys.
    fn stored_values(
        &self,
        batch: &mut Batch,
        items: &[Item],
    ) -> Result<Vec<Option<(String, bool)>>> {
        let own: Vec<_> = items.iter().map(|item| (&item.space, &*item.key)).collect();
        let shared: Vec<_> = match self.shared {
            Some(space) => items.iter().map(|item| (space, &*item.key)).collect(),
            None => Vec::new(),
        };
        let mut shared = batch.values(&shared)?.into_iter();
        let seen = |own: Option<String>| match (own, shared.next().flatten()) {
            (Some(own), _) => Some((own, false)),
            (None, shared) => shared.map(|shared| (shared, true)),
        };
        Ok(batch.values(&own)?.into_iter().map(seen).collect())
    }
}
