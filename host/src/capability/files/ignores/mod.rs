//! What git would ignore in one folder of a walk. git itself is not asked, since a repository's
//! config can make it run programs.

mod last_index;
mod repository;
mod rules;
mod settings;
mod sources;

pub use last_index::ReadIndex;

use crate::grants::{Access, FileAccess};
use crate::paths;
use crate::repository::repository_top;
use repository::Repository;
use rules::Rules;
use sources::Sources;
use std::path::Path;
use std::sync::Arc;

pub const RULE_FILE: &str = ".gitignore";

#[derive(Clone, Default)]
pub struct Ignores {
    innermost: Option<Arc<Layer>>,
    repository: Option<Arc<Repository>>,
    /// An ignored folder is entered only for its tracked files, and no rule brings back the others.
    is_inside_ignored: bool,
}

struct Layer {
    rules: Rules,
    /// The length of the folder's path, with its slash.
    prefix: usize,
    outer: Option<Arc<Layer>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Kept,
    Ignored,
    /// The rules cover it, but it is in the index or holds files that are.
    Tracked,
}

impl Ignores {
    /// The rules that `root` inherits from the folders above it, as far as those are granted, and
    /// whether all of them could be read.
    pub fn above(files: &FileAccess, root: &Path) -> (Self, bool) {
        let top = repository_top(root);
        let in_reach = |folder: &&Path| {
            top.is_none_or(|top| paths::is_within(folder, top))
                && files.check(folder, Access::Read).is_ok()
        };
        let folders: Vec<_> = root.ancestors().skip(1).take_while(in_reach).collect();
        let (mut ignores, mut is_complete) = (Self::default(), true);
        for folder in folders.into_iter().rev() {
            is_complete &= ignores.enter(files, folder, Some(folder) == top, true);
        }
        (ignores, is_complete)
    }

    /// Adds a folder's own rules. False if some of them could not be read.
    pub fn enter(
        &mut self,
        files: &FileAccess,
        folder: &Path,
        has_git_entry: bool,
        has_rule_file: bool,
    ) -> bool {
        let mut is_complete = true;
        if has_git_entry && repository_top(folder) == Some(folder) {
            // A repository starts afresh, from the user's global rules and its own excludes.
            let (repository, excludes) = Repository::open(files, folder);
            is_complete = excludes.is_complete;
            *self = Self { repository: Some(Arc::new(repository)), ..Self::default() };
            for text in &excludes.texts {
                self.add_layer(folder, text);
            }
        }
        if has_rule_file && !self.is_inside_ignored {
            match Sources::read_rule_file(files, &folder.join(RULE_FILE)) {
                Ok(text) => self.add_layer(folder, &text),
                Err(sources::Unavailable) => is_complete = false,
            }
        }
        is_complete
    }

    /// For a folder in this one, which got this verdict.
    pub fn below(&self, verdict: Verdict) -> Self {
        Self { is_inside_ignored: verdict == Verdict::Tracked, ..self.clone() }
    }

    /// Whether the repository's index was needed and could not be read.
    pub fn lacks_index(&self) -> bool {
        self.repository.as_ref().is_some_and(|repository| repository.lacks_index())
    }

    /// The repository's index, if its entries can be compared one by one with the files here.
    pub fn plain_index(&self) -> Option<Arc<ReadIndex>> {
        let repository = self.repository.as_ref().filter(|found| !found.names_worktree)?;
        repository.index().filter(|read| read.index.is_plain).cloned()
    }

    pub fn judge(&self, real: &[u8], is_folder: bool) -> Verdict {
        if !self.is_inside_ignored && !self.rules_cover(real, is_folder) {
            return Verdict::Kept;
        }
        match &self.repository {
            Some(repository) if repository.tracks(real, is_folder) => Verdict::Tracked,
            _ => Verdict::Ignored,
        }
    }

    fn rules_cover(&self, real: &[u8], is_folder: bool) -> bool {
        let mut next = &self.innermost;
        while let Some(layer) = next {
            if let Some(is_ignored) = layer.rules.decide(&real[layer.prefix..], is_folder) {
                return is_ignored;
            }
            next = &layer.outer;
        }
        false
    }

    fn add_layer(&mut self, folder: &Path, text: &[u8]) {
        let ignores_case = self.repository.as_ref().is_some_and(|found| found.format.ignores_case);
        let rules = Rules::parse(text, ignores_case);
        if !rules.is_empty() {
            let prefix = folder.join("").as_os_str().len();
            self.innermost = Some(Arc::new(Layer { rules, prefix, outer: self.innermost.take() }));
        }
    }
}
