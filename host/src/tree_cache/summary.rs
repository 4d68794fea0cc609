//! What a file's contents tell a search in advance: for each block of lines, a Bloom filter of its
//! grams. A filter can only rule a block out. Every result comes from reading the file.

use super::budget::Charge;
use super::grams::{self, Gram};
use super::needle::Needle;
use memchr::memmem;
use std::ops::Range;

/// A gram that is absent then seems present in about one block in four, and a name has several.
const BITS_A_GRAM: usize = 3;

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
    is_seen: Box<[bool]>,
    seen: Box<[Gram]>,
    words: Vec<u64>,
    ends: Vec<End>,
}

impl Default for BlocksBuilder {
    fn default() -> Self {
        Self {
            is_seen: vec![false; grams::COUNT].into(),
            seen: vec![grams::NONE; grams::COUNT + 1].into(),
            words: Vec::new(),
            ends: Vec::new(),
        }
    }
}

impl BlocksBuilder {
    /// A block must end where a line does.
    pub fn add(&mut self, block: &[u8]) {
        let mut count = 0;
        for gram in grams::of(block) {
            // Each gram is written, and kept if it is new, since a branch here could not be predicted.
            let was_seen = std::mem::replace(&mut self.is_seen[gram as usize], true);
            self.seen[count] = gram;
            count += usize::from(!was_seen);
        }
        let mut filter = vec![0; count * BITS_A_GRAM / 64 + 1];
        for gram in &self.seen[..count] {
            self.is_seen[*gram as usize] = false;
            let (word, mask) = grams::bit(*gram, filter.len());
            filter[word] |= mask;
        }
        // The grams would not show what such a letter matches, so the block may match anything.
        if grams::ODD_CASES.iter().any(|(odd, _)| memmem::find(block, odd.as_bytes()).is_some()) {
            filter = vec![u64::MAX];
        }
        self.words.append(&mut filter);
        let start = self.ends.last().map_or(0, |end| end.byte);
        self.ends.push(End { byte: start + block.len() as u64, word: self.words.len() });
    }

    /// Gives the blocks that were added since the last time.
    pub fn finish(&mut self, is_foreign_text: bool) -> Blocks {
        if self.ends.is_empty() {
            self.add(b"");
        }
        let size = self.ends.pop().map_or(0, |last| last.byte);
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
        ) {
            let (pattern, text): (String, String) = pieces.into_iter().unzip();
            let regex = regex::RegexBuilder::new(&pattern).case_insensitive(ignores_case).build();
            let mut builder = BlocksBuilder::default();
            builder.add(b"first line\n");
            builder.add(text.as_bytes());
            let blocks = builder.finish(false);
            if let Some(needle) = Needle::of(&pattern, ignores_case)
                && regex.unwrap().is_match(&text)
            {
                prop_assert!(blocks.holding(&needle).any(|bytes| bytes.start == 11));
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
