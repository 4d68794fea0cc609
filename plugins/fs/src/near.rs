//! Naming the entry that a path was probably meant for.

use combined_mcp_sdk::names;

/// For the reply of a tool that is about to create `path`. It is usually empty.
pub fn note_on_twin(path: &str) -> String {
    let note = |near| format!("\nThere is also {near}, whose name looks the same.");
    names::near_match(path, true).map(note).unwrap_or_default()
}
