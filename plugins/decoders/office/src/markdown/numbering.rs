//! The numbers of list items and headings. Files do not store them, yet the text refers to them.

use super::text::{on_one_line, spend};

pub const LEVELS: usize = 10;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Numerals {
    #[default]
    Bullet,
    None,
    Decimal,
    LowerLetter,
    UpperLetter,
    LowerRoman,
    UpperRoman,
}

#[derive(Clone, Default)]
pub struct ListLevel {
    pub numerals: Numerals,
    /// Such as `%1.%2)`, where `%1` is the number of the first level.
    pub pattern: String,
    pub start: u32,
    /// The numbers of the outer levels are in figures here, whatever they are there.
    pub is_all_decimal: bool,
}

/// Where each level of one list has got to.
#[derive(Clone, Default)]
pub struct Counter([Option<u32>; LEVELS]);

impl Counter {
    /// Counts an item, which has `number` if that is given. The label of a bullet is empty.
    pub fn next(&mut self, levels: &[ListLevel], level: usize, number: Option<u32>) -> String {
        let level = level.min(LEVELS - 1);
        let Some(own) = levels.get(level) else { return String::new() };
        let following = self.0[level].map_or(own.start, |last| last.saturating_add(1));
        self.0[level] = Some(number.unwrap_or(following));
        self.restart_below(level);
        if own.numerals == Numerals::Bullet {
            return String::new();
        }
        spend(own.pattern.len());
        let mut label = own.pattern.clone();
        for (index, outer) in levels[..=level].iter().enumerate().rev() {
            let numerals = if own.is_all_decimal { Numerals::Decimal } else { outer.numerals };
            let number = *self.0[index].get_or_insert(outer.start);
            label = label.replace(&format!("%{}", index + 1), &numerals.write(number));
        }
        on_one_line(&label)
    }

    pub fn restart_below(&mut self, level: usize) {
        self.0[(level + 1).min(LEVELS)..].fill(None);
    }
}

impl Numerals {
    fn write(self, number: u32) -> String {
        match self {
            Self::Bullet | Self::None => String::new(),
            Self::LowerLetter if (1..800).contains(&number) => {
                let letter = char::from(b'a' + ((number - 1) % 26) as u8);
                letter.to_string().repeat((number as usize - 1) / 26 + 1)
            }
            Self::LowerRoman if (1..4000).contains(&number) => roman(number),
            Self::UpperLetter => Self::LowerLetter.write(number).to_uppercase(),
            Self::UpperRoman => Self::LowerRoman.write(number).to_uppercase(),
            _ => number.to_string(),
        }
    }
}

fn roman(mut number: u32) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut written = String::new();
    for (value, letters) in values.into_iter().zip("m cm d cd c xc l xl x ix v iv i".split(' ')) {
        written += &letters.repeat((number / value) as usize);
        number %= value;
    }
    written
}
