//! Finding and reading the user's own files.

use crate::environment::variable;
use crate::paths;
use crate::sandbox::draft::Draft;
use rustix::fs::OFlags;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const MOST_BYTES: u64 = 1 << 20;

/// Places in the home folder that a variable can move. The first that is set counts.
const MOVABLE: &[(&str, &str)] = &[
    (".asdfrc", "ASDF_CONFIG_FILE"),
    (".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH"),
    (".cache/node/corepack", "COREPACK_HOME"),
    (".cache/pypoetry/virtualenvs", "POETRY_VIRTUALENVS_PATH"),
    (".cache/pypoetry", "POETRY_CACHE_DIR"),
    (".cache", "XDG_CACHE_HOME"),
    (".cargo", "CARGO_HOME"),
    (".config/go/env", "GOENV"),
    (".config/mise/config.toml", "MISE_GLOBAL_CONFIG_FILE"),
    (".config/mise", "MISE_CONFIG_DIR"),
    (".config/pip/pip.conf", "PIP_CONFIG_FILE"),
    (".config/pypoetry", "POETRY_CONFIG_DIR"),
    (".config/uv/uv.toml", "UV_CONFIG_FILE"),
    (".config", "XDG_CONFIG_HOME"),
    (".gradle", "GRADLE_USER_HOME"),
    (".local/pipx", "PIPX_HOME"),
    (".local/share/pnpm", "PNPM_HOME"),
    (".local/share/pypoetry", "POETRY_HOME"),
    (".local/share/uv/python", "UV_PYTHON_INSTALL_DIR"),
    (".local/share/uv/tools", "UV_TOOL_DIR"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state/mise", "MISE_STATE_DIR"),
    (".local/state", "XDG_STATE_HOME"),
    (".local/lib", "PYTHONUSERBASE/lib"),
    (".npmrc", "NPM_CONFIG_USERCONFIG"),
    (".npmrc", "npm_config_userconfig"),
];

/// Where the user has what is by default at `name` in the home folder.
pub fn locate(draft: &Draft, name: &str) -> PathBuf {
    for (default, moved_to) in MOVABLE {
        let (variable_name, below) = moved_to.split_once('/').unwrap_or((moved_to, ""));
        if let Ok(rest) = Path::new(name).strip_prefix(default)
            && let Some(moved) = variable(variable_name).filter(|path| path.starts_with('/'))
        {
            return Path::new(&moved).join(below).join(rest).components().collect();
        }
    }
    draft.grants.home.join(name)
}

pub struct UserFile {
    pub text: String,
    /// False if a tool could have written it. What it names must then not become readable.
    pub is_trusted: bool,
}

/// The plan is made anew when this file changes.
pub fn read(draft: &mut Draft, path: &Path) -> Option<UserFile> {
    draft.watch_contents(path);
    match draft.trusted(path) {
        Some(real) => Some(UserFile { text: read_text(&real)?, is_trusted: true }),
        None => read_granted(draft, path),
    }
}

/// For a path that a tool may have chosen: reads it only if the tool could do so itself.
pub fn read_granted(draft: &mut Draft, path: &Path) -> Option<UserFile> {
    draft.watch_contents(path);
    let real = path.canonicalize().ok()?;
    if !draft.grants.may_read(&real) {
        return None;
    }
    Some(UserFile { text: read_text(&real)?, is_trusted: false })
}

pub fn read_text(real: &Path) -> Option<String> {
    let mut file = File::from(paths::open(real, OFlags::RDONLY).ok()?);
    let found = file.metadata().ok()?;
    if !found.is_file() || found.len() > MOST_BYTES {
        return None;
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// The names in a folder that no tool can write. The plan is made anew when they change.
pub fn names_in(draft: &mut Draft, folder: &Path) -> Vec<String> {
    let Some(real) = draft.trusted(folder) else { return Vec::new() };
    draft.watch_contents(folder);
    let entries = real.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}
