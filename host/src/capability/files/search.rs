//! The `search` interface, and the `walk` and `scan` of `files`, which give less of the same result.

use super::FilesCapability;
use super::bindings::{
    Gaps, Omission, ScanOptions, Scanned, Selection, WalkOptions, Walked, search,
};
use super::deadline::Deadline;
use super::filter::Filter;
use super::omissions::Reason;
use super::query::Query;
use super::scan::{self, Results};
use super::upkeep::Scope;
use super::walk::{self, EVERY_FILE, Purpose};
use crate::grants::{Access, FileAccess};
use crate::platform::with_lean_heap;
use std::path::Path;

/// A folder of this size has about a thousand entries.
const SMALL_FOLDER_BYTES: u64 = 32 << 10;

impl search::Host for FilesCapability {
    async fn walk(
        &mut self,
        root: String,
        selection: Selection,
        options: WalkOptions,
    ) -> Result<(Walked, Vec<Omission>), String> {
        let (root, filter) = (self.find(&root, Access::Read, true)?, Filter::new(&selection)?);
        let is_quick = is_quick_listing(&root, &selection, &options);
        let list = move |files: &FileAccess, deadline: &Deadline| {
            let tree = walk::walk(files, &root, &filter, &options, Purpose::List, deadline)?;
            if tree.has_uncached_folders {
                // Which folders are entered does not depend on which files are wanted.
                let selection = Selection { include: Vec::new(), ..selection };
                let max_depth = options.max_depth;
                let scope = Scope { root, selection, max_depth, with_contents: false };
                scope.keep_later(files, tree.keeper);
            }
            Ok(tree.listing(options.limit))
        };
        if is_quick {
            return self.on_this_thread(list);
        }
        self.on_disk(|files, deadline| with_lean_heap(|| list(files, deadline))).await
    }

    async fn scan(
        &mut self,
        root: String,
        selection: Selection,
        options: ScanOptions,
        multiline: bool,
    ) -> Result<(Scanned, Vec<Omission>), String> {
        self.search(&root, selection, Query::new(options, multiline, false)?, Results::lines).await
    }

    async fn count(
        &mut self,
        root: String,
        selection: Selection,
        options: ScanOptions,
        multiline: bool,
    ) -> Result<(search::Counted, Vec<Omission>), String> {
        let options = ScanOptions { context: 0, first_only: false, ..options };
        self.search(&root, selection, Query::new(options, multiline, true)?, Results::counts).await
    }
}

impl FilesCapability {
    async fn search<T: Send + 'static>(
        &mut self,
        root: &str,
        selection: Selection,
        query: Query,
        report: fn(Results, &Query) -> T,
    ) -> Result<T, String> {
        let (root, filter) = (self.find(root, Access::Read, true)?, Filter::new(&selection)?);
        self.on_disk(move |files, deadline| {
            with_lean_heap(|| {
                let purpose = Purpose::Search(&query);
                let tree = walk::walk(files, &root, &filter, &EVERY_FILE, purpose, deadline)?;
                let keeper = tree.keeper;
                let results = scan::scan(files, tree, &query, deadline);
                let scope = Scope { root, selection, max_depth: None, with_contents: true };
                scope.keep_later(files, keeper);
                Ok(report(results, &query))
            })
        })
        .await
    }
}

/// Whether it takes less time than handing it to another thread would add.
fn is_quick_listing(root: &Path, selection: &Selection, options: &WalkOptions) -> bool {
    let is_plain = options.max_depth == Some(1) && !options.details && !selection.use_ignore_files;
    is_plain && root.metadata().is_ok_and(|folder| folder.len() <= SMALL_FOLDER_BYTES)
}

/// `files` has no other word for a file whose search ended early.
pub fn count_as_unreadable(gaps: &mut Gaps, omissions: Vec<Omission>) {
    let cut_short = omissions.into_iter().find(|one| one.reason == Reason::LongLine.name());
    if let Some(Omission { count, paths, .. }) = cut_short {
        gaps.unreadable += count;
        gaps.first_unreadable = gaps.first_unreadable.take().into_iter().chain(paths).min();
    }
}
