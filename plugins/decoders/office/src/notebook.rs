//! A Jupyter notebook: its cells in order, with their outputs shortened.

use crate::markdown::on_one_line;
use combined_mcp_decoder::Result;
use serde_json::Value;
use std::fmt::Write;

/// Of a long output, so much is kept from each end.
const END_LINES: usize = 15;
const END_BYTES: usize = 1500;
/// Of all the outputs of one cell.
const MOST_OUTPUTS: usize = 30;
/// No word, and hardly any name or digest, is as long.
const LEAST_ENCODED_BYTES: usize = 200;
/// Of the lines in which base64 is written, if it is.
const WRAPPED_LENGTHS: [usize; 2] = [64, 76];
/// The one that is shown is the first of these that an output has.
const TEXT_TYPES: [&str; 5] =
    ["text/markdown", "text/latex", "text/plain", "application/json", "text/html"];

pub fn read(json: &str) -> Result<String> {
    let notebook: Value = serde_json::from_str(json).map_err(|error| {
        let fault = if error.is_eof() { "truncated" } else { "not valid JSON" };
        format!("the notebook is {fault}: {error}")
    })?;
    // Version 3 kept them in a worksheet.
    let cells = notebook["cells"].as_array().or(notebook["worksheets"][0]["cells"].as_array());
    let cells =
        cells.ok_or("it is JSON but has no cells, so it is not a notebook; use readFile")?;
    let metadata = &notebook["metadata"];
    let language =
        metadata["language_info"]["name"].as_str().or(metadata["kernelspec"]["language"].as_str());
    let language = on_one_line(language.unwrap_or_default()).replace('`', "");
    let mut text = String::new();
    for (index, cell) in cells.iter().enumerate() {
        write_cell(&mut text, index + 1, cell, &language);
    }
    text.pop();
    Ok(text)
}

fn write_cell(text: &mut String, number: usize, cell: &Value, language: &str) {
    let kind = on_one_line(cell["cell_type"].as_str().unwrap_or("unknown"));
    let run = cell["execution_count"].as_u64().map(|count| format!(", In [{count}]"));
    let _ = writeln!(text, "## Cell {number} ({kind}{})\n", run.unwrap_or_default());
    let source = without_base64(&joined(cell.get("source").unwrap_or(&cell["input"])));
    match kind.as_str() {
        _ if source.trim().is_empty() => {}
        "code" => push_fenced(text, language, &source),
        "raw" => push_fenced(text, "", &source),
        _ => text.extend([source.trim_end(), "\n\n"]),
    }
    for (name, _) in cell["attachments"].as_object().into_iter().flatten() {
        let _ = writeln!(text, "[Picture: attachment:{}]\n", on_one_line(name));
    }
    let outputs = cell["outputs"].as_array().map_or(&[][..], Vec::as_slice);
    // A stream arrives in pieces, which are one text.
    let is_same_stream = |a: &Value, b: &Value| a["name"].is_string() && a["name"] == b["name"];
    let outputs: Vec<&[Value]> = outputs.chunk_by(is_same_stream).collect();
    for (index, pieces) in outputs.iter().enumerate() {
        if index < MOST_OUTPUTS || index + 1 == outputs.len() {
            write_output(text, pieces);
        } else if index == MOST_OUTPUTS {
            let _ =
                writeln!(text, "[{} outputs are left out.]\n", outputs.len() - 1 - MOST_OUTPUTS);
        }
    }
}

