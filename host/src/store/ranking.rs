//! Putting the entries that a search has found in order, by BM25.
//!
//! The databases only say which entries match. The order is made here from those entries alone, so it
//! is the same in both, does not depend on others' keys, and costs no more in a large store.

use super::backend::{Id, Row};
use super::tokens::tokenize;
use super::words::{Condition, Term, is_in_word, unescaped};
use anyhow::Result;
use memchr::memmem::Finder;
use unicode_normalization::UnicodeNormalization;

/// A word in the key counts as this many in the value.
const KEY_WEIGHT: f64 = 2.0;
/// BM25's usual `k1` and `b`.
const SATURATION: f64 = 1.2;
const LENGTH_EFFECT: f64 = 0.75;

pub struct Ranking {
    patterns: Vec<Pattern>,
    candidates: Vec<Candidate>,
}

struct Candidate {
    id: Id,
    length: f64,
    /// How often it has each pattern.
    frequencies: Vec<f64>,
}

impl Ranking {
    pub fn new(condition: &Condition) -> Result<Self> {
        let spelled: Vec<_> = condition.terms().map(Term::spelled).collect();
        let terms = condition.terms().zip(tokenize(&spelled)?);
        let patterns = terms.map(|(term, tokens)| Pattern::new(term, &tokens)).collect();
        Ok(Self { patterns, candidates: Vec::new() })
    }

    pub fn add(&mut self, row: Row) {
        let (key, value) = (folded(row.key), folded(&unescaped(row.value)));
        let frequency = |pattern: &Pattern| {
            KEY_WEIGHT * pattern.count_in(&key) as f64 + pattern.count_in(&value) as f64
        };
        self.candidates.push(Candidate {
            id: row.id,
            length: (key.len() + value.len() + 1) as f64,
            frequencies: self.patterns.iter().map(frequency).collect(),
        });
    }

    /// Of two that are as good, the older comes first.
    pub fn best_first(self) -> Vec<Id> {
        let count = self.candidates.len() as f64;
        let usual_length = self.candidates.iter().map(|one| one.length).sum::<f64>() / count;
        let rarity = |index: usize| {
            let holders = self.candidates.iter().filter(|one| one.frequencies[index] > 0.0);
            (1.0 + count / holders.count().max(1) as f64).ln()
        };
        let rarities: Vec<_> = (0..self.patterns.len()).map(rarity).collect();
        let score = |one: &Candidate| -> f64 {
            let relative_length = one.length / usual_length;
            let damping = SATURATION * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * relative_length);
            let terms = one.frequencies.iter().zip(&rarities);
            terms.map(|(frequency, rarity)| rarity * frequency / (frequency + damping)).sum()
        };
        let mut scored: Vec<_> = self.candidates.iter().map(|one| (score(one), one.id)).collect();
        scored.sort_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1)));
        scored.into_iter().map(|(_, id)| id).collect()
    }
}

/// Finds a term in plain text, which is many times as fast as tokenizing that text.
struct Pattern {
    finder: Finder<'static>,
    starts_word: bool,
    ends_word: bool,
}

impl Pattern {
    fn new(term: &Term, tokens: &[String]) -> Self {
        let mut text = folded(&term.0);
        if let [stem] = tokens
            && term.is_prefix()
        {
            // A stem may end in letters that its words lack, as `deploi` does.
            let shared = text.chars().zip(stem.chars()).take_while(|(one, other)| one == other);
            let start: String = shared.map(|(letter, _)| letter).collect();
            if start.len() > 1 {
                text = start;
            }
        }
        Self {
            finder: Finder::new(&text).into_owned(),
            starts_word: !term.is_unspaced(),
            ends_word: !term.is_unspaced() && !term.is_prefix(),
        }
    }

    fn count_in(&self, text: &str) -> usize {
        let length = self.finder.needle().len();
        if length == 0 {
            return 0;
        }
        let is_hit = |start: &usize| {
            let is_joined_before = text[..*start].ends_with(is_in_word);
            let is_joined_after = text[start + length..].starts_with(is_in_word);
            !(self.starts_word && is_joined_before || self.ends_word && is_joined_after)
        };
        self.finder.find_iter(text.as_bytes()).filter(is_hit).count()
    }
}

/// In lower case, and without accents.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let is_accent = |letter: &char| ('\u{300}'..='\u{36F}').contains(letter);
    text.to_lowercase().nfd().filter(|letter| !is_accent(letter)).collect()
}
