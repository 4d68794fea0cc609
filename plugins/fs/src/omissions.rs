//! The notes that end a search, one line for each kind of thing that it passed over.

use crate::counted;
use combined_mcp_sdk::files::Gaps;
use combined_mcp_sdk::search::Omission;
use std::fmt::Write;

/// `show` turns a path that is relative to the root into one for the reader.
pub fn notes(gaps: &Gaps, omitted: &[Omission], show: impl Fn(&str) -> String) -> String {
    let mut text = String::new();
    if gaps.ignored > 0 {
        let skipped = counted(gaps.ignored as usize, "path");
        let _ = writeln!(text, "[Ignore rules skipped {skipped}; noIgnore includes them.]");
    }
    if gaps.denied > 0 {
        let _ = writeln!(text, "[Skipped {}.]", counted(gaps.denied as usize, "denied path"));
    }
    for Omission { reason, count, paths } in omitted {
        let mut names = paths.iter().map(|path| show(path)).collect::<Vec<_>>().join(", ");
        if *count as usize > paths.len() {
            let _ = write!(names, " and {} more", *count as usize - paths.len());
        }
        let _ = writeln!(text, "[{}: {names}]", heading(reason));
    }
    if let Some(first) = &gaps.first_unreadable {
        let skipped = counted(gaps.unreadable as usize, "unreadable path");
        let _ = writeln!(text, "[Partial: skipped {skipped}, such as {}]", show(first));
    }
    if gaps.partial {
        text.push_str(
            "[Partial: the tree or the result is too large to finish in time. Give a narrower path.]\n",
        );
    }
    text
}

fn heading(reason: &str) -> &str {
    match reason {
        "binary-match" => "Binary files that match; give one as path to see how",
        "binary" => "Binary files not searched",
        "long-line" => "Searched only up to a line of over 64 MiB",
        "too-large" => "Over 64 MiB, so not searched with multiline",
        "encoding" => "Not UTF-8, so only ASCII could match",
        "link" => "Links not followed; give one as path to follow it",
        "special" => "Special files not searched",
        "ignored-folder" => "Ignored folders not entered",
        "too-deep" => "Folders not entered at this depth",
        "ignore-rules" => {
            "Results may differ from git's, since an ignore file, config or index is not granted or not readable, for"
        }
        other => other,
    }
}
