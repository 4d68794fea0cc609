//! What a call was about, without file contents or secrets.

use regex::bytes::Regex;
use rmcp::model::JsonObject;
use serde_json::Value;
use std::sync::LazyLock;

const MOST_BYTES: usize = 500;
const NAMES: [&str; 10] =
    ["command", "url", "path", "paths", "from", "to", "cwd", "file", "id", "key"];

/// Group 1 is kept, and what follows it is the secret.
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#"(?:"[^"]*"?|'[^']*'?|[^\s"']+)"#;
    let word = "(?:token|secret|passw(?:or)?d|key|credential)";
    let pattern = format!(
        r#"(?i-u)(bearer\s+|basic\s+|{word}\w*["']?\s*[=:]\s*|--[\w-]*{word}\s+|\s(?:-u|--user)\s+){value}|(://)[^/\s@]+@|\b(cmcp_|gh[pousr]_|github_pat_|sk-|xox[a-z]-|eyJ)[\w.-]{{10,}}"#
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

pub fn subject(arguments: &JsonObject) -> Option<String> {
    let mut parts = Vec::new();
    for (name, value) in NAMES.iter().filter_map(|name| Some((*name, arguments.get(*name)?))) {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        parts.extend(values.iter().filter_map(Value::as_str).take(20).map(|text| {
            match name {
                "command" => command(text),
                // A path or query can be a credential.
                "url" => url::Url::parse(text)
                    .map(|url| url.origin().ascii_serialization())
                    .unwrap_or_default(),
                _ => clip(text),
            }
        }));
    }
    (!parts.is_empty()).then(|| clip(&parts.join(" ")))
}

fn command(text: &str) -> String {
    // A here-document is a file's contents.
    let here_document = text.find("<<").and_then(|start| Some(start + text[start..].find('\n')?));
    let shown = clip(&text[..here_document.unwrap_or(text.len())]);
    let redacted = SECRETS.replace_all(shown.as_bytes(), &b"$1$2$3[redacted]"[..]);
    String::from_utf8_lossy(&redacted).into_owned() + here_document.map_or("", |_| " …")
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
            "curl -u me:hunter2 x",
            "git clone https://me:hunter2@example.com/r",
            "echo cmcp_hunter2hunter2",
            "cat > f <<E\nhunter2\nE",
        ] {
            assert!(!command(text).contains("hunter2"), "{}", command(text));
        }
        assert_eq!(command("cd app\ncargo test --release"), "cd app\ncargo test --release");
    }
}
