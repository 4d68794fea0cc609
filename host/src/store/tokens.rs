//! Splitting text into tokens: in lower case, without accents, and with English endings taken off.
//!
//! The SQLite file's index does this itself. Everything else borrows its tokenizer through a table in
//! memory, so that a query finds the same words in either database.

use anyhow::Result;
use parking_lot::Mutex;
use rusqlite::Connection;
use std::collections::HashMap;
use std::sync::LazyLock;

const MOST_IDLE: usize = 4;
const MOST_KNOWN_WORDS: usize = 5000;
/// Only the words of texts this short are remembered.
const SHORT_TEXT_BYTES: usize = 500;

/// The tokenizer is that of the table `words` in the SQLite file.
const TABLES: &str = "
    CREATE VIRTUAL TABLE texts USING fts5(
        text, content = '', columnsize = 0, tokenize = 'porter unicode61 remove_diacritics 2'
    );
    CREATE VIRTUAL TABLE tokens USING fts5vocab(texts, instance);
";

static IDLE: Mutex<Vec<Connection>> = Mutex::new(Vec::new());
/// The tokens of ASCII words. For a short text, the table costs as much as the rest of a call.
static KNOWN: LazyLock<Mutex<HashMap<String, String>>> = LazyLock::new(Mutex::default);

/// The tokens of each text, in order.
pub fn tokenize(texts: &[String]) -> Result<Vec<Vec<String>>> {
    if let Some(tokens) = texts.iter().map(|text| recall(text)).collect() {
        return Ok(tokens);
    }
    let idle = IDLE.lock().pop();
    let mut connection = idle.map_or_else(open, Ok)?;
    let tokens = tokenize_in(&mut connection, texts)?;
    texts.iter().zip(&tokens).for_each(|(text, tokens)| remember(text, tokens));
    let mut idle = IDLE.lock();
    if idle.len() < MOST_IDLE {
        idle.push(connection);
    }
    Ok(tokens)
}

/// In ASCII, each run of letters and digits is one token.
fn words_if_short_ascii(text: &str) -> Option<impl Iterator<Item = &str>> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    (text.len() <= SHORT_TEXT_BYTES && text.is_ascii())
        .then(|| words.filter(|word| !word.is_empty()))
}

/// No English ending has a digit, so numbers and ids need not be remembered.
fn has_no_ending(word: &str) -> bool {
    word.ends_with(|letter: char| letter.is_ascii_digit())
}

fn recall(text: &str) -> Option<Vec<String>> {
    let known = KNOWN.lock();
    let token = |word: &str| {
        if has_no_ending(word) { Some(word.to_ascii_lowercase()) } else { known.get(word).cloned() }
    };
    words_if_short_ascii(text)?.map(token).collect()
}

fn remember(text: &str, tokens: &[String]) {
    let Some(words) = words_if_short_ascii(text) else { return };
    let mut known = KNOWN.lock();
    if known.len() > MOST_KNOWN_WORDS {
        known.clear();
    }
    for (word, token) in words.zip(tokens).filter(|(word, _)| !has_no_ending(word)) {
        known.insert(word.to_owned(), token.clone());
    }
}

fn open() -> Result<Connection> {
    let connection = Connection::open_in_memory()?;
    connection.execute_batch(TABLES)?;
    Ok(connection)
}

fn tokenize_in(connection: &mut Connection, texts: &[String]) -> Result<Vec<Vec<String>>> {
    // It is rolled back, which leaves the table empty.
    let transaction = connection.transaction()?;
    let mut insert = transaction.prepare_cached("INSERT INTO texts (rowid, text) VALUES (?, ?)")?;
    for (number, text) in (0_i64..).zip(texts) {
        insert.execute((number, text))?;
    }
    let mut tokens = vec![Vec::new(); texts.len()];
    let mut select = transaction.prepare_cached("SELECT doc, offset, term FROM tokens")?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let (number, position): (u32, u32) = (row.get(0)?, row.get(1)?);
        let (of_text, position) = (&mut tokens[number as usize], position as usize);
        if of_text.len() <= position {
            of_text.resize(position + 1, String::new());
        }
        // A very long token is cut, perhaps in the middle of a letter.
        let bytes = row.get_ref(2)?.as_bytes_or_null()?.unwrap_or_default();
        of_text[position] = String::from_utf8_lossy(bytes).into_owned();
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_remembered_text_has_the_tokens_that_the_table_gives(
            text in "([\\x00-\\x7F]|[a-zA-Z]{1,5}(ing|ies|ed|ational|s)?[0-9]?){0,12}",
        ) {
            let texts = [text];
            tokenize(&texts).unwrap();
            let expected = tokenize_in(&mut open().unwrap(), &texts).unwrap().pop();
            prop_assert_eq!(recall(&texts[0]), expected);
        }
    }
}
