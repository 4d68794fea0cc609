//! The folders above and below an undo's paths, which others may have filled, removed or replaced.

use super::plan::{Action, Actions, Planner};
use crate::journal::git::Role;
use crate::journal::{Entry, Kind};
use anyhow::{Result, bail};
use std::collections::HashSet;
use std::path::Path;

impl Planner<'_> {
    /// A folder that must make way has to lose what others have put in it.
    pub fn clear_folders(&self, actions: &mut Actions, going: Vec<&Path>) -> Result<()> {
        let must_go = |action: &&Action| {
            let is_replaced = action.wanted.as_ref().is_some_and(|wanted| !wanted.is_folder());
            action.present.as_ref().is_some_and(|present| present.kind == Kind::Folder)
                && (is_replaced || going.contains(&action.path()))
        };
        let mut pending: Vec<_> =
            actions.values().filter(must_go).map(|action| action.path().to_owned()).collect();
        let disk = &self.history.store.disk;
        while let Some(folder) = pending.pop() {
            for name in disk.names(&folder).unwrap_or_default() {
                let path = folder.join(name);
                if !actions.contains_key(path.as_os_str()) {
                    self.check_writable(&path, &folder)?;
                    actions.insert(path.clone().into(), self.removal_of(&path, &going));
                }
                let present = actions[path.as_os_str()].present.as_ref();
                if present.is_some_and(|present| present.kind == Kind::Folder) {
                    pending.push(path);
                }
            }
        }
        Ok(())
    }

    /// For an entry that is not the step's own. `going` are the git folders that the undo removes.
    fn removal_of(&self, path: &Path, going: &[&Path]) -> Action {
        let git_folder = going.iter().copied().find(|git| path.starts_with(git));
        let git = git_folder.map(|git| git.as_os_str().len() as u32);
        let mut action =
            Action::new(path, git, self.history.store.disk.look(path, git_folder), None);
        let is_litter = matches!(action.role(), Some(Role::Note | Role::Derived | Role::Transient));
        action.is_forced =
            !is_litter && action.present.as_ref().is_some_and(|entry| !entry.is_folder());
        action
    }

    /// What returns needs its folders, whatever has become of them.
    pub fn add_parents(&self, actions: &mut Actions) -> Result<()> {
        let returning = actions.values().filter(|action| action.wanted.is_some());
        let returning: Vec<_> =
            returning.map(|action| (action.path().to_owned(), action.git)).collect();
        let mut seen = HashSet::new();
        for (path, git) in &returning {
            for folder in path.ancestors().skip(1).take_while(|folder| seen.insert(*folder)) {
                if actions
                    .get(folder.as_os_str())
                    .is_some_and(|action| action.wanted.as_ref().is_some_and(Entry::is_folder))
                {
                    continue;
                }
                let present = self.history.store.disk.look(folder, None);
                if present.as_ref().is_some_and(Entry::is_folder) {
                    break;
                }
                self.check_writable(folder, path)?;
                let change = self.change_at(folder);
                let before = change
                    .and_then(|change| change.before.clone())
                    .filter(|before| before.kind == Kind::Folder);
                let wanted = before.unwrap_or(Entry { mode: 0o755, ..Entry::bare(Kind::Folder) });
                let is_forced = present.is_some()
                    && change.is_none_or(|change| {
                        !Entry::is_untouched(change.after.as_ref(), present.as_ref())
                    });
                let git = git.filter(|length| (*length as usize) < folder.as_os_str().len());
                actions.insert(
                    folder.into(),
                    Action { is_forced, ..Action::new(folder, git, present, Some(wanted)) },
                );
            }
        }
        Ok(())
    }

    /// For a path that is not the step's own, but is in the way of `needed_by`.
    fn check_writable(&self, path: &Path, needed_by: &Path) -> Result<()> {
        if !self.reach.may_write(path, self.made_by) {
            let shown = self.history.shown(needed_by);
            bail!("Nothing was undone. Restoring {shown} needs a change that no grant allows.");
        }
        Ok(())
    }
}
