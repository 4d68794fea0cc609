//! The file tools.

mod diff;
mod document;
mod edit;
mod encoding;
mod endings;
mod find;
mod manage;
mod near;
mod omissions;
mod open;
mod page;
mod read;
mod replace;
mod sample;
mod write;

combined_mcp_sdk::plugin! {
    tools: [
        read::read_file,
        document::read_document,
        write::write_file,
        edit::edit_file,
        find::list_directory,
        find::search_files,
        find::find_files,
        manage::move_file,
        manage::copy_file,
        manage::delete_file,
        manage::create_directory,
    ],
}

/// "1 file", "2 files".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
