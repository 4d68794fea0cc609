//! The namespaces of a helper and its commands: their own processes, IPC, `/tmp`, `/dev/shm` and
//! terminals, a home that holds only what is allowed, and masks over what Landlock cannot deny.

#![allow(unsafe_code)]

use super::mounts::{self, Tree};
use crate::paths::{self, is_within};
use crate::policy::{Policy, TMP, entry_of_tmp};
use anyhow::{Context, Result};
use rustix::fd::OwnedFd;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags};
use rustix::thread::UnshareFlags;
use std::path::{Path, PathBuf};
use std::{fs, io};

const VAR_TMP: &str = "/var/tmp";
pub const SHARED_MEMORY: &str = "/dev/shm";

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: this process has one thread, and its descriptors stay shared as they were.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

/// Makes the next child of this process the first of a new PID namespace.
pub fn isolate_next_child() -> io::Result<()> {
    if unshare(UnshareFlags::NEWPID).is_ok() {
        return Ok(());
    }
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWPID)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// The part that needs no policy, which is also the probe for whether namespaces work here.
pub fn enter() -> io::Result<()> {
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC)?;
    rustix::mount::mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    rustix::mount::mount("proc", "/proc", "proc", flags, None)?;
    // Otherwise the id in one command's pid file would name some process of every other command.
    let first_id = 1000 + getrandom::u32().unwrap_or(0) % 30_000;
    let _ = fs::write("/proc/sys/kernel/ns_last_pid", first_id.to_string());
    Ok(())
}

/// How the paths that commands see differ from the real ones.
#[derive(Default)]
pub struct View {
    /// The root as the server sees it. None without namespaces.
    outer_root: Option<OwnedFd>,
    temp: PathBuf,
    /// The folders that `temp` is mounted on.
    temp_names: Vec<&'static Path>,
    real_in_tmp: Vec<PathBuf>,
    has_private_memory: bool,
    emptied: Vec<PathBuf>,
    devices: Vec<PathBuf>,
    /// Keeps the entry that the command's own terminal is mounted on.
    terminal_name: Option<OwnedFd>,
}

impl View {
    pub fn build(policy: &Policy) -> Result<Self> {
        let outer_root = Some(paths::open("/".as_ref(), OFlags::PATH)?);
        enter().context("cannot enter namespaces")?;
        let mut view = Self { outer_root, temp: policy.temp.clone(), ..Self::default() };
        // These come first, so that every copy of a folder has them.
        if !policy.gate {
            // A mount point cannot be renamed or removed, so nothing can take a masked file's place.
            for pin in policy.pins.iter().filter(|pin| pin.symlink_metadata().is_ok()) {
                Tree::copy_of(pin)?.attach(pin)?;
            }
        }
        for mask in &policy.masks {
            mounts::mask(mask).with_context(|| format!("cannot mask {}", mask.display()))?;
        }
        view.make_devices_private(policy).context("cannot make private devices")?;
        // While the temp folder can still be reached by its real path.
        let copies = [Tree::copy_of(&policy.temp)?, Tree::copy_of(&policy.temp)?];
        let replaces_tmp = policy.replaces(TMP.as_ref());
        view.emptied = policy.emptied();
        for folder in &view.emptied {
            empty(policy, folder).with_context(|| format!("cannot hide {}", folder.display()))?;
        }
        let [for_tmp, for_var_tmp] = copies;
        if is_unused(policy, VAR_TMP) {
            for_var_tmp.attach(VAR_TMP.as_ref())?;
            view.temp_names.push(VAR_TMP.as_ref());
        }
        if replaces_tmp {
            view.real_in_tmp = policy.real_in_tmp();
            replace_tmp(policy, for_tmp, &view.real_in_tmp)
                .context("cannot make a private /tmp")?;
            view.temp_names.push(TMP.as_ref());
        }
        Ok(view)
    }

    fn make_devices_private(&mut self, policy: &Policy) -> io::Result<()> {
        let terminal = policy.terminal.as_ref().map(|path| (path, Tree::copy_of(path)));
        let (flags, options) =
            (MountFlags::NOSUID | MountFlags::NOEXEC, c"newinstance,ptmxmode=0666,mode=620");
        rustix::mount::mount("devpts", "/dev/pts", "devpts", flags, options)?;
        // Programs find their own terminal by the name that it has outside.
        if let Some((path, Ok(tree))) = terminal
            && let Ok(holder) = make_terminal_named(path)
        {
            tree.attach(path)?;
            self.terminal_name = Some(holder);
        }
        self.devices.extend(["/dev/pts", "/dev/ptmx"].map(PathBuf::from));
        if is_unused(policy, SHARED_MEMORY) {
            mounts::mount_empty(
                SHARED_MEMORY.as_ref(),
                &format!("mode=1777,size={}", policy.memory),
            )?;
            self.has_private_memory = true;
        }
        Ok(())
    }

