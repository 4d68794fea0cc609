//! `memory export`, which replaces no file that has keys of its own.

use super::file::Export;
use super::{Keys, Memory, PLUGIN, Reach};
use crate::private_files::write_private_file;
use crate::store::{Item, Scope, Space};
use crate::text::counted;
use anyhow::{Context, Result, bail};
use std::collections::HashSet;
use std::path::Path;

impl Memory<'_> {
    pub(super) fn export(&self, keys: &Keys) -> Result<Export> {
        let (view, reach) = self.select(keys)?;
        let mut items = self.database.items((reach != Reach::All).then_some(&view))?;
        match reach {
            Reach::Own => items.retain(|item| item.space == *view.space(Scope::Project)),
            Reach::Visible if view.own.is_some() => leave_out_hidden(&mut items),
            Reach::Visible | Reach::All => {}
        }
        Ok(Export { is_full: reach == Reach::All, items })
    }
}

/// Drops the shared keys that the project's own hide, and says what a plain export cannot keep.
fn leave_out_hidden(items: &mut Vec<Item>) {
    let is_own = |item: &Item| item.space.scope() == Scope::Project;
    let own: HashSet<_> =
        items.iter().filter(|item| is_own(item)).map(|item| item.key.clone()).collect();
    let hidden = items.extract_if(.., |item| !is_own(item) && own.contains(&item.key)).count();
    let shared = items.len() - own.len();
    if shared > 0 {
        tracing::info!(
            "this has {}, which only --all records as such",
            counted(shared, "shared key")
        );
    }
    if hidden > 0 {
        tracing::info!(
            "the project's own keys hide {}, which --all has too",
            counted(hidden, "shared key")
        );
    }
}

impl Export {
    pub(super) fn save(&self, file: &Path, overwrite: bool) -> Result<()> {
        let json = self.to_json()?;
        // A device or a pipe must not be replaced.
        let written = if file.exists() && !file.is_file() {
            std::fs::write(file, json)
        } else if overwrite || self.covers(file) {
            write_private_file(file, json.as_bytes())
        } else {
            bail!(
                "{} holds data that this export lacks; import it, or give --overwrite",
                file.display()
            )
        };
        written.with_context(|| format!("cannot write {}", file.display()))
    }

    /// Whether replacing a file would lose no key.
    fn covers(&self, file: &Path) -> bool {
        if !file.metadata().is_ok_and(|found| found.len() > 0) {
            return true;
        }
        let Ok(old) = Self::read(file, &Space::new(PLUGIN, None)) else { return false };
        if old.is_full && !self.is_full {
            return false;
        }
        let name = |item: &Item| (old.is_full.then(|| item.space.clone()), item.key.clone());
        let kept: HashSet<_> = self.items.iter().map(name).collect();
        old.items.iter().all(|item| kept.contains(&name(item)))
    }
}
