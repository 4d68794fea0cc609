//! Gives commands the harmless part of the user's settings files.

use super::filter::Filter;
use super::known_settings::{
    self, GLOBAL_NPMRC, IN_HOME, IN_HOME_AND_ABOVE, IN_SYSTEM, MISE_ABOVE, PROXY_SETTINGS,
    SettingsFile,
};
use super::private_home::PrivateHome;
use super::real_home::{self, UserFile};
use super::secrets::{may_hold_secret, without_credentials};
use crate::sandbox::draft::Draft;
use crate::sandbox::find_program;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Anyone can put a file in a folder such as /tmp, so those do not count.
pub fn folders_above_project(draft: &Draft) -> Vec<PathBuf> {
    let project = draft.grants.project.iter();
    let is_shared = |folder: &Path| folder.metadata().is_ok_and(|found| found.mode() & 0o002 != 0);
    let above = project.flat_map(|project| project.root.ancestors().skip(1));
    above.filter(|folder| !is_shared(folder)).map(Path::to_owned).collect()
}

/// Yarn, Cargo, asdf and others stop at a file that they find there and may not read.
pub fn allow_above_project(draft: &mut Draft) {
    for folder in folders_above_project(draft) {
        let mut files: Vec<_> = known_settings::above().collect();
        // With namespaces the real home has no such file, and the copy is enough.
        if folder != draft.grants.home || !draft.has_namespaces() {
            files.extend(IN_HOME_AND_ABOVE);
        }
        for file in files {
            let path = folder.join(file.name);
            if is_harmless(draft, &path, &file) {
                draft.allow_reading(&path);
            }
        }
    }
}

/// mise would find the user's config above the project too, and stop if it may not read that.
fn hide_mises_originals(draft: &mut Draft) {
    let home = &draft.grants.home;
    let mut ignored = vec![home.join(".config/mise")];
    for file in known_settings::above().filter(|file| MISE_ABOVE.contains(&file.name)) {
        let path = home.join(file.name);
        if !is_harmless(draft, &path, &file) {
            ignored.push(path);
        }
    }
    let list = std::env::join_paths(ignored).unwrap_or_default();
    draft.set("MISE_IGNORED_CONFIG_PATHS", list.as_ref());
}

fn is_harmless(draft: &mut Draft, path: &Path, file: &SettingsFile) -> bool {
    let Some(original) = real_home::read(draft, path) else { return false };
    let mut filter = Filter::new(file.keys, &draft.grants.home, Path::new(""));
    file.format.filter(&original.text, &mut filter);
    filter.is_harmless
}

/// Commands read all of /etc and of each toolchain, but for these files.
pub fn withhold_from_system(draft: &mut Draft) {
    let settings = IN_SYSTEM.iter().map(|(path, _)| PathBuf::from(path));
    for path in settings.chain(global_npmrc_files(draft)) {
        if holds_secret(draft, &path) {
            draft.withhold(&path);
        }
    }
    for place in PROXY_SETTINGS.map(Path::new) {
        let inside = real_home::names_in(draft, place).into_iter().map(|name| place.join(name));
        for path in inside.chain([place.to_owned()]) {
            if real_home::read(draft, &path).is_some_and(|file| sets_proxy_login(&file)) {
                draft.withhold(&path);
            }
        }
    }
}

fn holds_secret(draft: &mut Draft, path: &Path) -> bool {
    real_home::read(draft, path).is_some_and(|file| may_hold_secret(&file.text))
}

fn sets_proxy_login(file: &UserFile) -> bool {
    let mut lines = file.text.lines().filter(|line| !line.trim_start().starts_with(['#', '/']));
    lines.any(|line| {
        line.to_ascii_lowercase().contains("proxy") && without_credentials(line) != line
    })
}

/// npm looks beside the `node` that runs it. Debian's looks in /etc.
pub fn global_npmrc_files(draft: &Draft) -> Vec<PathBuf> {
    let node = find_program("node", draft.grants).ok().and_then(|node| node.canonicalize().ok());
    let prefix = node.as_ref().and_then(|node| node.ancestors().nth(2));
    prefix.into_iter().chain([Path::new("/")]).map(|prefix| prefix.join("etc/npmrc")).collect()
}

pub fn copy_into(draft: &mut Draft, home: &PrivateHome) {
    for file in IN_HOME_AND_ABOVE.iter().chain(IN_HOME) {
        let path = real_home::locate(draft, file.name);
        home.set_copy(file.name, filtered(draft, &path, file).as_deref());
    }
    hide_mises_originals(draft);

    let system = home.fixed.path.join("system");
    for (path, file) in IN_SYSTEM {
        if holds_secret(draft, path.as_ref()) {
            let copy = filtered(draft, path.as_ref(), file).unwrap_or_default();
            home.fixed.write(Path::new("system").join(file.name), &copy);
            draft.set("XDG_CONFIG_DIRS", format!("{}:/etc/xdg", system.display()).as_ref());
        }
    }
    if let Some(path) = global_npmrc_files(draft).into_iter().find(|path| path.is_file()) {
        let copy = filtered(draft, &path, &GLOBAL_NPMRC).unwrap_or_default();
        home.fixed.write(GLOBAL_NPMRC.name, &copy);
        draft.set("NPM_CONFIG_GLOBALCONFIG", &home.fixed.path.join(GLOBAL_NPMRC.name));
    }
}

/// Also lets commands read the files that the settings point to.
fn filtered(draft: &mut Draft, path: &Path, file: &SettingsFile) -> Option<String> {
    let original = real_home::read(draft, path)?;
    let is_cargos = file.name.starts_with(".cargo/");
    // Cargo's paths start beside the `.cargo` folder.
    let base = path.ancestors().nth(if is_cargos { 2 } else { 1 })?;
    let grants = draft.grants;
    let mut filter = Filter::new(file.keys, &grants.home, base);
    filter.omits_lists = is_cargos
        && !draft.has_namespaces()
        && folders_above_project(draft).iter().any(|folder| folder.join(file.name) == path)
        && is_harmless(draft, path, file);
    let copy = file.format.filter(&original.text, &mut filter);
    // A dotfile manager's link may lead into a folder that commands read.
    if !filter.is_harmless && may_hold_secret(&original.text) {
        draft.withhold(path);
    }
    if original.is_trusted {
        filter.paths.iter().for_each(|path| draft.allow_reading(path));
    }
    copy
}
