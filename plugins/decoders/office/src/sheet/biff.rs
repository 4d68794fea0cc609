//! The records that an XLS workbook is made of, as [MS-XLS] lays them out.

use encoding_rs::Encoding;

const CONTINUE: u16 = 0x3C;

pub struct Records<'a>(pub &'a [u8]);

impl<'a> Records<'a> {
    fn one(&mut self) -> Option<(u16, &'a [u8])> {
        let (&[a, b, c, d], rest) = self.0.split_first_chunk()?;
        let (body, rest) = rest.split_at_checked(u16::from_le_bytes([c, d]).into())?;
        self.0 = rest;
        Some((u16::from_le_bytes([a, b]), body))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = (u16, Fields<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (kind, body) = self.one()?;
        let following = self.0;
        while self.0.starts_with(&CONTINUE.to_le_bytes()) {
            self.one()?;
        }
        let continued = Records(&following[..following.len() - self.0.len()]);
        Some((kind, Fields { rest: body, continued }))
    }
}

/// The body of a record, and of those that continue it. Reading past the end gives None.
pub struct Fields<'a> {
    pub rest: &'a [u8],
    continued: Records<'a>,
}

impl Fields<'_> {
    pub fn byte(&mut self) -> Option<u8> {
        while self.rest.is_empty() {
            self.rest = self.continued.one()?.1;
        }
        self.rest.split_off_first().copied()
    }

    pub fn bytes<const COUNT: usize>(&mut self) -> Option<[u8; COUNT]> {
        let mut bytes = [0; COUNT];
        for byte in &mut bytes {
            *byte = self.byte()?;
        }
        Some(bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.bytes().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    pub fn skip(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| self.byte().map(drop))
    }

    /// Text of so many characters. Before Excel 97 it was in a code page.
    pub fn text(&mut self, length: u16, code_page: Option<&'static Encoding>) -> Option<String> {
        if let Some(encoding) = code_page {
            let bytes: Vec<u8> = (0..length).map(|_| self.byte()).collect::<Option<_>>()?;
            return Some(encoding.decode_without_bom_handling(&bytes).0.into_owned());
        }
        let flags = self.byte()?;
        let runs = if flags & 8 == 0 { 0 } else { self.u16()? };
        let phonetic_bytes = if flags & 4 == 0 { 0 } else { self.u32()? };
        let (mut is_wide, mut units) = (flags & 1 != 0, Vec::new());
        for _ in 0..length {
            // Each record that a text goes on in says anew how wide its characters are.
            if self.rest.is_empty() {
                is_wide = self.byte()? & 1 != 0;
            }
            units.push(if is_wide { self.u16()? } else { self.byte()?.into() });
        }
        self.skip(4 * usize::from(runs))?;
        self.skip(phonetic_bytes as usize)?;
        Some(String::from_utf16_lossy(&units))
    }

    /// Text that starts with its length.
    pub fn counted_text(&mut self, code_page: Option<&'static Encoding>) -> Option<String> {
        let length = self.u16()?;
        self.text(length, code_page)
    }

    /// A number packed into four bytes.
    pub fn packed_number(&mut self) -> Option<f64> {
        let packed = self.u32()?;
        let is_integer = packed & 2 != 0;
        let number = if is_integer {
            f64::from(packed as i32 >> 2)
        } else {
            f64::from_bits(u64::from(packed & !3) << 32)
        };
        Some(if packed & 1 == 0 { number } else { number / 100.0 })
    }
}
