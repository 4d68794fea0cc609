//! Turning a path into the real one, and opening exactly that. A check is made on the real path,
//! and the open refuses every link, so a link swapped in between fails instead of leading out.

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

const MOST_LINKS: usize = 40;
const MOST_PATH_BYTES: usize = 4096;
const UNKNOWN_SIZE_STEP: u64 = 16 << 10;

pub struct Resolved {
    /// Absolute, with no link and no `..`. It need not exist.
    pub real: PathBuf,
    pub links: Vec<Link>,
}

pub struct Link {
    pub path: PathBuf,
    /// The link with the rest of the path, as it stood when the link was met.
    pub spelling: PathBuf,
}

impl Resolved {
    /// Whether the path, or a link on its way, lies in one of `folders`. Whoever may write that
    /// folder could have chosen what the path holds.
    pub fn passes_through(&self, folders: impl IntoIterator<Item = impl AsRef<Path>>) -> bool {
        folders.into_iter().any(|folder| {
            let holds = |path: &Path| is_within(path, folder.as_ref());
            holds(&self.real) || self.links.iter().any(|link| holds(&link.path))
        })
    }

    /// A link on the way that lies in one of `folders` and leads out of it. Whoever may write that
    /// folder could have chosen where the path ends.
    pub fn link_leaving(&self, folders: &[PathBuf]) -> Option<&Path> {
        let leaves = |link: &Path, folder: &PathBuf| {
            is_within(link, folder) && !is_within(&self.real, folder)
        };
        let mut links = self.links.iter().map(|link| link.path.as_path());
        links.find(|link| folders.iter().any(|folder| leaves(link, folder)))
    }
}

/// `path` must be absolute.
pub fn resolve(path: &Path, follow_last: bool) -> io::Result<Resolved> {
    if path.as_os_str().len() >= MOST_PATH_BYTES {
        return Err(Errno::NAMETOOLONG.into());
    }
    // One system call settles the usual case.
    if !path.components().any(|part| part == Component::ParentDir) {
        let real: PathBuf = path.components().collect();
        let last = if follow_last { OFlags::empty() } else { OFlags::NOFOLLOW };
        match open(&real, OFlags::PATH | last) {
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {}
            _ => return Ok(Resolved { real, links: Vec::new() }),
        }
    }
    let mut resolved = Resolved { real: "/".into(), links: Vec::new() };
    let mut rest = path.to_owned();
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Ok(resolved) };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::RootDir => resolved.real = "/".into(),
            Component::ParentDir => drop(resolved.real.pop()),
            Component::Normal(name) => {
                let next = resolved.real.join(name);
                let follows = follow_last || after.components().next().is_some();
                match follows.then(|| next.read_link().ok()).flatten() {
                    Some(_) if resolved.links.len() == MOST_LINKS => return Err(Errno::LOOP.into()),
                    Some(target) => {
                        let spelling = next.join(&after).components().collect();
                        resolved.links.push(Link { path: next, spelling });
                        after = target.join(after);
                    }
                    None => resolved.real = next,
                }
            }
            Component::CurDir | Component::Prefix(_) => {}
        }
        rest = after;
    }
}

/// Opens a real path. Fails if any part of it is a link.
pub fn open(real: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    open_in(CWD, real, flags)
}

pub fn open_in(folder: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let mode = if flags.contains(OFlags::CREATE) { Mode::from(0o666) } else { Mode::empty() };
    // Opening a FIFO would otherwise wait for its other end.
    let never_waits = if flags.contains(OFlags::PATH) {
        OFlags::empty()
    } else {
        OFlags::NONBLOCK | OFlags::NOCTTY
    };
    let flags = flags | never_waits | OFlags::CLOEXEC;
    match rustix::fs::openat2(folder, path, flags, mode, ResolveFlags::NO_SYMLINKS) {
        Err(Errno::NOSYS) => Err(io::Error::other("file access needs openat2, from Linux 5.6")),
        opened => Ok(opened?),
    }
}

