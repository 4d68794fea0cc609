//! What the user has approved of a server's list, and what the server listed last. Both are kept
//! in the state folder, so that a start needs no server and no tool can change them.

use super::listing::{Definition, Listing};
use super::settings::Settings;
use crate::paths::Stamp;
use crate::private_files::write_private_file;
use anyhow::{Context, Result};
use rmcp::model::Resource;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Pin {
    /// None until its first listing, which is taken on trust.
    pub approved: Option<Arc<Listing>>,
    /// Of the file of `approved`, from just before it was read.
    pub stamp: Option<Stamp>,
    pub latest: Arc<Listing>,
    /// As a fresh process listed them. They stand in while the caller has no process.
    pub resources: Arc<Vec<Resource>>,
    /// `latest` came from the command that the config has now.
    pub is_current: bool,
    /// The last attempt to list this command failed.
    pub has_failed: bool,
}

#[derive(Default, Deserialize, Serialize)]
struct Seen {
    command: String,
    /// None if it is what was approved, which saves reading it twice.
    listing: Option<Arc<Listing>>,
    resources: Arc<Vec<Resource>>,
    has_failed: bool,
}

/// A definition that is withheld.
pub struct Difference<'a> {
    pub approved: Option<&'a Definition>,
    pub now: &'a Definition,
}

impl Pin {
    pub fn read(settings: &Settings) -> Self {
        let files = &settings.files;
        let stamp = Stamp::of(&files.approved);
        // A damaged file approves nothing.
        let approved = stamp.map(|_| Arc::new(read_json::<Listing>(&files.approved)));
        let seen: Seen = read_json(&files.seen);
        let is_same_command = seen.command == settings.command_digest;
        Self {
            latest: seen.listing.or(approved.clone()).unwrap_or_default(),
            resources: seen.resources,
            is_current: is_same_command && approved.is_some() && !seen.has_failed,
            has_failed: is_same_command && seen.has_failed,
            approved,
            stamp,
        }
    }

    pub fn approves(&self, definition: &Definition) -> bool {
        self.approved_version(definition) == Some(definition)
    }

    fn approved_version(&self, definition: &Definition) -> Option<&Definition> {
        self.approved.as_ref()?.find(definition.key())
    }

    fn is_all_approved(&self) -> bool {
        self.approved.as_ref().is_some_and(|approved| Arc::ptr_eq(approved, &self.latest))
    }

    pub fn offered(&self) -> impl Iterator<Item = &Definition> {
        let all = self.latest.definitions.iter();
        all.filter(|definition| self.is_all_approved() || self.approves(definition))
    }

    pub fn differences(&self) -> impl Iterator<Item = Difference<'_>> {
        let all = self.latest.definitions.iter();
        let withheld = all.filter(|now| !self.is_all_approved() && !self.approves(now));
        withheld.map(|now| Difference { approved: self.approved_version(now), now })
    }

    /// Takes in a fresh process's listing. What an earlier one added as it ran stays under review,
    /// since no fresh one would ever show it.
    pub fn review(&mut self, mut fresh: Listing, resources: Vec<Resource>) {
        let added = self.differences().map(|difference| difference.now);
        let added = added.filter(|added| self.is_current && fresh.find(added.key()).is_none());
        let added: Vec<_> = added.cloned().collect();
        fresh.definitions.extend(added);
        (self.latest, self.resources) = (Arc::new(fresh), Arc::new(resources));
        (self.is_current, self.has_failed) = (true, false);
    }

    /// Approves all of `latest`. What is not offered just now keeps its approval.
    pub fn approve(&mut self, settings: &Settings) -> Result<()> {
        let mut approved = Listing::clone(&self.latest);
        let earlier = self.approved.iter().flat_map(|earlier| &earlier.definitions);
        let absent = earlier.filter(|earlier| self.latest.find(earlier.key()).is_none());
        approved.definitions.extend(absent.cloned());
        self.approved = Some(Arc::new(approved));
        // Running servers watch the second file, and then read both.
        self.save_seen(settings)?;
        write_json(&settings.files.approved, &self.approved)?;
        self.stamp = Stamp::of(&settings.files.approved);
        Ok(())
    }

    pub fn save_seen(&self, settings: &Settings) -> Result<()> {
        let is_approved = self.approved.as_ref() == Some(&self.latest);
        let seen = Seen {
            command: settings.command_digest.clone(),
            listing: if is_approved { None } else { Some(self.latest.clone()) },
            resources: self.resources.clone(),
            has_failed: self.has_failed,
        };
        write_json(&settings.files.seen, &seen)
    }
}

fn read_json<T: Default + serde::de::DeserializeOwned>(path: &Path) -> T {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_private_file(path, &serde_json::to_vec(value)?)
        .with_context(|| format!("cannot write {}", path.display()))
}
