//! The `search` interface, and the `walk` and `scan` of `files`, which give less of the same result.

use super::bindings::{
    Gaps, Omission, ScanOptions, Scanned, Selection, WalkOptions, Walked, search,
};
use super::filter::Filter;
use super::omissions::Reason;
use super::query::Query;
use super::scan::{self, Results};
use super::{FilesCapability, walk};
use crate::grants::Access;
use crate::platform::with_lean_heap;

impl search::Host for FilesCapability {
    async fn walk(
        &mut self,
        root: String,
        selection: Selection,
        options: WalkOptions,
    ) -> Result<(Walked, Vec<Omission>), String> {
        let (root, filter) = (self.find(&root, Access::Read, true)?, Filter::new(&selection)?);
        self.on_disk(move |files, deadline| {
            let list = || {
                Ok(walk::walk(files, &root, &filter, &options, deadline)?.listing(options.limit))
            };
            if options.max_depth == Some(1) { list() } else { with_lean_heap(list) }
        })
        .await
    }

    async fn scan(
        &mut self,
        root: String,
        selection: Selection,
        options: ScanOptions,
        multiline: bool,
    ) -> Result<(Scanned, Vec<Omission>), String> {
        self.search(&root, &selection, Query::new(options, multiline, false)?, Results::lines).await
    }

    async fn count(
        &mut self,
        root: String,
        selection: Selection,
        options: ScanOptions,
        multiline: bool,
    ) -> Result<(search::Counted, Vec<Omission>), String> {
        let options = ScanOptions { context: 0, first_only: false, ..options };
        self.search(&root, &selection, Query::new(options, multiline, true)?, Results::counts).await
    }
}

impl FilesCapability {
    async fn search<T: Send + 'static>(
        &mut self,
        root: &str,
        selection: &Selection,
        query: Query,
        report: fn(Results, &Query) -> T,
    ) -> Result<T, String> {
        let (root, filter) = (self.find(root, Access::Read, true)?, Filter::new(selection)?);
        self.on_disk(move |files, deadline| {
            with_lean_heap(|| {
                Ok(report(scan::scan(files, &root, &filter, &query, deadline)?, &query))
            })
        })
        .await
    }
}

/// `files` has no other word for a file whose search ended early.
pub fn count_as_unreadable(gaps: &mut Gaps, omissions: Vec<Omission>) {
    let cut_short = omissions.into_iter().find(|one| one.reason == Reason::LongLine.name());
    if let Some(Omission { count, paths, .. }) = cut_short {
        gaps.unreadable += count;
        gaps.first_unreadable = gaps.first_unreadable.take().into_iter().chain(paths).min();
    }
}
