//! Clearing out what has lain unused in the projects' scratch folders.

use crate::policy::TMP;
use cap_std::fs::{Dir, MetadataExt};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Deeper folders are left alone, so that the stack cannot run out.
const MOST_DEPTH: usize = 200;

/// In the background, once for each server. `all` holds the folders.
pub fn sweep_once(all: PathBuf, kept_for: Duration) {
    static STARTED: std::sync::Once = std::sync::Once::new();
    let sweep_all = move || -> io::Result<()> {
        let oldest = (SystemTime::now() - kept_for).duration_since(UNIX_EPOCH).unwrap_or_default();
        for entry in Dir::open_ambient_dir(all, cap_std::ambient_authority())?.entries()? {
            let _ = entry?.open_dir().and_then(|folder| sweep(&folder, oldest.as_secs() as i64, 0));
        }
        Ok(())
    };
    STARTED.call_once(|| drop(std::thread::Builder::new().spawn(sweep_all)));
}

/// Commands write here, so every step goes through a folder's handle. An unpacked file can have any
/// modification time, so its time of change decides.
fn sweep(folder: &Dir, oldest: i64, depth: usize) -> io::Result<()> {
    for entry in folder.entries()?.flatten() {
        let Ok(found) = entry.metadata() else { continue };
        let is_old = found.ctime() < oldest;
        if found.is_dir() && depth < MOST_DEPTH {
            let _ = entry.open_dir().and_then(|inner| sweep(&inner, oldest, depth + 1));
            // At the top, a folder of the real /tmp may be mounted on it for a running command.
            let may_be_mounted = depth == 0 && Path::new(TMP).join(entry.file_name()).exists();
            if is_old && !may_be_mounted {
                let _ = entry.remove_dir();
            }
        } else if is_old {
            let _ = entry.remove_file();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_old_entries_go_and_no_link_is_followed() {
        let (scratch, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(outside.path().join("kept"), "").unwrap();
        std::fs::create_dir(scratch.path().join("a folder")).unwrap();
        std::os::unix::fs::symlink(outside.path(), scratch.path().join("a folder/link")).unwrap();
        let folder = Dir::open_ambient_dir(scratch.path(), cap_std::ambient_authority()).unwrap();
        sweep(&folder, 0, 0).unwrap();
        assert!(scratch.path().join("a folder/link/kept").exists());
        sweep(&folder, i64::MAX, 0).unwrap();
        assert_eq!(folder.entries().unwrap().count(), 0);
        assert!(outside.path().join("kept").exists());
    }
}
