//! Copies of a tree, to compare with after an undo.

use super::{Client, World, json};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// With its mode.
    File(String, u32),
    Folder(u32),
    Link(PathBuf),
    Special,
}

/// By relative path.
pub type Tree = BTreeMap<PathBuf, Node>;

fn add(top: &Path, folder: &Path, tree: &mut Tree) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let found = path.symlink_metadata().unwrap();
        let mode = found.permissions().mode() & 0o7777;
        let node = if found.is_dir() {
            add(top, &path, tree);
            Node::Folder(mode)
        } else if found.is_file() {
            Node::File(fs::read(&path).unwrap().escape_ascii().to_string(), mode)
        } else {
            path.read_link().map_or(Node::Special, Node::Link)
        };
        tree.insert(path.strip_prefix(top).unwrap().to_owned(), node);
    }
}

/// As `du` counts it. What goes meanwhile counts as nothing.
fn disk_use(path: &Path) -> u64 {
    let inside = path.read_dir().into_iter().flatten().flatten();
    let own = path.symlink_metadata().map_or(0, |found| found.blocks() * 512);
    own + inside.map(|entry| disk_use(&entry.path())).sum::<u64>()
}

impl World {
    pub const HISTORY: &str = "../home/.local/state/combined-mcp/history";

    pub fn tree(&self, relative: &str) -> Tree {
        let mut tree = Tree::new();
        add(&self.path(relative), &self.path(relative), &mut tree);
        tree
    }

    /// Fails with the first paths that differ.
    #[track_caller]
    pub fn assert_tree(&self, relative: &str, expected: &Tree) {
        let found = self.tree(relative);
        let paths = found.keys().chain(expected.keys());
        let differing = paths.filter(|path| found.get(*path) != expected.get(*path)).take(5);
        let show = |path: &PathBuf| {
            let (found, expected) =
                (format!("{:?}", found.get(path)), format!("{:?}", expected.get(path)));
            format!("{path:?} is {found:.200}, not {expected:.200}")
        };
        assert_eq!(differing.map(show).collect::<Vec<_>>(), [""; 0]);
    }

    pub fn history_size(&self) -> u64 {
        disk_use(&self.path(Self::HISTORY))
    }
}

impl Client {
    /// The numbers that `listChanges` gives, the newest first.
    pub fn steps(&mut self) -> Vec<u64> {
        let listed = self.pages("listChanges", json!({"limit": 1000})).concat();
        listed.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect()
    }

    #[track_caller]
    pub fn undo(&mut self) -> String {
        self.ok("undo", json!({}))
    }
}
