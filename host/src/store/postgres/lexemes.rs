//! Tokens as `tsvector` and `tsquery` literals, which pass by PostgreSQL's own parser and locale.
//!
//! The tokenizer splits a word at a vowel sign, as in Hindi or pointed Arabic, and SQLite then seeks
//! its pieces as a phrase. A `tsvector` keeps too few positions for that, so it holds each two
//! neighbouring tokens of those scripts as a lexeme too.

use crate::store::tokens::tokenize;
use crate::store::words::{Condition, Term, indexed_texts, unspelled};
use anyhow::Result;

/// A lexeme may have 2,046 bytes, and may be made of two tokens.
const MOST_TOKEN_BYTES: usize = 1000;
/// No token is this, since it has no letter.
const NO_TOKEN: &str = "'-'";

/// One `tsvector` for each key and value.
pub fn vectors<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Vec<String>> {
    let texts: Vec<_> = entries.flat_map(|(key, value)| indexed_texts(key, value)).collect();
    let vector = |key_and_value: &[Vec<String>]| {
        let mut all: Vec<_> = key_and_value.iter().flat_map(|tokens| lexemes(tokens)).collect();
        all.sort_unstable();
        all.dedup();
        all.join(" ")
    };
    Ok(tokenize(&texts)?.chunks(2).map(vector).collect())
}

/// The `tsquery` for a term.
pub struct TermQuery {
    pub whole: String,
    /// It finds longer words too, if the term does.
    pub usual: String,
}

pub fn term_queries(condition: &Condition) -> Result<Vec<TermQuery>> {
    let spelled: Vec<_> = condition.terms().map(Term::spelled).collect();
    let query = |(term, tokens): (&Term, Vec<String>)| {
        let mut parts = lexemes(&tokens);
        if parts.is_empty() {
            return TermQuery { whole: NO_TOKEN.to_owned(), usual: NO_TOKEN.to_owned() };
        }
        let whole = format!("({})", parts.join(" & "));
        if term.is_prefix() {
            let ends_in_pair = tokens.last_chunk().is_some_and(is_pair);
            let with_last_token = if ends_in_pair { 2 } else { 1 };
            parts.iter_mut().rev().take(with_last_token).for_each(|part| part.push_str(":*"));
        }
        TermQuery { whole, usual: format!("({})", parts.join(" & ")) }
    };
    Ok(condition.terms().zip(tokenize(&spelled)?).map(query).collect())
}

/// Each token, and after it the pair that it ends. They need no escapes: no token has punctuation.
fn lexemes(tokens: &[String]) -> Vec<String> {
    let mut lexemes = Vec::new();
    for (index, token) in tokens.iter().enumerate().filter(|(_, token)| !token.is_empty()) {
        // As numbers, the letters of a long text would not fit in a vector's megabyte.
        match unspelled(token) {
            Some(letters) => lexemes.push(format!("'{letters}'")),
            None => lexemes.push(format!("'{}'", shortened(token))),
        }
        if let Some([first, second]) = tokens[..=index].last_chunk().filter(|two| is_pair(two)) {
            lexemes.push(format!("'{} {}'", shortened(first), shortened(second)));
        }
    }
    lexemes
}

fn is_pair(tokens: &[String; 2]) -> bool {
    // Latin, Greek, Cyrillic and Armenian come before these, and the spelled letters between them.
    let may_have_signs = |letter| matches!(letter, '\u{590}'..='\u{D7FF}' | '\u{F900}'..);
    tokens.iter().all(|token| token.starts_with(may_have_signs))
}

fn shortened(token: &str) -> &str {
    &token[..token.floor_char_boundary(MOST_TOKEN_BYTES)]
}
