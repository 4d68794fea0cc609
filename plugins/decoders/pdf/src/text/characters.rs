//! From the characters that fonts name to those that people type.

use hayro_interpret::font::Glyph;
use hayro_interpret::hayro_cmap::BfString;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::compose;

/// Ligatures and the like become their letters, and control characters nothing.
pub fn push_plain(text: &mut String, character: char) {
    match character {
        ' '..='~' => text.push(character),
        '\u{AD}' => text.push('-'),
        // Latin, Hebrew and Arabic presentation forms, and radicals that stand for ideographs.
        '\u{FB00}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}' | '\u{2E80}'..='\u{2FDF}' => {
            text.extend([character].into_iter().nfkc());
        }
        '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}' => {}
        _ if character.is_whitespace() => text.push(' '),
        _ if character.is_control() => {}
        _ => text.push(character),
    }
}

/// Old fonts that name no glyph mostly keep to ASCII, and TeX's have their ligatures just below it.
/// The codes of a TrueType font, which alone has `font_data`, could be anything.
pub fn guess_letters(glyph: &Glyph) -> Option<BfString> {
    let is_bitmap = matches!(glyph, Glyph::Type3(_));
    if matches!(glyph, Glyph::Outline(outline) if outline.font_data().is_some()) {
        return None;
    }
    match u8::try_from(glyph.char_code()).ok()? {
        code @ (0x0B..=0x0F | 0x1B..=0x1F) if is_bitmap => {
            let ligature = ["ff", "fi", "fl", "ffi", "ffl"][usize::from(code % 16 - 0x0B)];
            Some(BfString::String(ligature.to_owned()))
        }
        code @ b' '..=b'~' => Some(BfString::Char(code.into())),
        code @ 0xC0.. if is_bitmap => Some(BfString::Char(code.into())),
        _ => None,
    }
}

/// Joins the text's last character and `next`, if one is an accent for the other. True if `next` is.
pub fn put_accent(text: &mut String, next: &str) -> Option<bool> {
    let (last, next) = (text.chars().next_back()?, next.parse::<char>().ok()?);
    let accented = with_accent(last, next);
    let joined = accented.or_else(|| with_accent(next, last))?;
    text.pop();
    text.push(joined);
    Some(accented.is_some())
}

/// TeX draws an accent as a glyph of its own, over its letter.
fn with_accent(letter: char, accent: char) -> Option<char> {
    let mark = match accent {
        '`' => '\u{300}',
        '´' => '\u{301}',
        'ˆ' | '^' => '\u{302}',
        '˜' | '~' => '\u{303}',
        '¯' | 'ˉ' => '\u{304}',
        '˘' => '\u{306}',
        '˙' => '\u{307}',
        '¨' => '\u{308}',
        '˚' => '\u{30A}',
        '˝' => '\u{30B}',
        'ˇ' => '\u{30C}',
        '¸' => '\u{327}',
        '˛' => '\u{328}',
        '\u{300}'..='\u{36F}' => accent,
        _ => return None,
    };
    compose(if letter == 'ı' { 'i' } else { letter }, mark)
}

pub fn is_right_to_left(character: char) -> bool {
    matches!(character, '\u{590}'..='\u{8FF}')
}

/// Of a script that has no spaces between its words.
pub fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{E00}'..='\u{EFF}' | '\u{2E80}'..='\u{9FFF}' | '\u{FF00}'..='\u{FFEF}')
}

/// A string outside a page's contents, such as a comment.
pub fn text_string(bytes: &[u8]) -> String {
    /// PDFDocEncoding from 0x80 to 0xA0. The rest is as in Latin-1.
    const HIGH: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{FFFD}€";
    let utf16 = |bytes: &[u8], decode: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|unit| decode(*unit)).collect();
        String::from_utf16_lossy(&units)
    };
    let character = |byte: &u8| match byte {
        0x80..=0xA0 => HIGH.chars().nth(usize::from(byte - 0x80)).unwrap_or_default(),
        _ => char::from(*byte),
    };
    let decoded = match bytes {
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] => String::from_utf8_lossy(rest).into_owned(),
        _ => bytes.iter().map(character).collect(),
    };
    let mut plain = String::new();
    decoded.chars().for_each(|character| push_plain(&mut plain, character));
    plain
}
