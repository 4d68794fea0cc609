//! What must hold of the host's parsers, whatever the input.

use crate::repository::config;
use crate::rules::{DenyGlob, DenySet, HostRule, Reach, decide_host};
use crate::user_setup::{filter::Filter, known_settings};
use crate::{clean, fields, git_config, git_index, json_size, text, units, words};
use rusqlite::Connection;
use serde_json::Value;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// `run` makes the working folder a temporary one.
fn write_file(name: &str, bytes: &[u8]) -> File {
    // Some file systems flush a file that is overwritten.
    let _ = fs::remove_file(name);
    fs::write(name, bytes).unwrap();
    File::open(name).unwrap()
}

pub fn git_config(data: &[u8]) {
    let is_whole = config::parse(data).is_whole;
    let may_be_added = git_config::vet(b"", data, |_| true).is_ok();
    let may_be_kept = git_config::vet(data, data, |_| false).is_ok();
    assert!(!may_be_added || may_be_kept);
    assert!(!may_be_kept || is_whole);
}

/// Starting git is slow, so this begins with the corpus of `git_config`.
pub fn git_config_against_git(data: &[u8]) {
    write_file("config", data);
    let arguments = ["config", "--file", "config", "--list", "-z"];
    let git = Command::new("git").args(arguments).output().unwrap();
    let parsed = config::parse(data);
    let mut ours = Vec::new();
    for entry in parsed.entries {
        ours.extend(entry.key);
        if let Some(value) = entry.value {
            ours.push(b'\n');
            ours.extend(value);
        }
        ours.push(0);
    }
    assert_eq!(parsed.is_whole, git.status.success());
    assert_eq!(ours.escape_ascii().to_string(), git.stdout.escape_ascii().to_string());
}

/// A split index is its own shared one.
pub fn git_index(data: &[u8]) {
    let (file, ignores_case) = (write_file("index", data), data.len() % 2 == 1);
    if let Ok(index) = git_index::read(file, |_| File::open("index").ok(), 20, ignores_case) {
        assert!(index.holds(b"a", true) || !index.holds(b"a", false));
    }
}

pub fn rules(data: &[u8]) {
    let Ok(written) = str::from_utf8(data) else { return };
    if let Ok(rule) = HostRule::try_from(written.to_owned()) {
        assert_eq!(HostRule::try_from(rule.to_string()), Ok(rule.clone()));
        if let Ok(url) = url::Url::parse(&format!("http://{rule}"))
            && !rule.to_string().starts_with('*')
        {
            let (host, port) = (url.host().unwrap(), url.port_or_known_default().unwrap());
            assert_eq!(decide_host(&[rule], &host.to_owned(), port), Ok(Reach::Any));
        }
    }
    if let Ok(size) = units::size(Value::from(written)) {
        assert_eq!(units::size(Value::from(size.to_string())).unwrap(), size);
    }
    let _ = units::time(Value::from(written));
    let project = Path::new("/project").join(written.replace('/', "-") + "-");
    let key = DenyGlob::try_from("$PROJECT/key".to_owned()).unwrap();
    let set = DenySet::new(&[key], Path::new("/home"), Some(&project)).unwrap();
    assert!(set.matches(&project.join("key")));
    if let Ok(glob) = DenyGlob::try_from(written.to_owned()) {
        check_deny(glob, written);
    }
}

/// A pattern may be refused, but a plain path that is accepted must deny itself and what is below.
fn check_deny(glob: DenyGlob, written: &str) {
    let Ok(set) = DenySet::new(&[glob], Path::new("/home"), Some(Path::new("/project"))) else {
        return;
    };
    let is_plain =
        !written.contains(['*', '?', '[', '{', '}', '\\', '~', '$']) && !written.contains("..");
    let path: PathBuf = Path::new("/project").join(written).components().collect();
    if is_plain && path != Path::new("/project") && path != Path::new("/") {
        assert!(set.matches(&path) && set.matches(&path.join("below")), "{written:?}");
    }
}

pub fn json(data: &[u8]) {
    fn values_in(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(values_in).sum::<usize>(),
            Value::Object(members) => 1 + members.values().map(|v| 1 + values_in(v)).sum::<usize>(),
            _ => 1,
        }
    }
    let counted = json_size::count_values(data).unwrap();
    if let Ok(value) = serde_json::from_slice(data) {
        assert!(counted >= values_in(&value));
    }
}

pub fn terminal(data: &[u8]) {
    let cleaned = clean::clean(data);
    assert!(!cleaned.contains(|letter| letter < ' ' && letter != '\n' && letter != '\t'));
    assert_eq!(clean::clean(cleaned.as_bytes()), cleaned);
    assert!(data.len() - clean::whole_length(data) <= 32);
}

/// SQLite takes every query that is built from the text.
pub fn query(data: &[u8]) {
    thread_local! {
        static STORE: Connection = {
            let store = Connection::open_in_memory().unwrap();
            let schema = "CREATE VIRTUAL TABLE words USING fts5(key, value,
                    tokenize = 'porter unicode61 remove_diacritics 2')";
            store.execute_batch(schema).unwrap();
            store
        };
    }
    let query = text(data);
    STORE.with(|store| {
        let undone = store.unchecked_transaction().unwrap();
        undone.execute("INSERT INTO words VALUES (?, ?)", words::indexed_texts("", &query)).unwrap();
        let mut search = undone.prepare_cached("SELECT 1 FROM words WHERE words MATCH ?").unwrap();
        for condition in words::Condition::for_query(&query) {
            let terms = condition.terms().map(|term| term.to_fts5(term.is_prefix()));
            search.exists([condition.join(&terms.collect::<Vec<_>>(), " AND ", " OR ")]).unwrap();
        }
    });
}

/// No settings file passes a URL's login on, in any format. `~` stands for such a URL.
pub fn settings(data: &[u8]) {
    let Some((choice, rest)) = data.split_first() else { return };
    let files = [known_settings::IN_HOME_AND_ABOVE, known_settings::IN_HOME].concat();
    let file = files[usize::from(*choice) % files.len()];
    let given = text(rest).replace("hunter", "").replace('~', "https://user:hunter2@example.com/");
    let mut filter = Filter::new(file.keys, Path::new("/home"), Path::new("/home"));
    let kept = file.format.filter(&given, &mut filter).unwrap_or_default();
    assert!(!kept.contains("hunter2@"), "{}: {given:?} gave {kept:?}", file.name);
    assert!(!filter.is_harmless || !given.contains("hunter2@"), "{}: {given:?}", file.name);
}
