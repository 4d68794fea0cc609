//! Finding the old contents of each file: in the history, or wherever the step has left them.

use super::plan::{Action, Actions, Planner, Source};
use crate::history::summary::{Identity, identity};
use crate::journal::git::{PACKED_REFS, Role};
use crate::journal::{Change, Contents, Entry, FileState, Kind};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;

impl Planner<'_> {
    /// Drops the actions that have none, and returns their paths.
    pub fn find_sources(&self, actions: &mut Actions, contents: &mut Contents) -> Vec<PathBuf> {
        let visible =
            self.changes.iter().filter(|change| self.reach.may_see(change.path(), self.made_by));
        let visible: Vec<_> = visible.collect();
        let holders: HashMap<Identity, &Change> = visible
            .iter()
            .filter_map(|change| Some((identity(change.after.as_ref(), contents)?, *change)))
            .collect();
        let (mut taken, mut sources) = (HashSet::new(), Vec::new());
        for (path, action) in actions.iter() {
            let Some(wanted) = identity(action.wanted.as_ref(), contents) else { continue };
            let holder = holders.get(&wanted).copied().filter(|holder| holder.path != *path);
            let may_move = holder.is_some_and(|holder| {
                actions.contains_key(&holder.path) && !taken.contains(&holder.path)
            });
            let source = self.source_for(action, holder, may_move, contents);
            let source = source.or_else(|| self.appended_source(action, &visible, contents));
            if let Some(Source::Moved(from)) = &source {
                taken.insert(from.clone());
            }
            sources.push((path.clone(), source));
        }
        let mut lost = Vec::new();
        for (path, source) in sources {
            let Some(action) = actions.get_mut(&path) else { continue };
            if let Some(source) = source {
                action.source = source;
                continue;
            }
            if action.wanted.take().is_some_and(|wanted| wanted.file().is_some()) {
                lost.push(path.clone().into());
            }
            if !taken.contains(&path) {
                actions.remove(&path);
            }
        }
        drop_needless(actions, &taken);
        lost
    }

    /// `holder` is the path that the step has moved the wanted entry to.
    fn source_for(
        &self,
        action: &Action,
        holder: Option<&Change>,
        may_move: bool,
        contents: &mut Contents,
    ) -> Option<Source> {
        let entry = action.wanted.as_ref()?;
        let held = holder.and_then(|holder| self.look(holder, contents));
        let moved = holder.filter(|_| may_move).map(|holder| Source::Moved(holder.path.clone()));
        let Some(wanted) = entry.file() else {
            return moved.filter(|_| held.is_some_and(|held| held.kind == entry.kind));
        };
        let present = action.present.as_ref().and_then(Entry::file);
        if present.is_some_and(|present| contents.are_same(present, wanted)) {
            return Some(Source::InPlace);
        }
        let held = held.as_ref().and_then(Entry::file);
        // A command may still have the moved file open, or a link to it.
        let is_guarded = || {
            entry.was_guarded || self.reach.guarded(action.path(), false, self.made_by).is_some()
        };
        let stored = self.stored(wanted, contents);
        let is_intact = |held: &&FileState| {
            contents.are_same(held, wanted)
                || held.meaning.is_some() && held.meaning == wanted.meaning
        };
        match held.filter(is_intact).zip(holder) {
            Some(_) if may_move && !is_guarded() => moved,
            _ if stored.is_some() => stored,
            Some((held, holder)) => Some(Source::Copied(holder.path.clone(), held.clone())),
            // It has changed since it was moved, which only `force` gets past.
            None => moved.filter(|_| held.is_some() && !is_guarded()),
        }
    }

    fn stored(&self, file: &FileState, contents: &Contents) -> Option<Source> {
        contents
            .hash(file.stamp)
            .filter(|hash| self.history.store.has_contents(hash))
            .map(Source::Stored)
    }

    /// A file that starts with the wanted contents.
    fn appended_source(
        &self,
        action: &Action,
        changes: &[&Change],
        contents: &mut Contents,
    ) -> Option<Source> {
        let wanted = action
            .wanted
            .as_ref()
            .filter(|wanted| !wanted.was_guarded && contents.has_appends())?
            .stamp()?;
        let (holder, left) = changes.iter().find_map(|change| {
            let left = change.after.as_ref()?.file()?;
            contents.starts_with(left.stamp, wanted).then_some((change, left))
        })?;
        let held = self.look(holder, contents);
        let is_intact = |held: &&FileState| {
            contents.are_same(held, left) || contents.starts_with(held.stamp, wanted)
        };
        let copied = |held: &FileState| Source::Copied(holder.path.clone(), held.clone());
        held.as_ref()
            .and_then(Entry::file)
            .filter(is_intact)
            .map(copied)
            .or_else(|| self.stored(left, contents))
    }
}

/// A cache is only ever moved, and the refs in a `packed-refs` that returns or goes need no more.
fn drop_needless(actions: &mut Actions, taken: &HashSet<OsString>) {
    let packed = actions.values().filter(|action| action.role() == Some(Role::PackedRefs));
    let packed: HashSet<_> = packed.map(|action| action.path().to_owned()).collect();
    actions.retain(|path, action| {
        match [&action.present, &action.wanted].map(|entry| entry.as_ref().map(|entry| &entry.kind))
        {
            [Some(Kind::Cache(_)), None] => taken.contains(path),
            [None, Some(Kind::Ref { is_loose: false, .. })]
            | [Some(Kind::Ref { is_loose: false, .. }), None] => {
                action.git_folder().is_none_or(|git| !packed.contains(&git.join(PACKED_REFS)))
            }
            [_, Some(Kind::Unknown)] => false,
            _ => true,
        }
    });
}
