//! Suggesting the name that was probably meant. A wrong guess misleads, so doubt means silence.

const MOST_NAME_BYTES: usize = 100;
/// Shorter names that differ in two letters are mostly different words.
const LONG_NAME_LETTERS: usize = 8;

/// " Did you mean x?", or nothing.
pub fn suggestion<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let given = words(&given[..given.floor_char_boundary(MOST_NAME_BYTES)]);
    let candidates: Vec<_> = candidates.into_iter().map(|name| (name, words(name))).collect();
    let meant = misspelt(&given, &candidates).or_else(|| reworded(&given, &candidates));
    meant.map(|name| format!(" Did you mean {name}?")).unwrap_or_default()
}

/// The nearest name that is a slip of the fingers away, whatever its case and separators.
fn misspelt<'a>(given: &[String], candidates: &[(&'a str, Vec<String>)]) -> Option<&'a str> {
    let given = given.concat();
    let slips = candidates.iter().filter_map(|(name, words)| {
        let letters = words.concat();
        let starts_alike = letters.chars().next() == given.chars().next();
        let most_edits = if starts_alike && letters.len() >= LONG_NAME_LETTERS { 2 } else { 1 };
        let edits = strsim::osa_distance(&given, &letters);
        (edits <= most_edits).then_some((edits, *name))
    });
    slips.min_by_key(|(edits, _)| *edits).map(|(_, name)| name)
}

/// The only name that has the same words but for some added or left out, as `path` for `file_path`.
fn reworded<'a>(given: &[String], candidates: &[(&'a str, Vec<String>)]) -> Option<&'a str> {
    let has_all = |whole: &[String], part: &[String]| {
        !part.is_empty() && part.iter().all(|word| whole.contains(word))
    };
    let mut matches =
        candidates.iter().filter(|(_, words)| has_all(given, words) || has_all(words, given));
    match (matches.next(), matches.next()) {
        (Some((name, _)), None) => Some(name),
        _ => None,
    }
}

/// The words of a name in any of the usual cases, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if letter.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::suggestion;

    #[test]
    fn only_a_slip_or_another_wording_gets_a_suggestion() {
        let known = "path staged append oldString newString moveFile readFile createDirectory";
        let suggest = |given| suggestion(given, known.split(' '));
        for (given, meant) in [
            ("paht", "path"),
            ("PATH", "path"),
            ("file_path", "path"),
            ("old_string", "oldString"),
            ("old", "oldString"),
            ("read_text_file", "readFile"),
            ("creatDirectroy", "createDirectory"),
        ] {
            assert_eq!(suggest(given), format!(" Did you mean {meant}?"));
        }
        for given in ["amend", "pattern", "string", "removeFile", "deleteDirectory", "", "_"] {
            assert_eq!(suggest(given), "", "{given}");
        }
    }
}
