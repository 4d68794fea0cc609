//! Dropping the oldest steps, of whichever project, and the contents that only they needed.

use super::settle::expiry;
use super::{CONTENTS, PROJECTS, StepFile, Store, contents_path, ledger, on_disk};
use crate::journal::entry::Hash;
use crate::policy::step::Bounds;
use cap_std::fs::Dir;
use std::collections::HashMap;
use std::io;
use std::path::Path;

struct Stored {
    project: String,
    file: StepFile,
    time: i64,
    size: u64,
    hashes: Vec<Hash>,
}

#[derive(Default)]
struct Usage {
    size: u64,
    /// How many steps need these contents.
    steps: usize,
}

impl Store {
    /// Counts everything anew, and makes room for `needed` more bytes.
    pub(super) fn evict(&self, folder: &Dir, bounds: Bounds, needed: u64) -> io::Result<()> {
        let (mut steps, mut contents) = (self.all_steps(folder)?, self.all_contents(folder)?);
        steps.sort_by_key(|step| step.time);
        for hash in steps.iter().flat_map(|step| &step.hashes) {
            contents.entry(*hash).or_default().steps += 1;
        }
        let needed_contents = contents.values().filter(|usage| usage.steps > 0);
        let mut stored = needed_contents.map(|usage| usage.size).sum::<u64>();
        stored += steps.iter().map(|step| step.size).sum::<u64>();

        let reserved = ledger::update(folder, |ledger| ledger.reserved(bounds))?;
        // Dropping every step is of no use if even that leaves too little.
        let most = bounds.size.checked_sub(reserved + needed);
        let most = most.unwrap_or(bounds.size.saturating_sub(reserved));
        // A little more goes than must, so that the next steps need not count everything again.
        let comfortable = if stored > most { most.saturating_sub(bounds.size / 16) } else { most };
        let (mut dropped, oldest_kept) = (0, expiry(bounds));
        for step in &steps {
            let is_recent = steps.len() - dropped <= 2;
            if step.time >= oldest_kept && stored <= if is_recent { most } else { comfortable } {
                break;
            }
            dropped += 1;
            stored -= step.size;
            for hash in &step.hashes {
                let usage = contents.entry(*hash).or_default();
                usage.steps -= 1;
                if usage.steps == 0 {
                    stored -= usage.size;
                }
            }
        }
        let (dropped, kept) = steps.split_at(dropped);
        dropped.iter().try_for_each(|step| folder.remove_file(&step.file.path))?;
        for (hash, _) in contents.iter().filter(|(_, usage)| usage.steps == 0 && usage.size > 0) {
            let _ = folder.remove_file(contents_path(hash));
        }
        ledger::update(folder, |ledger| {
            (ledger.stored, ledger.oldest) = (Some(stored), kept.first().map(|step| step.time));
            for step in dropped {
                let last = ledger.last_numbers.entry(step.project.clone()).or_default();
                *last = step.file.number.max(*last);
            }
        })
    }

    fn all_steps(&self, folder: &Dir) -> io::Result<Vec<Stored>> {
        let mut steps = Vec::new();
        for project in self.disk.names(&self.path.join(PROJECTS))? {
            let project = project.to_string_lossy().into_owned();
            for file in self.step_files(&project) {
                let size = on_disk(folder.metadata(&file.path)?.len());
                // A damaged step counts as the oldest of all.
                let step = self.read_step(&file);
                let time = step.as_ref().map_or(i64::MIN, |step| step.time());
                let hashes = step.iter().flat_map(|step| step.hashes()).map(|(_, hash)| *hash);
                steps.push(Stored {
                    project: project.clone(),
                    file,
                    time,
                    size,
                    hashes: hashes.collect(),
                });
            }
        }
        Ok(steps)
    }

    fn all_contents(&self, folder: &Dir) -> io::Result<HashMap<Hash, Usage>> {
        let mut contents = HashMap::new();
        for name in self.disk.names(&self.path.join(CONTENTS))? {
            let mut hash = Hash::default();
            let found = folder.metadata(Path::new(CONTENTS).join(&name));
            if let (Ok(()), Ok(found)) =
                (hex::decode_to_slice(name.as_encoded_bytes(), &mut hash), found)
            {
                contents.insert(hash, Usage { size: on_disk(found.len()), steps: 0 });
            }
        }
        Ok(contents)
    }
}
