//! Appending to a large file. Its old contents are still there, as its start, so nothing is copied
//! unless the step goes on to do more to it.

use super::Recorder;
use super::paths::Saving;
use crate::journal::entry::Hash;
use crate::policy::step::Loss;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A smaller file is copied, so that `force` can restore it whatever happens to it later.
const LEAST_BYTES: u64 = 1 << 20;
const SAMPLE_BYTES: usize = 4096;

impl Recorder {
    pub(super) fn prepare_append(&mut self, real: &Path) {
        if self.touch(real).is_some() && !self.start_appending(real) {
            self.save(real, Saving::Copy);
        }
    }

    /// False if the file must be saved as for any other write.
    pub(super) fn start_appending(&mut self, real: &Path) -> bool {
        if self.step.appending.contains_key(real) {
            return true;
        }
        let tracked = self.step.paths.get(real.as_os_str()).filter(|tracked| tracked.git.is_none());
        let origin = tracked.and_then(|tracked| tracked.origin);
        let is_large =
            origin.is_some_and(|origin| origin.size > LEAST_BYTES && !origin.has_other_names());
        let Some(sample) = is_large.then(|| self.sample(real)).flatten() else { return false };
        self.step.appending.insert(real.to_owned(), sample);
        true
    }

    /// The hash of the last bytes of the old contents, as they are now.
    fn sample(&self, real: &Path) -> Option<Hash> {
        let size = self.step.paths.get(real.as_os_str())?.origin?.size;
        let mut bytes = [0; SAMPLE_BYTES];
        let (file, _) = self.store.disk.file(real).ok()?;
        file.read_exact_at(&mut bytes, size - SAMPLE_BYTES as u64).ok()?;
        Some(blake3::hash(&bytes).into())
    }

    /// For an open file that has changed. A descriptor for appending can also cut it.
    pub(super) fn has_only_grown(&mut self, real: &Path) -> bool {
        let Some(known) = self.step.appending.get(real) else { return false };
        if self.sample(real) == Some(*known) {
            return true;
        }
        self.step.appending.remove(real);
        self.losses.add(real, Loss::Cut);
        false
    }
}
