//! The user's Pythons and packages, shared so that commands can still install their own.

use super::private_home::PrivateHome;
use super::real_home::{locate, names_in, read_text};
use crate::sandbox::draft::Draft;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE;
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};

const UV_PYTHONS: &str = ".local/share/uv/python";
const POETRY_ENVIRONMENTS: &str = ".cache/pypoetry/virtualenvs";

pub fn share_installations(draft: &mut Draft, home: &PrivateHome) {
    share_user_packages(draft, home);
    share_uvs_pythons(draft, home);
    share_poetrys_environments(draft, home);
}

/// `pip install --user` writes in the private home, whose packages come before the user's.
fn share_user_packages(draft: &mut Draft, home: &PrivateHome) {
    let libraries = locate(draft, ".local/lib");
    for version in names_in(draft, &libraries) {
        if version.starts_with("python") || version.starts_with("pypy") {
            let packages = libraries.join(&version).join("site-packages");
            draft.allow_reading(&packages);
            // Python reads a JSON string as the same string.
            let literal = serde_json::Value::from(packages.to_string_lossy());
            home.writable.write(
                format!(".local/lib/{version}/site-packages/users-packages.pth"),
                &format!("import site; site.addsitedir({literal})\n"),
            );
        }
    }
}

/// uv passes over a link to an installation, so each gets a folder with links in it.
fn share_uvs_pythons(draft: &mut Draft, home: &PrivateHome) {
    let pythons = locate(draft, UV_PYTHONS);
    for name in names_in(draft, &pythons) {
        let (original, copy) = (pythons.join(&name), Path::new(UV_PYTHONS).join(&name));
        let is_installation = !original.is_symlink() && original.join("bin").is_dir();
        if is_installation && !home.writable.holds_folder(copy.join("bin")) {
            for part in names_in(draft, &original) {
                home.writable.link(copy.join(&part), &original.join(&part));
            }
        }
    }
}

/// Poetry keeps each project's environment outside it. That one belongs to the project as a `.venv`
/// does, so commands may change it, but no other.
fn share_poetrys_environments(draft: &mut Draft, home: &PrivateHome) {
    let grants = draft.grants;
    let Some(folder) = draft.trusted(&locate(draft, POETRY_ENVIRONMENTS)) else { return };
    let opened = grants.project.iter().flat_map(|project| project.opened_folders());
    let opened: Vec<_> = opened.map(Path::to_owned).collect();
    for name in names_in(draft, &folder) {
        let environment = folder.join(&name);
        // The digest in a name is short, so a folder that a command could have named is no proof.
        let candidates = opened.iter().cloned().chain(installed_from(&environment));
        let mut owners = candidates.filter(|project| name.contains(&name_part(project)));
        let Some(grant) = owners.find_map(|project| grants.folder_of(&project)) else { continue };
        let is_writable = grants.is_shell() && grant.writable;
        if !environment.is_symlink() && draft.add_private_folder(&environment, is_writable).is_ok()
        {
            home.writable.link(Path::new(POETRY_ENVIRONMENTS).join(name), &environment);
        }
    }
}

/// What Poetry puts in the names of a project's environments.
fn name_part(project: &Path) -> String {
    let digest = BASE64_URL_SAFE.encode(Sha256::digest(project.as_os_str().as_encoded_bytes()));
    format!("-{}-py", &digest[..8])
}

/// The folders whose sources an environment imports in place, and the folders above those.
fn installed_from(environment: &Path) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
    let versions = entries(environment.join("lib"));
    let packages = versions.flat_map(|version| entries(version.path().join("site-packages")));
    let mut folders = Vec::new();
    for list in packages.filter(|entry| entry.file_name().as_encoded_bytes().ends_with(b".pth")) {
        let text = read_text(&list.path()).unwrap_or_default();
        let sources = text.lines().map(Path::new).filter(|line| line.is_absolute());
        let is_real = |source: &&Path| source.canonicalize().is_ok_and(|real| real == *source);
        folders.extend(sources.filter(is_real).flat_map(Path::ancestors).map(Path::to_owned));
    }
    folders
}
