//! The shell's private home. It gets the git identity and the registries' URLs, never credentials.

use super::git_config::GitConfig;
use super::plan::Draft;
use super::toolchains::without_logins;
use crate::config::variable;
use cap_std::fs::Dir;
use cap_tempfile::TempFile;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const PIP_KEYS: [&str; 5] = ["index-url", "extra-index-url", "trusted-host", "cert", "timeout"];

pub fn seed(draft: &mut Draft, private: &Path, git: &GitConfig) -> io::Result<()> {
    let home = draft.grants.home.clone();
    let mut files = git.shared_copies();
    let mut read = |path: PathBuf| {
        draft.watch_contents(&path);
        std::fs::read_to_string(Some(path).filter(|path| path.is_file())?).ok()
    };
    let npm = read(home.join(".npmrc"))
        .map(|text| keep_lines(&text, |key| key == "registry" || key.ends_with(":registry")));
    let pip = [read(home.join(".config/pip/pip.conf")), read(home.join(".pip/pip.conf"))]
        .into_iter()
        .flatten()
        .next();
    let pip = pip.map(|text| {
        keep_lines(&text, |key| key.starts_with('[') || PIP_KEYS.contains(&&*key.replace('_', "-")))
    });
    let cargo_path = variable("CARGO_HOME")
        .map_or_else(|| home.join(".cargo"), PathBuf::from)
        .join("config.toml");
    let cargo = read(cargo_path.clone());
    // Cargo reads this file from any project below the home folder, and stops if it may not.
    if cargo.as_ref().is_some_and(|text| {
        !text.contains("token") && !text.contains("[env") && without_logins(text) == *text
    }) {
        draft.offer(&cargo_path);
    }
    let registries = [
        (".npmrc", npm),
        (".config/pip/pip.conf", pip),
        (".cargo/config.toml", cargo.as_deref().and_then(cargo_registries)),
    ];
    files.extend(registries.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?))));

    // Commands write here, so any name in it may be a link that leads out.
    let folder = Dir::open_ambient_dir(private, cap_std::ambient_authority())?;
    for (name, text) in files {
        if let Err(error) = write_if_changed(&folder, name.as_ref(), &text) {
            tracing::warn!("cannot write {name} in {}: {error}", private.display());
        }
    }
    draft.set("HOME", private);
    let path = draft.environment.entry("PATH".to_owned()).or_default();
    *path = format!("{path}:{0}/.local/bin:{0}/.cargo/bin", private.display());
    Ok(())
}

fn write_if_changed(folder: &Dir, path: &Path, text: &str) -> io::Result<()> {
    let is_file = folder
        .symlink_metadata(path)
        .is_ok_and(|found| found.is_file() && found.len() == text.len() as u64);
    if is_file && folder.read(path)? == text.as_bytes() {
        return Ok(());
    }
    folder.create_dir_all(path.parent().unwrap_or(path))?;
    let mut temporary = TempFile::new(folder)?;
    temporary.write_all(text.as_bytes())?;
    temporary.replace(path)
}

/// The lines of an INI file whose keys are wanted.
fn keep_lines(text: &str, is_wanted: impl Fn(&str) -> bool) -> String {
    let lines =
        text.lines().filter(|line| is_wanted(line.split('=').next().unwrap_or(line).trim()));
    lines.map(|line| without_logins(line) + "\n").collect()
}

fn cargo_registries(text: &str) -> Option<String> {
    let mut config: toml::Table = text.parse().ok()?;
    config.retain(|key, _| key == "source" || key == "registries");
    for (_, registry) in config.iter_mut().filter_map(|(_, group)| group.as_table_mut()).flatten() {
        registry
            .as_table_mut()?
            .retain(|key, _| ["registry", "index", "replace-with", "protocol"].contains(&key));
    }
    Some(without_logins(&config.to_string()))
}