/// Adds the next `most` bytes from `offset` to `bytes`, or as many as there are, and returns how
/// many. `size` is what the file is thought to have, and saves the read that would find its end.
pub fn read_more(
    file: impl AsFd,
    size: u64,
    offset: u64,
    most: usize,
    bytes: &mut Vec<u8>,
) -> io::Result<usize> {
    let mut count = 0;
    while count < most {
        let at = offset.saturating_add(count as u64);
        // One byte more than expected shows whether the file has grown.
        let expected = if size > 0 && at <= size { size - at + 1 } else { UNKNOWN_SIZE_STEP };
        let (start, wanted) = (bytes.len(), expected.min((most - count) as u64) as usize);
        bytes.resize(start + wanted, 0);
        let read = rustix::io::retry_on_intr(|| rustix::io::pread(&file, &mut bytes[start..], at))?;
        bytes.truncate(start + read);
        count += read;
        if read == 0 || read < wanted && at + read as u64 == size {
            break;
        }
    }
    Ok(count)
}

/// A path as a person writes it: `~/…`, a `file://` URL, absolute, or relative to `base`.
pub fn expand(given: &Path, home: &Path, base: &Path) -> PathBuf {
    let bytes = given.as_os_str().as_bytes();
    let url =
        bytes.strip_prefix(b"file://").map(|url| url.strip_prefix(b"localhost").unwrap_or(url));
    if let Some(encoded) = url.filter(|path| path.starts_with(b"/")) {
        return OsStr::from_bytes(&percent_encoding::percent_decode(encoded).collect::<Vec<_>>())
            .into();
    }
    given.strip_prefix("~").map_or_else(|_| base.join(given), |rest| home.join(rest))
}

pub fn from_bytes(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// `Path::starts_with` for real paths, without parsing them.
pub fn is_within(real: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_bytes();
    let rest = real.as_os_str().as_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| rest.is_empty() || rest[0] == b'/' || folder == b"/")
}

/// Changes whenever a file does.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct Stamp {
    pub identity: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let found = path.metadata().ok()?;
        let changed = (found.ctime(), found.ctime_nsec());
        Some(Self { identity: (found.dev(), found.ino()), size: found.size(), changed })
    }
}

/// Where a relative or absolute value leads from `folder`, by its text alone.
pub fn lexical_path(folder: &Path, value: impl AsRef<Path>) -> PathBuf {
    let mut path = PathBuf::new();
    for part in folder.join(value).components() {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn only_a_leading_tilde_expands_and_only_a_url_is_decoded() {
        for (given, expected) in [
            ("~/n", "/home/n"),
            ("~", "/home"),
            ("a~b/n", "/base/a~b/n"),
            ("~other/n", "/base/~other/n"),
            ("./~/n", "/base/~/n"),
            ("file:///two%20words", "/two words"),
            ("file://localhost/a", "/a"),
            ("/two%20words", "/two%20words"),
        ] {
            assert_eq!(
                expand(given.as_ref(), "/home".as_ref(), "/base".as_ref()),
                Path::new(expected)
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn resolving_agrees_with_the_kernel(
            parts in prop::collection::vec(prop::sample::select(&["a", "b", "up", "abs", "..", "."][..]), 0..6),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let top = folder.path().canonicalize().unwrap();
            std::fs::create_dir_all(top.join("a/b")).unwrap();
            symlink("..", top.join("a/b/up")).unwrap();
            symlink(top.join("a/b"), top.join("abs")).unwrap();
            let path = top.join(parts.join("/"));
            let real = resolve(&path, true).unwrap().real;
            prop_assert!(real.components().all(|part| part != Component::ParentDir));
            if let Ok(expected) = path.canonicalize() {
                prop_assert_eq!(real, expected);
            }
        }
    }
}
