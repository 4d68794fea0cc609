//! Grams are runs of four bytes within a word, hashed without regard to ASCII case. Shorter ones are
//! nearly all present in any large file, and those with punctuation would double the memory.

pub const LENGTH: usize = 4;
const HASH_BITS: u32 = 18;
pub const COUNT: usize = 1 << HASH_BITS;
/// Stands for four bytes that are not all in one word. Every text counts as holding it.
pub const NONE: Gram = 0;

pub type Gram = u32;

/// The only letters outside ASCII that equal one inside it when case is ignored.
pub const ODD_CASES: [(&str, u8); 2] = [("\u{17F}", b's'), ("\u{212A}", b'k')];

/// Each byte of a word in lower case, and zero for any other.
const FOLDED: [u8; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < table.len() {
        let byte = index as u8;
        if byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii() {
            table[index] = byte.to_ascii_lowercase();
        }
        index += 1;
    }
    table
};

/// One for each byte. A loop that does not branch at each word's end is twice as fast.
pub fn of(text: &[u8]) -> impl Iterator<Item = Gram> {
    let (mut window, mut word_length) = (0u32, 0usize);
    text.iter().map(move |byte| {
        let folded = FOLDED[usize::from(*byte)];
        window = window << 8 | u32::from(folded);
        word_length = std::hint::select_unpredictable(folded == 0, 0, word_length + 1);
        std::hint::select_unpredictable(word_length >= LENGTH, hash(window), NONE)
    })
}

/// Multiplies by 2^32 over the golden ratio, and keeps the top bits.
fn hash(window: u32) -> Gram {
    window.wrapping_mul(0x9E37_79B1) >> (u32::BITS - HASH_BITS)
}

/// The word and the mask of a gram's bit, in a filter of any size.
pub fn bit(gram: Gram, words: usize) -> (usize, u64) {
    let bit = (gram as usize * words * 64) >> HASH_BITS;
    (bit / 64, 1 << (bit % 64))
}
