//! The word index: what goes into it, and what a query asks of it.
//!
//! Some scripts put no spaces between words. Their text is indexed by each letter and each pair of
//! neighbouring letters, so that words are found in any order without a dictionary.

use regex::{Captures, Regex};
use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

/// Indexing takes up to 40 times a text's size, so a search reads the rest of a longer value itself.
/// Both databases' indexes of long entries have the same number.
pub const INDEXED_BYTES: usize = 262_144;
const MOST_TERMS: usize = 32;
const MOST_QUERY_BYTES: usize = 4096;
/// A private-use character, which the tokenizer takes for a letter.
const SPELLED_LETTER: char = '\u{E000}';

/// What the index is given of an entry: its key, and the start of its value.
pub fn indexed_texts(key: &str, value: &str) -> [String; 2] {
    let start = unescaped(&value[..value.floor_char_boundary(INDEXED_BYTES)]);
    [spelled(key), spelled(&start)]
}

/// In JSON text, an escape such as `\n` would run into the word after it. Parsing the value instead
/// would take many times its size.
pub fn unescaped(value: &str) -> Cow<'_, str> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+"#).expect("the pattern is valid")
    });
    if !value.trim_start().starts_with(['"', '[', '{']) || !value.contains('\\') {
        return value.into();
    }
    ESCAPES.replace_all(value, |escapes: &Captures| {
        serde_json::from_str(&format!("\"{}\"", &escapes[0])).unwrap_or_else(|_| " ".to_owned())
    })
}

fn is_ideograph(letter: char) -> bool {
    matches!(letter,
        '\u{3005}'..='\u{3007}' | '\u{3400}'..='\u{4DBF}' | '\u{4E00}'..='\u{9FFF}'
        | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{3FFFF}')
}

fn is_unspaced(letter: char) -> bool {
    is_ideograph(letter)
        || matches!(letter,
            '\u{0E00}'..='\u{109F}' // Thai, Lao, Tibetan and Myanmar
            | '\u{1780}'..='\u{17FF}' // Khmer
            | '\u{1950}'..='\u{1AAF}' // Tai Le, New Tai Lue, Buginese and Tai Tham
            | '\u{1B00}'..='\u{1B7F}' // Balinese
            | '\u{3041}'..='\u{30FA}' | '\u{30FC}'..='\u{312F}' // Kana and Bopomofo
            | '\u{31F0}'..='\u{31FF}' | '\u{FF66}'..='\u{FF9F}' // Small and half-width kana
            | '\u{A000}'..='\u{A48F}' // Yi
            | '\u{A980}'..='\u{A9FF}' | '\u{AA60}'..='\u{AADF}' // Javanese, more Myanmar, Tai Viet
            | '\u{AC00}'..='\u{D7A3}' // Hangul, whose compounds and particles are not spaced
        )
}

/// Whether it belongs to a word of a script that has spaces.
pub fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() && !is_unspaced(letter)
}

/// Spells letters as numbers, since SQLite's tokenizer would split them at each combining mark.
fn push_token(text: &mut String, letters: impl IntoIterator<Item = char>) {
    text.push(' ');
    for letter in letters {
        let _ = write!(text, "{SPELLED_LETTER}{}", u32::from(letter));
    }
    text.push(' ');
}

/// The letters that a token spells, if `push_token` made it.
pub fn unspelled(token: &str) -> Option<String> {
    let numbers = token.strip_prefix(SPELLED_LETTER)?.split(SPELLED_LETTER);
    let letter = |number: &str| char::from_u32(number.parse().ok()?);
    numbers.map(|number| letter(number).filter(|letter| is_unspaced(*letter))).collect()
}

fn spelled(text: &str) -> String {
    if text.is_ascii() {
        return text.into();
    }
    let mut indexed = String::new();
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        if !is_unspaced(letter) {
            indexed.push(letter);
            continue;
        }
        push_token(&mut indexed, [letter]);
        if let Some(&next) = letters.peek().filter(|next| is_unspaced(**next)) {
            push_token(&mut indexed, [letter, next]);
        }
    }
    indexed
}

/// A word of a query, or one or two letters of a script without spaces.
#[derive(Clone)]
pub struct Term(pub String);

impl Term {
    pub fn is_unspaced(&self) -> bool {
        self.0.starts_with(is_unspaced)
    }

    /// Whether it also finds the longer words that start with it.
    pub fn is_prefix(&self) -> bool {
        !self.is_unspaced() && self.0.len() >= 3
    }

    /// As the tokenizer must be given it.
    pub fn spelled(&self) -> String {
        if !self.is_unspaced() {
            return self.0.clone();
        }
        let mut token = String::new();
        push_token(&mut token, self.0.chars());
        token
    }

    /// Quoted, a word is never FTS5 syntax.
    pub fn to_fts5(&self, as_prefix: bool) -> String {
        format!("\"{}\"{}", self.spelled(), if as_prefix { "*" } else { "" })
    }
}

/// An entry matches if it has all of the terms in `all`, and one of those in `any` if there are some.
pub struct Condition {
    pub all: Vec<Term>,
    pub any: Vec<Term>,
}

impl Condition {
    /// What to try for a query, the strictest first.
    pub fn for_query(query: &str) -> Vec<Self> {
        let query = &query[..query.floor_char_boundary(MOST_QUERY_BYTES)];
        let spaced = query.split(|letter| !is_in_word(letter));
        let spaced = spaced.filter(|word| !word.is_empty());
        let mut words: Vec<_> = spaced.map(|word| Term(word.to_owned())).collect();
        let (mut letters, mut pairs) = (Vec::new(), Vec::new());
        for run in query.split(|letter| !is_unspaced(letter)) {
            let run: Vec<_> = run.chars().collect();
            if let [letter] = run[..] {
                words.push(Term(letter.to_string()));
            } else {
                letters.extend(run.iter().map(|letter| Term(letter.to_string())));
                pairs.extend(run.windows(2).map(|pair| Term(String::from_iter(pair))));
            }
        }
        for terms in [&mut words, &mut letters, &mut pairs] {
            terms.truncate(MOST_TERMS);
        }

        let mut conditions = Vec::new();
        let (all, any) = ([&words[..], &letters].concat(), [&words[..], &pairs].concat());
        if !all.is_empty() {
            conditions.push(Self { all: all.clone(), any: pairs });
        }
        // An ideograph can be a word by itself, so no pair need be left in another order.
        if letters.iter().any(|letter| letter.0.contains(is_ideograph)) {
            conditions.push(Self { all, any: Vec::new() });
        }
        if any.len() > 1 {
            conditions.push(Self { all: Vec::new(), any });
        }
        conditions
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.all.iter().chain(&self.any)
    }

    /// Joins what stands for each of `terms` with a query language's operators.
    pub fn join(&self, terms: &[String], and: &str, or: &str) -> String {
        let (all, any) = terms.split_at(self.all.len());
        let mut parts = all.to_vec();
        if !any.is_empty() {
            parts.push(format!("({})", any.join(or)));
        }
        parts.join(and)
    }

    /// For text that is not in the index. `texts` are in lower case.
    pub fn matches(&self, texts: &[String]) -> bool {
        let has = |term: &Term| texts.iter().any(|text| text.contains(&term.0.to_lowercase()));
        self.all.iter().all(has) && (self.any.is_empty() || self.any.iter().any(has))
    }
}
