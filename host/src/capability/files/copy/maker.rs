//! Making each file, folder and link of a copy.

use super::{Copy, Placing, Purpose, Step, times_of};
use crate::capability::files::hidden_name;
use crate::capability::files::lock::open_replaceable;
use crate::capability::files::replace::write_over;
use crate::capability::files::transfer::copy_contents;
use crate::capability::files::tree::kind_of;
use crate::grants::{FileAccess, FileError, ParentFolder};
use crate::journal::Act;
use crate::paths;
use crate::platform::rename_to_free_name;
use cap_tempfile::TempFile;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Maker<'a> {
    copy: &'a Copy<'a>,
    syncs_each: bool,
    /// The first copy of each file that has several names.
    linked: HashMap<(u64, u64), PathBuf>,
}

impl<'a> Maker<'a> {
    pub fn new(copy: &'a Copy<'a>, syncs_each: bool) -> Self {
        Self { copy, syncs_each, linked: HashMap::new() }
    }

    pub fn make(&mut self, step: &Step, source: &File, found: &Metadata) -> Result<(), FileError> {
        let Copy { files, purpose, deadline, .. } = *self.copy;
        let (to, replaces) = (&step.destination, step.placing == Placing::Replaces);
        if replaces && purpose == Purpose::Copy && found.is_file() && kind_of(files, to)?.is_file()
        {
            let (old, _) = open_replaceable(files, to)?;
            let fill = |new: &File| copy_contents(source, new, deadline);
            return write_over(files, to, Some(&old), deadline, fill).map(drop);
        }
        if step.entry.is_root() {
            files.create_parent(self.copy.target)?;
        }
        let parent = files.open_parent(to)?;
        let made = files.record(Act::Replace(to), || match step.entry.kind {
            FileType::Directory if replaces => Ok(()),
            FileType::Directory => make_folder(&parent, step.placing, found),
            FileType::Symlink => self.make_link(&parent, replaces, source, found),
            _ => self.make_file(&parent, step, source, found),
        });
        made.map_err(FileError::at(to))?;
        if self.syncs_each {
            parent.sync().map_err(FileError::at(to))?;
        }
        Ok(())
    }

    fn make_link(
        &self,
        ParentFolder { folder, name }: &ParentFolder,
        replaces: bool,
        source: &File,
        found: &Metadata,
    ) -> io::Result<()> {
        let leads_to = rustix::fs::readlinkat(source, "", Vec::new())?;
        if replaces {
            folder.remove_file(name)?;
        }
        rustix::fs::symlinkat(leads_to, folder, name)?;
        if self.copy.purpose == Purpose::Move {
            rustix::fs::utimensat(folder, name, &times_of(found), AtFlags::SYMLINK_NOFOLLOW)?;
        }
        Ok(())
    }

    fn make_file(
        &mut self,
        parent: &ParentFolder,
        step: &Step,
        source: &File,
        found: &Metadata,
    ) -> io::Result<()> {
        if self.copy.purpose == Purpose::Move && found.nlink() > 1 {
            let first = self.linked.entry((found.dev(), found.ino()));
            let first = first.or_insert_with(|| step.destination.clone());
            if *first != step.destination && link(self.copy.files, first, parent).is_some() {
                return Ok(());
            }
        }
        let fill = |new: &File| {
            rustix::fs::fchmod(new, Mode::RUSR | Mode::WUSR)?;
            copy_contents(source, new, self.copy.deadline)?;
            self.copy.finish(Some(source), found, new)?;
            if self.syncs_each || step.placing == Placing::Replaces {
                new.sync_all()?;
            }
            io::Result::Ok(())
        };
        if step.placing == Placing::InsideHidden {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
            return fill(&paths::open_in(&parent.folder, parent.name.as_ref(), flags)?.into());
        }
        let temporary = TempFile::new(&parent.folder)?;
        fill(&temporary.as_file().try_clone()?.into_std())?;
        if step.placing == Placing::Replaces {
            return temporary.replace(&parent.name);
        }
        // Another program may have taken the name during a long copy.
        let hidden = hidden_name();
        temporary.replace(&hidden)?;
        rename_to_free_name(&parent.folder, hidden.as_ref(), &parent.folder, &parent.name)
            .inspect_err(|_| drop(parent.folder.remove_file(&hidden)))
    }
}

fn make_folder(parent: &ParentFolder, placing: Placing, found: &Metadata) -> io::Result<()> {
    // One that is visible at once stays if the copy fails, so it starts close to its final mode.
    let mode = if placing == Placing::New { found.mode() & 0o777 } else { 0 };
    Ok(rustix::fs::mkdirat(&parent.folder, &parent.name, Mode::from_raw_mode(mode) | Mode::RWXU)?)
}

fn link(files: &FileAccess, first: &Path, new: &ParentFolder) -> Option<()> {
    let first = files.open_parent(first).ok()?;
    rustix::fs::linkat(&first.folder, &first.name, &new.folder, &new.name, AtFlags::empty()).ok()
}
