//! The manual's examples, and its links.

use crate::harness::*;
use regex::Regex;
use std::path::{Path, PathBuf};

fn pages() -> Vec<(PathBuf, String)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = top.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.chain(["README.md", "CHANGELOG.md"].map(|name| top.join(name)));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn every_toml_example_is_a_valid_config() {
    let (world, block) = (World::new(), Regex::new(r"(?s)```toml\n(.*?)```").unwrap());
    let mut count = 0;
    for (_, text) in pages() {
        for example in block.captures_iter(&text) {
            // This reads the whole config, and starts none of the servers that it names.
            world.config(&example[1]).run(&["server", "list"]);
            count += 1;
        }
    }
    assert!(count > 5, "only {count} examples were found");
    has(world.config("[auth]\nisuer = 1").fail(&["server", "list"]), "isuer");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{} has {}", page.display(), &found[0]);
            let Some(wanted) = found.get(2) else { continue };
            let target = fs::read_to_string(target).unwrap();
            let mut headings = target.lines().filter(|line| line.starts_with('#'));
            let is_there = headings.any(|heading| anchor(heading) == wanted.as_str());
            assert!(is_there, "{} has {}", page.display(), &found[0]);
        }
    }
}
