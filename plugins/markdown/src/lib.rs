//! Escapes only what Markdown would misread, since a model copies names and formulas as it sees them.

/// Escapes the words of one run of text, in order.
pub struct Escaper {
    is_in_link: bool,
    /// Ends the TeX that the page left for a script to typeset. It is kept exactly.
    tex_end: Option<&'static str>,
}

impl Escaper {
    pub fn new(is_in_link: bool) -> Self {
        Self { is_in_link, tex_end: None }
    }

    pub fn push_word(&mut self, to: &mut String, word: &str, starts_line: bool) {
        if starts_line && let Some(at) = block_marker(word) {
            to.extend([&word[..at], "\\", &word[at..=at]]);
            return self.push_word(to, &word[at + 1..], false);
        }
        let (mut copied, mut at) = (0, 0);
        while let Some(offset) = word.as_bytes()[at..].iter().position(is_special) {
            at += offset;
            if let Some(length) = self.pass_tex_delimiter(&word[at..]) {
                at += length;
                continue;
            }
            if self.tex_end.is_none() && self.is_markup(word, at) {
                to.extend([&word[copied..at], "\\"]);
                copied = at;
            }
            at += 1;
        }
        to.push_str(&word[copied..]);
    }

    /// Returns the length of the delimiter that `text` starts with.
    fn pass_tex_delimiter(&mut self, text: &str) -> Option<usize> {
        if let Some(end) = self.tex_end {
            if !text.starts_with(end) {
                return None;
            }
            self.tex_end = None;
            return Some(end.len());
        }
        let (length, end) = match text.as_bytes() {
            [b'\\', b'(', ..] => (2, "\\)"),
            [b'\\', b'[', ..] => (2, "\\]"),
            [b'$', b'$', ..] => (2, "$$"),
            [b'$', b'\\' | b'a'..=b'z' | b'A'..=b'Z', ..] => (1, "$"),
            // Environments nest, so this one lasts to the end of the text.
            _ if text.starts_with("\\begin{") => (1, "\\end{document}"),
            _ => return None,
        };
        self.tex_end = Some(end);
        Some(length)
    }

    fn is_markup(&self, word: &str, at: usize) -> bool {
        let (before, after) = (&word[..at], &word[at + 1..]);
        match word.as_bytes()[at] {
            b'`' | b'*' => true,
            b'_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(is_in_name)),
            b'~' => after.starts_with('~'),
            b'[' => self.is_in_link,
            b']' => self.is_in_link || after.starts_with('('),
            b'<' => {
                after.starts_with(|next: char| next.is_ascii_alphabetic() || "/!?".contains(next))
            }
            b'\\' => after.starts_with(|next: char| next.is_ascii_punctuation()),
            _ => false,
        }
    }
}

/// Whether a text is sure to need no escapes, unless it starts a line. Most do not.
pub fn is_plain(text: &str) -> bool {
    // Without an early end the loop is vectorised.
    !text.bytes().fold(false, |found, byte| found | is_special(&byte) | (byte == b'\n'))
}

fn is_special(byte: &u8) -> bool {
    matches!(byte, b'`' | b'*' | b'_' | b'~' | b'[' | b']' | b'<' | b'\\' | b'$')
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Where the character is that would make a line with this first word a heading, list or quote.
fn block_marker(word: &str) -> Option<usize> {
    let digits = word.bytes().take_while(u8::is_ascii_digit).count();
    match word.as_bytes()[digits..] {
        [b'.' | b')'] if digits > 0 => Some(digits),
        _ if digits > 0 => None,
        [b'>', ..] | [b'+' | b'*'] => Some(0),
        [first @ (b'#' | b'-' | b'='), ..] if word.bytes().all(|byte| byte == first) => Some(0),
        _ => None,
    }
}

/// Joins without first collecting the words, of which a large page can have millions.
pub fn join_words<'a>(words: impl Iterator<Item = &'a str>, separator: &str) -> String {
    let mut joined = String::new();
    for word in words {
        if !joined.is_empty() {
            joined.push_str(separator);
        }
        joined.push_str(word);
    }
    joined
}
