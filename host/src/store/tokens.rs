//! Splitting text into tokens: in lower case, without accents, and with English endings taken off.
//!
//! The SQLite file's index does this itself. Everything else borrows its tokenizer through a table in
//! memory, so that a query finds the same words in either database.

use anyhow::Result;
use parking_lot::Mutex;
use rusqlite::Connection;

const MOST_IDLE: usize = 4;

/// The tokenizer is that of the table `words` in the SQLite file.
const TABLES: &str = "
    CREATE VIRTUAL TABLE texts USING fts5(
        text, content = '', columnsize = 0, tokenize = 'porter unicode61 remove_diacritics 2'
    );
    CREATE VIRTUAL TABLE tokens USING fts5vocab(texts, instance);
";

static IDLE: Mutex<Vec<Connection>> = Mutex::new(Vec::new());

/// The tokens of each text, in order.
pub fn tokenize(texts: &[String]) -> Result<Vec<Vec<String>>> {
    let idle = IDLE.lock().pop();
    let mut connection = idle.map_or_else(open, Ok)?;
    let tokens = tokenize_in(&mut connection, texts)?;
    let mut idle = IDLE.lock();
    if idle.len() < MOST_IDLE {
        idle.push(connection);
    }
    Ok(tokens)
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
