//! Changes that land together or not at all, within the limits on keys and bytes.

use super::backend::{Edit, Edited, Usage, Writer};
use super::{Item, Scope, Space, View};
use anyhow::{Result, bail};
use std::collections::BTreeMap;

const MOST_KEY_BYTES: usize = 4096;

pub struct Batch<'a> {
    writer: &'a mut dyn Writer,
    /// By plugin.
    usage: BTreeMap<String, Usage>,
}

pub struct Change {
    pub scope: Scope,
    pub is_in_other_scope: bool,
}

pub struct Moved {
    pub count: usize,
    /// The new keys of the values whose own keys were taken.
    pub renamed: Vec<String>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(writer: &'a mut dyn Writer) -> Self {
        Self { writer, usage: BTreeMap::new() }
    }

    pub(super) fn set(
        &mut self,
        view: &View,
        scope: Scope,
        key: &str,
        value: &str,
    ) -> Result<Change> {
        check_key(key)?;
        let space = view.space(scope);
        let other = view.space_beside(space);
        let edited = self.edit(&Edit { space, key, value: Some(value), other })?;
        Ok(Change { scope: space.scope(), is_in_other_scope: edited.is_in_other })
    }

    /// Without a scope it deletes the project's key, else the shared one.
    pub(super) fn delete(
        &mut self,
        view: &View,
        scope: Option<Scope>,
        key: &str,
    ) -> Result<Option<Change>> {
        let spaces = match scope {
            Some(scope) => vec![view.space(scope)],
            None => view.own.iter().chain([&view.shared]).collect(),
        };
        for space in spaces {
            let other = view.space_beside(space);
            let edited = self.edit(&Edit { space, key, value: None, other })?;
            if edited.existed {
                let is_in_other_scope = edited.is_in_other;
                return Ok(Some(Change { scope: space.scope(), is_in_other_scope }));
            }
        }
        Ok(None)
    }

    pub fn values(&mut self, keys: &[(&Space, &str)]) -> Result<Vec<Option<String>>> {
        self.writer.values(keys)
    }

    /// No key may come twice.
    pub fn set_all(&mut self, items: &[&Item]) -> Result<()> {
        items.iter().try_for_each(|item| check_key(&item.key))?;
        for run in items.chunk_by(|one, next| one.space.plugin() == next.space.plugin()) {
            let plugin = run[0].space.plugin();
            let usage = self.writer.set_all(plugin, run)?;
            self.note(plugin, usage);
        }
        Ok(())
    }

    /// Gives all of one project's keys to another. Where that has another value for a key, both stay.
    pub fn move_keys(&mut self, from: &Space, to: &Space) -> Result<Moved> {
        let (count, taken) = self.writer.move_free_keys(from, to)?;
        let mut moved = Moved { count: count + taken.len(), renamed: Vec::new() };
        for key in taken {
            let values = self.values(&[(from, &key), (to, &key)])?;
            self.edit(&Edit { space: from, key: &key, value: None, other: None })?;
            if values[0] != values[1] {
                let free = self.free_key(to, &key, from)?;
                let value = values[0].as_deref();
                self.edit(&Edit { space: to, key: &free, value, other: None })?;
                moved.renamed.push(free);
            }
        }
        Ok(moved)
    }

    /// `KEY (from ORIGIN)`, with a number if that is taken too.
    fn free_key(&mut self, space: &Space, key: &str, origin: &Space) -> Result<String> {
        let shorten = |text: &str, bytes| text[..text.floor_char_boundary(bytes)].to_owned();
        let origin = origin.project().map(|project| project.to_string()).unwrap_or_default();
        let origin = shorten(&origin, MOST_KEY_BYTES / 2);
        let mut suffix = format!(" (from {origin})");
        let mut number = 1;
        loop {
            let candidate = shorten(key, MOST_KEY_BYTES - suffix.len()) + &suffix;
            if self.values(&[(space, &candidate)])? == [None] {
                return Ok(candidate);
            }
            number += 1;
            suffix = format!(" (from {origin}, {number})");
        }
    }

    fn edit(&mut self, edit: &Edit) -> Result<Edited> {
        let edited = self.writer.edit(edit)?;
        self.note(edit.space.plugin(), edited.usage);
        Ok(edited)
    }

    fn note(&mut self, plugin: &str, latest: Usage) {
        let usage = self.usage.entry(plugin.to_owned()).or_default();
        *usage = Usage { grown: usage.grown + latest.grown, total: latest.total };
    }

    /// The quota is each plugin's, for all projects together. One that is over it may still shrink.
    pub(super) fn check_quota(self, quota: usize) -> Result<()> {
        for (plugin, Usage { grown, total }) in self.usage {
            if grown > 0 && total as usize > quota {
                bail!(
                    "{plugin} would hold {total} bytes, over its quota of {quota} (server.limits.store)"
                );
            }
        }
        Ok(())
    }
}

fn check_key(key: &str) -> Result<()> {
    if key.len() > MOST_KEY_BYTES {
        bail!("a key may have at most {MOST_KEY_BYTES} bytes");
    }
    Ok(())
}
