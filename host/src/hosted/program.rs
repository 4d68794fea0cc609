//! The files that a server's command names. It may read its own program; any other needs a grant.

use crate::denial::{Denial, Reason, Remedy};
use crate::grants::{Access, Grants};
use crate::paths::is_within;
use crate::platform::SYSTEM_FOLDERS;
use std::path::{Path, PathBuf};

const SCRIPT_ENDINGS: [&str; 11] =
    ["py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "sh", "jar"];
/// The files that mark the top of a program's own folder.
const PACKAGE_FILES: [&str; 3] = ["package.json", "pyproject.toml", "Gemfile"];
/// How Node, Python, Perl and Ruby say that an import failed.
const MISSING_IMPORT: [&str; 5] = [
    "Cannot find module",
    "Cannot find package",
    "No module named",
    "Can't locate",
    "cannot load such",
];

pub fn is_script(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    SCRIPT_ENDINGS.iter().any(|known| ending == *known)
}

/// The script that an interpreter is given.
fn script(command: &[String]) -> Option<&Path> {
    let mut arguments = command[1..].iter().map(Path::new);
    arguments.find(|word| word.is_absolute()).filter(|path| is_script(path) && path.is_file())
}

fn is_the_systems(path: &Path) -> bool {
    let real = path.canonicalize().unwrap_or_default();
    SYSTEM_FOLDERS.iter().any(|folder| is_within(&real, folder.as_ref()))
}

/// The program and its script, each with the virtual environment or packages that it lies in.
pub fn program_files(command: &[String]) -> Vec<PathBuf> {
    let program = Some(Path::new(&command[0])).filter(|path| path.is_absolute());
    let installation = |file: &Path| {
        let packages = file.ancestors().filter(|above| above.ends_with("node_modules")).last();
        let environment = file.ancestors().nth(2).filter(|top| top.join("pyvenv.cfg").exists());
        packages.or(environment).unwrap_or(file).to_owned()
    };
    let files = program.into_iter().chain(script(command)).map(installation);
    files.filter(|path| !is_the_systems(path)).collect()
}

fn denial(path: &Path, grants: &Grants) -> Option<Denial> {
    let real = path.canonicalize().ok()?;
    if grants.folder_of(&real).is_some() || is_the_systems(&real) {
        return None;
    }
    let remedy = grants.allow_path(&real, Access::Read)?;
    matches!(remedy, Remedy::Allow(_)).then(|| Denial::new(Reason::OutsideGrants(real), remedy))
}

/// A denial for each path among the arguments that exists, but not for the server.
pub fn unreachable_arguments(command: &[String], grants: &Grants) -> Vec<Denial> {
    let values = command[1..].iter().map(|word| match word.split_once('=') {
        Some((option, value)) if option.starts_with('-') => Path::new(value),
        _ => Path::new(word),
    });
    values.filter(|path| path.is_absolute()).filter_map(|path| denial(path, grants)).collect()
}

/// The likely cause of a failed start, where the sandbox cannot tell one from what it `printed`.
pub fn explain_start(command: &[String], grants: &Grants, printed: &str) -> Option<Denial> {
    let misses_import = MISSING_IMPORT.iter().any(|words| printed.contains(words));
    let own_folder = script(command).filter(|_| misses_import).and_then(|script| {
        let is_top = |folder: &&Path| PACKAGE_FILES.iter().any(|name| folder.join(name).exists());
        denial(script.ancestors().find(is_top).or(script.parent())?, grants)
    });
    own_folder.or_else(|| unreachable_arguments(command, grants).into_iter().next())
}
