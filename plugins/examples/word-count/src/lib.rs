//! A plugin on plain `std::fs`. It reads nothing until the config grants it a folder.

use combined_mcp_sdk::{Result, files, plugin, tool};

/// Counts the lines and words in a text file.
#[tool(read_only, short)]
fn count_words(
    /// The file to count
    path: String,
) -> Result<String> {
    // `resolve` gives `~/` and relative paths the meaning that they have in the file tools.
    let text = std::fs::read_to_string(files::resolve(&path)?)?;
    Ok(format!("{} lines, {} words", text.lines().count(), text.split_whitespace().count()))
}

plugin! {
    tools: [count_words],
    needs: r#"read = ["~/Documents"]"#,
}
