//! What a walk or a scan passed over, so that a reply can name it.

use super::bindings::{Gaps, Omission};
use std::collections::{BTreeMap, BTreeSet};

const MOST_NAMED: usize = 3;

/// wit/search.wit says what each means.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    BinaryMatch,
    Binary,
    LongLine,
    TooLarge,
    Encoding,
    Link,
    Special,
    IgnoredFolder,
    TooDeep,
    IgnoreRules,
    /// `Gaps` has a place for this one.
    Unreadable,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::BinaryMatch => "binary-match",
            Self::Binary => "binary",
            Self::LongLine => "long-line",
            Self::TooLarge => "too-large",
            Self::Encoding => "encoding",
            Self::Link => "link",
            Self::Special => "special",
            Self::IgnoredFolder => "ignored-folder",
            Self::TooDeep => "too-deep",
            Self::IgnoreRules => "ignore-rules",
            Self::Unreadable => "unreadable",
        }
    }
}

#[derive(Default)]
pub struct Omissions {
    pub ignored: u32,
    pub denied: u32,
    /// The work ran out of time or room.
    pub is_partial: bool,
    named: BTreeMap<Reason, Named>,
}

#[derive(Default)]
struct Named {
    count: u32,
    /// The least, so that a reply does not depend on which thread came first.
    paths: BTreeSet<Vec<u8>>,
}

impl Omissions {
    pub fn add(&mut self, reason: Reason, path: &[u8]) {
        let named = self.named.entry(reason).or_default();
        named.count += 1;
        named.paths.insert(path.to_vec());
        if named.paths.len() > MOST_NAMED {
            named.paths.pop_last();
        }
    }

    pub fn has(&self, reason: Reason) -> bool {
        self.named.contains_key(&reason)
    }

    pub fn report(mut self) -> (Gaps, Vec<Omission>) {
        let text = |path: &Vec<u8>| String::from_utf8_lossy(path).into_owned();
        let unreadable = self.named.remove(&Reason::Unreadable).unwrap_or_default();
        let gaps = Gaps {
            ignored: self.ignored,
            denied: self.denied,
            unreadable: unreadable.count,
            first_unreadable: unreadable.paths.first().map(text),
            partial: self.is_partial,
        };
        let others = self.named.into_iter().map(|(reason, named)| Omission {
            reason: reason.name().to_owned(),
            count: named.count,
            paths: named.paths.iter().map(text).collect(),
        });
        (gaps, others.collect())
    }
}
