//! The parts and addresses that one part refers to.

use crate::package::Package;
use crate::xml::{self, Tag};
use combined_mcp_decoder::Result;
use std::collections::HashMap;
use std::rc::Rc;

#[derive(Default)]
pub struct Relationships {
    targets: HashMap<String, Rc<str>>,
    /// Each one's kind and target, in order.
    kinds: Vec<(String, Rc<str>)>,
}

impl Relationships {
    pub fn of(package: &Package, part: &str) -> Result<Self> {
        let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
        let text = package.optional_text(Some(&format!("{folder}/_rels/{name}.rels")))?;
        let mut all = Self::default();
        for one in xml::parse(&text)?.children() {
            let [id, kind, target] =
                ["Id", "Type", "Target"].map(|name| one.get(name).unwrap_or_default());
            let kind = kind.rsplit('/').next().unwrap_or_default();
            let is_address = kind == "hyperlink" || one.is("TargetMode", "External");
            let target: Rc<str> =
                if is_address { target.into() } else { resolve(folder, &target).into() };
            all.targets.insert(id.into_owned(), target.clone());
            all.kinds.push((kind.to_owned(), target));
        }
        Ok(all)
    }

    pub fn by_id(&self, id: &str) -> Option<Rc<str>> {
        self.targets.get(id).cloned()
    }

    /// What the tag's `r:id` names.
    pub fn target(&self, tag: &Tag) -> Option<Rc<str>> {
        self.by_id(&tag.relationship_id()?)
    }

    pub fn all(&self, kind: &'static str) -> impl Iterator<Item = &str> {
        self.kinds.iter().filter(move |(found, _)| found == kind).map(|(_, target)| &**target)
    }

    pub fn first(&self, kind: &'static str) -> Option<&str> {
        self.all(kind).next()
    }
}

fn resolve(folder: &str, target: &str) -> String {
    let start = if target.starts_with('/') { "" } else { folder };
    let mut path = Vec::new();
    for name in start.split('/').chain(target.split(['/', '\\'])) {
        match name {
            "" | "." => {}
            ".." => drop(path.pop()),
            name => path.push(name),
        }
    }
    path.join("/")
}
