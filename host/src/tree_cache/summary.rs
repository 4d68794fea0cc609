//! What a file's contents tell a search in advance: for each block of lines, a Bloom filter of its
//! grams. A filter can only rule a block out. Every result comes from reading the file.

use super::budget::Charge;
use super::grams::{self, Gram};
use super::needle::Needle;
use memchr::memmem;
use std::ops::Range;

/// A gram that is absent then seems present in about one block in four, and a name has several.
const BITS_A_GRAM: usize = 3;
/// A large file holds nearly every common gram, but one part of it does not.
const BLOCK_BYTES: u64 = 64 << 10;

pub enum Summary {
    /// It must be read for every search, since its bytes are not its text.
    Opaque,
    /// A large binary file, which is searched only when it is named.
    Unsearched,
    Filtered(Blocks),
}

pub struct Blocks {
    /// A pattern outside ASCII could miss what it is meant to find.
    pub is_foreign_text: bool,
    /// All the filters, one after another.
    words: Box<[u64]>,
    /// Where each block but the last ends. Most files have only one.
    ends: Box<[End]>,
    size: u64,
    _charge: Charge,
}

#[derive(Clone, Copy, Default)]
struct End {
    byte: u64,
    word: usize,
}

impl Blocks {
    /// The parts of the file in which a match within one line could lie.
    pub fn holding(&self, needle: &Needle) -> impl Iterator<Item = Range<u64>> {
        let may_match = |filter: &[u64]| needle.is_in(&|gram| holds(filter, gram));
        self.iter().filter(move |(_, filter)| may_match(filter)).map(|(bytes, _)| bytes)
    }

    /// For a match that may span lines, and so blocks.
    pub fn hold_together(&self, needle: &Needle) -> bool {
        needle.is_in(&|gram| self.iter().any(|(_, filter)| holds(filter, gram)))
    }

    fn iter(&self) -> impl Iterator<Item = (Range<u64>, &[u64])> {
        let last = End { byte: self.size, word: self.words.len() };
        let mut start = End::default();
        self.ends.iter().copied().chain([last]).map(move |end| {
            let start = std::mem::replace(&mut start, end);
            (start.byte..end.byte, &self.words[start.word..end.word])
        })
    }
}

fn holds(filter: &[u64], gram: Gram) -> bool {
    let (word, mask) = grams::bit(gram, filter.len());
    filter[word] & mask != 0
}

/// Makes the filters of one file after another.
pub struct BlocksBuilder {
    /// The grams of the present block, as a table and as a list.
    is_seen: Box<[bool]>,
    seen: Box<[Gram]>,
    seen_count: usize,
    has_odd_case: bool,
    /// The end of the last piece, with which a gram may start.
    tail: Vec<u8>,
    size: u64,
    words: Vec<u64>,
    ends: Vec<End>,
}

impl Default for BlocksBuilder {
    fn default() -> Self {
        Self {
            is_seen: vec![false; grams::COUNT].into(),
            seen: vec![grams::NONE; grams::COUNT + 1].into(),
            seen_count: 0,
            has_odd_case: false,
            tail: Vec::new(),
            size: 0,
            words: Vec::new(),
            ends: Vec::new(),
        }
    }
}

impl BlocksBuilder {
    /// Takes a file's next bytes. A block ends with the first line that makes it large enough.
    pub fn add(&mut self, mut piece: &[u8]) {
        loop {
            let lacking = BLOCK_BYTES.saturating_sub(self.block_size()) as usize;
            let line_end = piece.get(lacking..).and_then(|rest| memchr::memchr(b'\n', rest));
            let Some(line_end) = line_end else { return self.add_to_block(piece) };
            let (last, rest) = piece.split_at(lacking + line_end + 1);
            self.add_to_block(last);
            self.end_block();
            piece = rest;
        }
    }

    /// All of it but the last line is less than `BLOCK_BYTES`.
    pub fn block_size(&self) -> u64 {
        self.size - self.ends.last().map_or(0, |end| end.byte)
    }

    fn add_to_block(&mut self, piece: &[u8]) {
        let overlap = grams::LENGTH - 1;
        let seam = [&self.tail, &piece[..piece.len().min(overlap)]].concat();
        self.note_grams(&seam);
        self.note_grams(piece);
        let last = if piece.len() < overlap { &seam } else { piece };
        self.tail = last[last.len().saturating_sub(overlap)..].to_vec();
        self.size += piece.len() as u64;
    }

