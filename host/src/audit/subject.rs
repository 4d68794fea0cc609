//! What a call was about, without file contents or secrets.

use regex::bytes::Regex;
use rmcp::model::JsonObject;
use serde_json::Value;
use std::sync::LazyLock;

const MOST_BYTES: usize = 500;
const NAMES: [&str; 10] =
    ["command", "url", "path", "paths", "from", "to", "cwd", "file", "id", "key"];

/// Each alternative's group is kept, and what follows it is the secret.
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#"(?:"[^"]*"?|'[^']*'?|[^\s"']+)"#;
    let word = "(?:token|secret|pass|passw(?:or)?d|pwd|key|auth|credentials?)";
    let named =
        format!(r#"bearer\s+|{word}(?:_\w*)?["']?\s*[=:]\s*|--[\w-]*{word}\s+|\s--user[\s=]+"#);
    let alternatives = [
        r#"((?:authorization|cookie):\s*)[^"'\n]+"#,
        &format!("({named}){value}"),
        // Without a colon it is no login, as in `git push -u origin`.
        r#"(\s-u[\s=]+)(?:"[^"]*:[^"]*"?|'[^']*:[^']*'?|\S*:\S*)"#,
        r"(://)[^/\s@]+@",
        r"\b(cmcp_|gh[pousr]_|github_pat_|sk-|xox[a-z]-|eyJ)[\w.-]{10,}",
    ];
    Regex::new(&format!("(?i-u){}", alternatives.join("|"))).expect("the pattern is valid")
});

pub fn subject(arguments: &JsonObject) -> Option<String> {
    let mut parts = Vec::new();
    for (name, value) in NAMES.iter().filter_map(|name| Some((*name, arguments.get(*name)?))) {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        parts.extend(values.iter().filter_map(Value::as_str).take(20).map(|text| {
            match name {
                "command" => command(text),
                "cwd" if arguments.contains_key("command") => format!("(in {})", clip(text)),
                // A path or query can be a credential.
                "url" => url::Url::parse(text)
                    .map(|url| url.origin().ascii_serialization())
                    .unwrap_or_default(),
                _ => clip(text),
            }
        }));
    }
    for edit in arguments.get("edits").and_then(Value::as_array).into_iter().flatten().take(100) {
        parts.extend(edit["path"].as_str().map(clip).filter(|path| !parts.contains(path)));
    }
    (!parts.is_empty()).then(|| clip(&parts.join(" ")))
}

/// A prompt's name, or a resource's URI without its query.
pub fn reference(text: &str) -> String {
    redacted(text.split(['?', '#']).next().unwrap_or(text))
}

fn redacted(text: &str) -> String {
    let clipped = clip(text);
    String::from_utf8_lossy(&SECRETS.replace_all(clipped.as_bytes(), &b"$1$2$3$4$5[redacted]"[..]))
        .into()
}

fn command(text: &str) -> String {
    // A here-document is a file's contents.
    let here_document = text.find("<<").and_then(|start| Some(start + text[start..].find('\n')?));
    redacted(&text[..here_document.unwrap_or(text.len())]) + here_document.map_or("", |_| " …")
}

pub fn clip(text: &str) -> String {
    match text.floor_char_boundary(MOST_BYTES) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::command;

    #[test]
    fn secrets_and_here_documents_stay_out() {
        for text in [
            "curl -H 'Authorization: Bearer hunter2' x",
            "API_KEY=hunter2 make",
            "export GITHUB_TOKEN=\"a hunter2\"",
            "tool --password hunter2",
            "curl -H 'Authorization: token hunter2' -H 'Cookie: a=b; s=hunter2' --user=me:hunter2",
            "DB_PASS=hunter2 MYSQL_PWD=hunter2 SECRET_KEY_BASE=hunter2 tool --auth hunter2",
            "curl -u me:hunter2 x",
            "curl -u 'me:a hunter2' x",
            "git clone https://me:hunter2@example.com/r",
            "echo cmcp_hunter2hunter2",
            "cat > f <<E\nhunter2\nE",
        ] {
            assert!(!command(text).contains("hunter2"), "{}", command(text));
        }
        assert_eq!(command("cd app\ncargo test --release"), "cd app\ncargo test --release");
    }
}
