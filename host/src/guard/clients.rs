//! The files from which MCP clients, coding agents and editors start programs unasked.

use super::is_named;
use std::path::Path;

/// Relative to the folder that a client opens, or to the home folder. A folder is guarded whole,
/// since clients add files to theirs every few months.
pub const GUARDED: &[&str] = &[
    ".mcp.json",
    ".claude/",
    ".claude.json",
    "claude_desktop_config.json",
    ".config/Claude/",
    ".cursor/",
    ".config/Cursor/User/",
    ".vscode/mcp.json",
    ".vscode/settings.json",
    ".vscode/tasks.json",
    ".vscode/extensions/",
    ".config/Code/User/",
    ".copilot/",
    ".github/agents/",
    ".github/copilot/",
    ".github/extensions/",
    ".github/hooks/",
    ".github/lsp.json",
    ".github/mcp.json",
    ".codex/",
    ".gemini/",
    ".opencode/",
    "opencode.json",
    "opencode.jsonc",
    ".config/opencode/",
    ".windsurf/",
    ".codeium/",
    ".devin/",
    ".zed/",
    ".config/zed/",
    ".cline/",
    ".clinerules/hooks/",
    ".roo/",
    ".kiro/",
    ".continue/",
    ".continuerc.json",
    ".amp/",
    ".config/amp/",
    ".agents/hooks.json",
    ".agents/plugins/",
    ".factory/",
    ".amazonq/",
    ".trae/",
    ".junie/mcp/",
    ".ai/mcp/",
    ".idea/startup.xml",
    ".idea/watcherTasks.xml",
    ".idea/workspace.xml",
    ".devcontainer.json",
    ".devcontainer/devcontainer.json",
];

/// In a client's own folder, these hold instructions for a model, or whole checkouts.
const PROSE_FOLDERS: [&str; 5] = ["rules", "steering", "specs", "plans", "worktrees"];

pub struct Match<'a> {
    /// The folder that a client would have to open.
    pub workspace: &'a Path,
    /// The file or folder of the list.
    pub guarded: &'a Path,
}

pub fn matches(real: &Path) -> impl Iterator<Item = Match<'_>> {
    // This runs for every change, and few paths have any name of the list in them.
    let bytes = real.as_os_str().as_encoded_bytes();
    let has_dot_name = bytes.windows(2).any(|pair| pair == b"/.");
    let candidates =
        [real].into_iter().chain(real.ancestors().skip(1).take_while(move |_| has_dot_name));
    candidates.filter(move |guarded| !is_prose(real, guarded)).filter_map(move |guarded| {
        let is_workspace_file = guarded.extension().is_some_and(|end| end == "code-workspace");
        let listed = GUARDED.iter().find_map(|listed| match listed.strip_suffix('/') {
            // The folder itself is harmless while it is empty.
            Some(_) if guarded == real => None,
            Some(folder) => strip_ending(guarded, folder),
            None => strip_ending(guarded, listed),
        });
        let workspace = listed.or(guarded.parent().filter(|_| is_workspace_file))?;
        Some(Match { workspace, guarded })
    })
}

/// Whether a relative path lies in a client's files of a folder on that path.
pub fn is_client_file(relative: &Path) -> bool {
    let path = Path::new("/").join(relative);
    matches(&path).next().is_some()
}

/// The workspaces for which `real` is a folder on the way to a guarded file.
pub fn led_to_by(real: &Path) -> impl Iterator<Item = &Path> {
    let starts = GUARDED
        .iter()
        .flat_map(|listed| listed.match_indices('/').map(|(slash, _)| &listed[..slash]));
    starts.filter_map(move |start| strip_ending(real, start))
}

/// What comes before `ending`, a relative path, if `path` ends with that.
fn strip_ending<'a>(path: &'a Path, ending: &str) -> Option<&'a Path> {
    // This runs for every change, so it compares bytes instead of parsing the path.
    let bytes = path.as_os_str().as_encoded_bytes();
    let (before, last) = bytes.split_at(bytes.len().checked_sub(ending.len())?);
    if !before.ends_with(b"/") || !last.eq_ignore_ascii_case(ending.as_bytes()) {
        return None;
    }
    path.ancestors().nth(ending.split('/').count())
}

fn is_prose(real: &Path, guarded: &Path) -> bool {
    let is_client_folder =
        guarded.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
    if !is_client_folder {
        return false;
    }
    let Some(first) = real.strip_prefix(guarded).ok().and_then(|rest| rest.iter().next()) else {
        return false;
    };
    // Codex's rules let commands out of its sandbox.
    let is_codex_rules = is_named(guarded, ".codex") && first == "rules";
    let is_note = Path::new(first).extension().is_some_and(|ending| ending == "md");
    is_note || PROSE_FOLDERS.iter().any(|name| first == *name) && !is_codex_rules
}