    /// The devices that exist only in these namespaces.
    pub fn devices(&self) -> &[PathBuf] {
        &self.devices
    }

    /// The folders that hold nothing but what is allowed, and so may be listed.
    pub fn emptied(&self) -> &[PathBuf] {
        &self.emptied
    }

    /// The folder that commands may write, and that exists only in these namespaces.
    pub fn private_folder(&self) -> Option<&'static Path> {
        self.has_private_memory.then_some(Path::new(SHARED_MEMORY))
    }

    pub fn is_private(&self, path: &Path) -> bool {
        self.private_folder().is_some_and(|folder| is_within(path, folder))
    }

    /// The real path of one that commands see.
    pub fn outside(&self, path: PathBuf) -> PathBuf {
        let Some(name) = self.temp_names.iter().find(|name| is_within(&path, name)) else {
            return path;
        };
        if self.real_in_tmp.iter().any(|real| is_within(&path, real)) {
            return path;
        }
        self.temp.components().chain(path.components().skip(name.components().count())).collect()
    }

    /// Whether a folder that commands miss is there for the user.
    pub fn hides(&self, folder: &Path) -> bool {
        folder.is_absolute() && self.open_outside(folder).is_ok()
    }

    /// A handle on a real path, on the server's own mounts.
    pub fn open_outside(&self, real: &Path) -> rustix::io::Result<OwnedFd> {
        let root =
            self.outer_root.as_ref().filter(|_| !self.is_private(real)).ok_or(Errno::XDEV)?;
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let within = rustix::fs::ResolveFlags::IN_ROOT | rustix::fs::ResolveFlags::NO_SYMLINKS;
        rustix::fs::openat2(root, real, flags, Mode::empty(), within)
    }
}

/// The kernel numbers terminals from 0, so all that come before it must be open for a moment.
fn make_terminal_named(path: &Path) -> io::Result<OwnedFd> {
    let mut earlier = Vec::new();
    loop {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = rustix::fs::open("/dev/pts/ptmx", flags, Mode::empty())?;
        if path.exists() {
            return Ok(master);
        }
        earlier.push(master);
    }
}

/// Whether a folder exists, and no grant is in it or around it.
fn is_unused(policy: &Policy, folder: &str) -> bool {
    let folder = Path::new(folder);
    let is_folder = folder.symlink_metadata().is_ok_and(|found| found.is_dir());
    is_folder && policy.replaces(folder) && !policy.allowed().any(|path| is_within(path, folder))
}

fn empty(policy: &Policy, folder: &Path) -> io::Result<()> {
    let kept = Kept::copy(policy, folder);
    mounts::mount_empty(folder, "mode=755")?;
    if is_within(&policy.home, folder) {
        mounts::make_folders(&policy.home)?;
    }
    kept.attach()
}

/// Landlock lets commands read whatever is mounted below the temp folder, so only what is allowed
/// comes back, on folders that are otherwise empty.
fn replace_tmp(policy: &Policy, temp: Tree, real_entries: &[PathBuf]) -> io::Result<()> {
    let kept = Kept::copy(policy, TMP.as_ref());
    temp.attach(TMP.as_ref())?;
    for entry in
        real_entries.iter().filter(|entry| !kept.trees.iter().any(|(path, _)| path == *entry))
    {
        mounts::mount_empty(entry, "mode=755")?;
    }
    kept.attach()?;
    // Without the gate, Landlock would let commands write there too.
    let read_only = policy.read.iter().filter(|path| !policy.gate && entry_of_tmp(path).is_some());
    read_only
        .filter(|path| !policy.write.iter().any(|folder| is_within(path, folder)))
        .for_each(|path| mounts::make_read_only(path));
    Ok(())
}

/// What is put back after a folder has been covered.
struct Kept {
    trees: Vec<(PathBuf, Tree)>,
    /// Each with its text.
    links: Vec<(PathBuf, PathBuf)>,
}

impl Kept {
    fn copy(policy: &Policy, covered: &Path) -> Self {
        let allowed = policy.allowed().chain(&policy.links);
        let mut wanted: Vec<_> = allowed.filter(|path| is_within(path, covered)).cloned().collect();
        wanted.sort();
        wanted.dedup_by(|inner, outer| is_within(inner, outer));
        let mut kept = Self { trees: Vec::new(), links: Vec::new() };
        for path in wanted {
            match path.read_link() {
                Ok(text) => kept.links.push((path, text)),
                // One that has gone is simply not there.
                Err(_) => kept.trees.extend(Tree::copy_of(&path).ok().map(|tree| (path, tree))),
            }
        }
        kept
    }

    fn attach(self) -> io::Result<()> {
        self.trees.into_iter().try_for_each(|(path, tree)| tree.attach(&path))?;
        for (path, text) in self.links {
            let folder = mounts::make_folders(path.parent().unwrap_or(&path))?;
            let _ = rustix::fs::symlinkat(text, folder, path.file_name().unwrap_or_default());
        }
        Ok(())
    }
}