    fn note_grams(&mut self, text: &[u8]) {
        let mut count = self.seen_count;
        for gram in grams::of(text) {
            // Each gram is written, and kept if it is new, since a branch here could not be predicted.
            let was_seen = std::mem::replace(&mut self.is_seen[gram as usize], true);
            self.seen[count] = gram;
            count += usize::from(!was_seen);
        }
        self.seen_count = count;
        let is_in_text = |(odd, _): &(&str, u8)| memmem::find(text, odd.as_bytes()).is_some();
        self.has_odd_case |= grams::ODD_CASES.iter().any(is_in_text);
    }

    fn end_block(&mut self) {
        let seen = &self.seen[..std::mem::take(&mut self.seen_count)];
        let mut filter = vec![0; seen.len() * BITS_A_GRAM / 64 + 1];
        for gram in seen {
            self.is_seen[*gram as usize] = false;
            let (word, mask) = grams::bit(*gram, filter.len());
            filter[word] |= mask;
        }
        // The grams would not show what such a letter matches, so the block may match anything.
        if std::mem::take(&mut self.has_odd_case) {
            filter = vec![u64::MAX];
        }
        self.words.append(&mut filter);
        self.ends.push(End { byte: self.size, word: self.words.len() });
    }

    /// Gives the blocks of all that was added since the last time.
    pub fn finish(&mut self, is_foreign_text: bool) -> Blocks {
        self.end_block();
        self.ends.pop();
        self.tail.clear();
        let size = std::mem::take(&mut self.size);
        let (words, ends): (Box<[_]>, Box<[_]>) =
            (self.words.drain(..).collect(), self.ends.drain(..).collect());
        let _charge = Charge::of(size_of::<Blocks>() + size_of_val(&*words) + size_of_val(&*ends));
        Blocks { is_foreign_text, words, ends, size, _charge }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::select;

    /// Each piece of a pattern, with a text that it can match.
    const PIECES: &[(&str, &str)] = &[
        ("ask", "ask"),
        ("ask", "AS\u{212A}"),
        ("Sum_1", "\u{17F}um_1"),
        ("Sum_1", "Sum_1"),
        ("été", "été"),
        ("été", "ÉTÉ"),
        ("(?i:Word)", "wORD"),
        ("(left|right)", "right"),
        ("(left|)", ""),
        ("(?:again)+", "againagain"),
        ("(?:maybe)?", ""),
        ("(?:twice){0,2}", "twice"),
        ("[xX]", "X"),
        ("[xy]", "y"),
        ("(?-u:[zZ])", "z"),
        (r"\w", "q"),
        (r"\s*", " "),
        (r"\b", ""),
        (".", "-"),
        ("|", ""),
    ];

    proptest! {
        #![proptest_config(crate::seeded(1500))]

        #[test]
        fn a_block_that_matches_is_never_ruled_out(
            pieces in prop::collection::vec(select(PIECES), 1..5),
            ignores_case: bool,
            piece_bytes in 1usize..8,
        ) {
            let (pattern, text): (String, String) = pieces.into_iter().unzip();
            let regex = regex::RegexBuilder::new(&pattern).case_insensitive(ignores_case).build();
            let mut builder = BlocksBuilder::default();
            text.as_bytes().chunks(piece_bytes).for_each(|piece| builder.add(piece));
            let blocks = builder.finish(false);
            if let Some(needle) = Needle::of(&pattern, ignores_case)
                && regex.unwrap().is_match(&text)
            {
                prop_assert!(blocks.holding(&needle).next().is_some());
                prop_assert!(blocks.hold_together(&needle));
            }
        }
    }

    #[test]
    fn a_name_rules_out_text_without_it_and_a_pattern_without_one_rules_out_nothing() {
        let mut builder = BlocksBuilder::default();
        builder.add(b"fn parse_header(input: &str)\n");
        let blocks = builder.finish(false);
        for pattern in ["render_footer", r"fn\s+render_\w+", "(?i)RENDERED|footnotes"] {
            assert_eq!(blocks.holding(&Needle::of(pattern, false).unwrap()).count(), 0);
        }
        for pattern in ["fn", r"\w{12}", "render_footer|x", "(render_footer)?"] {
            assert!(Needle::of(pattern, false).is_none(), "{pattern}");
        }
    }
}