fn write_output(text: &mut String, pieces: &[Value]) {
    let output = &pieces[0];
    if let Some(name) = output["ename"].as_str() {
        let lines = output["traceback"].as_array().into_iter().flatten();
        let traceback: String = lines.map(|line| joined(line) + "\n").collect();
        let message = format!("{name}: {}", joined(&output["evalue"]));
        let is_said = as_shown(&traceback).contains(&message);
        return push_output(text, "Error", &if is_said { traceback } else { traceback + &message });
    }
    let Some(data) = output["data"].as_object() else {
        let label = if output["name"] == "stderr" { "Output (stderr)" } else { "Output" };
        return push_output(
            text,
            label,
            &pieces.iter().map(|one| joined(&one["text"])).collect::<String>(),
        );
    };
    let is_picture = |kind: &&String| kind.starts_with("image/") || *kind == "application/pdf";
    for kind in data.keys().filter(is_picture) {
        let _ = writeln!(text, "[Picture: {}]\n", on_one_line(kind));
    }
    // Such a text stands in for something richer, and says nothing itself.
    let says_something = |shown: &String| !shown.starts_with("<IPython.");
    let mut texts = TEXT_TYPES.iter().filter_map(|kind| data.get(*kind)).map(joined);
    if let Some(shown) = texts.find(says_something) {
        push_output(text, "Output", &shown);
    } else if let Some(kind) = data.keys().find(|kind| !is_picture(kind) && *kind != "text/plain") {
        let _ = writeln!(text, "[Output: {}]\n", on_one_line(kind));
    }
}

/// Text is stored as a string or as a list of lines.
fn joined(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(lines) if lines.iter().all(Value::is_string) => {
            lines.iter().map(joined).collect()
        }
        other => other.to_string(),
    }
}

fn push_output(text: &mut String, label: &str, output: &str) {
    let shown = shortened(without_base64(&as_shown(output)).trim_end());
    if !shown.is_empty() {
        text.extend([label, ":\n"]);
        push_fenced(text, "", &shown);
    }
}

fn push_fenced(text: &mut String, language: &str, code: &str) {
    let longest = code.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    text.extend([&fence, language, "\n", code.trim_end(), "\n", &fence, "\n\n"]);
}

/// Without colours, and with only the last state of a progress bar.
fn as_shown(output: &str) -> String {
    let mut pieces = output.split("\u{1B}[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        plain += piece
            .split_once(|last: char| last.is_ascii_alphabetic())
            .map_or(piece, |(_, rest)| rest);
    }
    let last_state =
        |line| str::rsplit(line, '\r').find(|state| !state.is_empty()).unwrap_or_default();
    plain.lines().map(last_state).collect::<Vec<_>>().join("\n")
}

fn shortened(output: &str) -> String {
    let breaks = || output.match_indices('\n').map(|(at, _)| at);
    let head = breaks().nth(END_LINES - 1).unwrap_or(usize::MAX).min(END_BYTES);
    let tail = breaks().nth_back(END_LINES - 1).map_or(0, |at| at + 1);
    let tail = output.ceil_char_boundary(tail.max(output.len().saturating_sub(END_BYTES)));
    let head = output.floor_char_boundary(head);
    if tail < head + 100 {
        return output.to_owned();
    }
    let (bytes, lines) = (tail - head, output[head..tail].matches('\n').count().saturating_sub(1));
    format!(
        "{}\n[{lines} lines, {bytes} bytes are left out.]\n{}",
        &output[..head],
        &output[tail..]
    )
}

/// Pictures are also pasted into Markdown and HTML, as `data:` addresses, or printed.
fn without_base64(text: &str) -> String {
    let is_digit = |character: char| character.is_ascii_alphanumeric() || "+/=".contains(character);
    let mut plain = String::new();
    for piece in text.split_inclusive(|character| !is_digit(character)) {
        let run = piece.trim_end_matches(|character| !is_digit(character));
        let has = |is_kind: fn(&u8) -> bool| run.as_bytes().iter().any(is_kind);
        let is_long = run.len() >= LEAST_ENCODED_BYTES;
        let is_line = WRAPPED_LENGTHS.contains(&run.len())
            && piece.ends_with('\n')
            && has(u8::is_ascii_digit);
        let looks_encoded =
            (is_long || is_line) && has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
        if looks_encoded || (plain.ends_with(";base64,") && !run.is_empty()) {
            if let Some(before) = plain.strip_suffix(";base64,") {
                plain.truncate(before.len());
            }
            let _ = write!(plain, "[{} encoded bytes]{}", run.len(), &piece[run.len()..]);
        } else {
            plain += piece;
        }
    }
    plain
}
