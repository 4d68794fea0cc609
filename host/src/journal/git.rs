//! What the files in a git folder are. `git status`, `git pack-refs` and `git gc` rewrite many of
//! them without changing the repository, so history goes by what they mean.

use super::entry::{Entry, Hash, Kind, copy_and_hash};
use crate::repository::index;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub const PACKED_REFS: &str = "packed-refs";
/// The lengths of SHA-1 and SHA-256 ids.
pub const HASH_BYTES: [usize; 2] = [20, 32];

/// The text that each ref's loose file would have, by the ref's name.
pub type PackedRefs = HashMap<OsString, Vec<u8>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A lock or a temporary file, which is no part of any step.
    Transient,
    /// Named by its contents. A later ref may need it, so an undo leaves it.
    Object,
    /// A summary of the objects, which an old version would get wrong.
    Derived,
    Ref,
    PackedRefs,
    Index,
    /// A reflog or a note of git's last command. If it has changed since, an undo leaves it.
    Note,
    Other,
}

/// A git folder is noted by the length of its path, with which the paths in it start.
pub fn folder_of(real: &Path, length: Option<u32>) -> Option<&Path> {
    Some(OsStr::from_bytes(real.as_os_str().as_bytes().get(..length? as usize)?).as_ref())
}

pub fn role(real: &Path, git: &Path) -> Role {
    let inside = real.as_os_str().as_bytes().get(git.as_os_str().len() + 1..).unwrap_or_default();
    let mut parts: Vec<&[u8]> = inside.split(|byte| *byte == b'/').collect();
    // A worktree's folder counts as a git folder of its own only once it is complete.
    if parts.len() > 2 && parts[0] == b"worktrees" {
        parts.drain(..2);
    }
    match parts[..] {
        [.., name] if name.ends_with(b".lock") => Role::Transient,
        [b"gc.pid" | b"packed-refs.new"] => Role::Transient,
        [b"objects", .., name] if name.starts_with(b"tmp_") => Role::Transient,
        [b"objects", b"info", b"alternates"] => Role::Other,
        [b"objects", b"info", _, ..] | [b"info", b"refs"] => Role::Derived,
        [b"objects", b"pack", name, ..] if name.starts_with(b"multi-pack-index") => Role::Derived,
        [b"objects", ..] | [b"lfs", b"objects", ..] => Role::Object,
        [name] if name.starts_with(b"sharedindex.") => Role::Object,
        [b"refs", _, ..] => Role::Ref,
        [b"packed-refs"] => Role::PackedRefs,
        [b"index"] => Role::Index,
        // This log is the list of stashes.
        [b"logs", b"refs", b"stash"] => Role::Other,
        [b"logs", ..] => Role::Note,
        [b"ORIG_HEAD" | b"FETCH_HEAD" | b"AUTO_MERGE" | b"COMMIT_EDITMSG" | b"gc.log"] => {
            Role::Note
        }
        _ => Role::Other,
    }
}

/// Equal for two files that say the same.
pub fn meaning(role: Role, open: impl Fn() -> io::Result<File>) -> Option<Hash> {
    let of_bytes = || Some(copy_and_hash(open().ok()?, io::sink()).ok()?.0);
    let of_entries = |hash_bytes: usize| {
        let mut entries = Vec::new();
        let add = |entry: index::Entry| {
            let (mode, flags) = (entry.mode.to_le_bytes(), entry.flags.to_le_bytes());
            for field in [&mode, &flags, entry.object, entry.name, b"\0"] {
                entries.extend_from_slice(field);
            }
        };
        index::visit(open().ok()?, hash_bytes, add).ok()?;
        Some(blake3::hash(&entries).into())
    };
    match role {
        Role::Index => HASH_BYTES.into_iter().find_map(of_entries).or_else(of_bytes),
        Role::Note | Role::Other => of_bytes(),
        _ => None,
    }
}

/// The object's id and the ref's name, if a line of `packed-refs` has them.
pub fn packed_line(line: &[u8]) -> Option<(&[u8], &OsStr)> {
    let (id, name) = line.split_at(memchr::memchr(b' ', line)?);
    let name = name.trim_ascii();
    // The name becomes part of a path, and git allows no `..` in one.
    let is_ref = name.starts_with(b"refs/") && memchr::memmem::find(name, b"..").is_none();
    is_ref.then_some((id, OsStr::from_bytes(name)))
}

pub fn parse_packed(text: &[u8]) -> PackedRefs {
    let lines = text.split(|byte| *byte == b'\n').filter_map(packed_line);
    lines.map(|(id, name)| (name.to_owned(), [id, b"\n"].concat())).collect()
}

pub fn packed_entry(value: &[u8]) -> Entry {
    Entry { mode: 0o644, ..Entry::bare(Kind::Ref { value: value.to_vec(), is_loose: false }) }
}
