//! The tools that move, copy, delete and create entries.

use crate::near::note_on_twin;
use combined_mcp_sdk::reading::File;
use combined_mcp_sdk::{Result, bail, files, tool};

/// Move or rename a file or folder. `to` is its whole new path.
#[tool(short, drop_empty, paths(entry(from, to)))]
pub fn move_file(from: String, to: String, overwrite: bool) -> Result<String> {
    check_target(&from, &to)?;
    let mut twin = note_on_twin(&to);
    files::move_(&from, &to, overwrite)?;
    // The move may have been made to mend that very name.
    if !twin.is_empty() && twin.contains(&format!("\"{}\"", files::resolve(&from)?)) {
        twin.clear();
    }
    Ok(format!("Moved {from} to {to}{twin}"))
}

/// Copy a file or folder. `to` is the copy's whole path.
#[tool(short, drop_empty, paths(read(from), write(to)))]
pub fn copy_file(from: String, to: String, overwrite: bool) -> Result<String> {
    check_target(&from, &to)?;
    let twin = note_on_twin(&to);
    files::copy(&from, &to, overwrite)?;
    Ok(format!("Copied {from} to {to}{twin}"))
}

fn check_target(from: &str, to: &str) -> Result<()> {
    if to.ends_with('/') && File::open(from, 0).is_ok() {
        bail!("to: {to} names a folder; give the file's whole new path");
    }
    Ok(())
}

/// Delete a file, link or empty folder.
#[tool(idempotent, short, drop_empty, paths(entry(path)))]
pub fn delete_file(
    path: String,
    /// Delete a folder with all that it holds
    recursive: bool,
) -> Result<String> {
    files::remove(&path, recursive)?;
    Ok(format!("Deleted {path}"))
}

/// Create a folder, with its parents.
#[tool(additive, idempotent, short, paths(write(path)))]
pub fn create_directory(path: String) -> Result<String> {
    let twin = note_on_twin(&path);
    if files::create_folder(&path)? {
        return Ok(format!("Created {path}{twin}"));
    }
    Ok(format!("{path} already exists"))
}
