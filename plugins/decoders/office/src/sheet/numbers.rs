//! A number as its format means it: a date, a time, a percentage, or an amount with its unit.
//! It is never rounded for show, and never written in a country's own way.

use chrono::{Days, NaiveDate};
use std::collections::HashMap;
use std::fmt::Write;

const SECONDS_PER_DAY: u64 = 86_400;
/// The day after 9999-12-31.
const END_OF_DATES: f64 = 2_958_466.0;
const CURRENCIES: &str = "$£€¥₹₩₽₺₪฿₫";
/// Excel's own limit.
const MOST_CODE_BYTES: usize = 255;

#[derive(Clone, Default)]
pub enum Format {
    #[default]
    Plain,
    Percent,
    /// How LibreOffice stores one.
    Boolean,
    Date,
    Time,
    /// Hours that go on past 24.
    Duration,
    /// With zeros in front, as a postcode has.
    Padded(usize),
    Unit {
        before: String,
        after: String,
    },
}

/// The formats of a workbook's cell styles.
#[derive(Default)]
pub struct Formats {
    custom: HashMap<u32, Format>,
    /// Each style's format id.
    pub styles: Vec<u32>,
    pub counts_from_1904: bool,
}

impl Formats {
    pub fn define(&mut self, id: u32, code: &str) {
        self.custom.insert(id, Format::parse(&code[..code.floor_char_boundary(MOST_CODE_BYTES)]));
    }

    pub fn of_style(&self, style: usize) -> &Format {
        let id = self.styles.get(style).copied().unwrap_or(0);
        self.custom.get(&id).unwrap_or(match id {
            9 | 10 | 67 | 68 => &Format::Percent,
            18..=21 | 32 | 33 | 45 | 47 => &Format::Time,
            46 => &Format::Duration,
            14..=22 | 27..=36 | 50..=58 | 71..=74 => &Format::Date,
            _ => &Format::Plain,
        })
    }

    pub fn show(&self, value: f64, style: usize) -> String {
        self.of_style(style).show(value, self.counts_from_1904)
    }
}

impl Format {
    /// From a code such as `0.0%` or `d/m/yyyy`. The first of its sections tells what it is.
    fn parse(code: &str) -> Self {
        let (mut symbols, mut before, mut after) = (String::new(), String::new(), String::new());
        let mut is_elapsed = false;
        let code = code.replace("General", "0");
        let mut rest = code.chars();
        while let Some(character) = rest.next().filter(|character| *character != ';') {
            let literal = if symbols.contains(['0', '#', '?']) { &mut after } else { &mut before };
            match character {
                '"' => literal.extend(rest.by_ref().take_while(|next| *next != '"')),
                '\\' => literal.extend(rest.next()),
                '_' | '*' => drop(rest.next()),
                '[' => {
                    let inside: String = rest.by_ref().take_while(|next| *next != ']').collect();
                    is_elapsed |=
                        !inside.is_empty() && inside.chars().all(|one| "hmsHMS".contains(one));
                    literal.extend(
                        inside.strip_prefix('$').and_then(|currency| currency.split('-').next()),
                    );
                }
                _ if character == ' ' || CURRENCIES.contains(character) => literal.push(character),
                _ => symbols.push(character.to_ascii_lowercase()),
            }
        }
        let (before, after) = (before.trim_start(), after.trim_end());
        let is_unit = |text: &str| text.contains(|one: char| !" -()".contains(one));
        // A comma at the end divides by a thousand, and the unit is then that of the thousands.
        let has_unit = (is_unit(before) || is_unit(after)) && !symbols.ends_with(',');
        if is_elapsed {
            Self::Duration
        } else if symbols.contains(['y', 'd']) {
            Self::Date
        } else if symbols.contains(['h', 's']) {
            Self::Time
        } else if symbols.contains('m') {
            Self::Date
        } else if symbols.contains('%') {
            Self::Percent
        } else if code.starts_with(r#""TRUE";"#) {
            Self::Boolean
        } else if has_unit && symbols.contains(['0', '#', '?']) {
            Self::Unit { before: before.to_owned(), after: after.to_owned() }
        } else if symbols.len() > 1 && symbols.bytes().all(|symbol| symbol == b'0') {
            Self::Padded(symbols.len())
        } else {
            Self::Plain
        }
    }

    pub fn show(&self, value: f64, counts_from_1904: bool) -> String {
        let is_date = (0.0..END_OF_DATES).contains(&value);
        let milliseconds = (value.abs() * SECONDS_PER_DAY as f64 * 1000.0).round() as u64;
        match self {
            Self::Percent => plain(value * 100.0) + "%",
            Self::Boolean => if value == 0.0 { "FALSE" } else { "TRUE" }.to_owned(),
            Self::Duration | Self::Time if value < 0.0 => format!("-{}", clock(milliseconds)),
            Self::Duration => clock(milliseconds),
            Self::Time if value < 1.0 => clock(milliseconds),
            Self::Date | Self::Time if is_date => date(milliseconds, counts_from_1904),
            Self::Padded(width) if value.fract() == 0.0 => format!("{value:0width$}"),
            Self::Unit { before, after } => {
                format!(
                    "{}{before}{}{after}",
                    if value < 0.0 { "-" } else { "" },
                    plain(value.abs())
                )
            }
            _ => plain(value),
        }
    }
}

/// To the 15 digits that a spreadsheet keeps, so that 0.1 + 0.2 is 0.3.
pub fn plain(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e18 {
        return (value as i64).to_string();
    }
    let rounded: f64 = format!("{value:.14e}").parse().unwrap_or(value);
    if (1e-9..1e18).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

/// Whether a stored number is already as `plain` would write it, which is far quicker to see.
pub fn is_plain(stored: &str) -> bool {
    let digits = stored.strip_prefix('-').unwrap_or(stored);
    let has_idle_zero = digits.contains('.') && digits.ends_with(['0', '.']);
    digits.len() <= 15
        && !has_idle_zero
        && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'))
}

pub fn clock(milliseconds: u64) -> String {
    let seconds = milliseconds / 1000;
    let mut text = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if !milliseconds.is_multiple_of(1000) {
        let _ = write!(text, ".{:03}", milliseconds % 1000);
    }
    text
}

fn date(milliseconds: u64, counts_from_1904: bool) -> String {
    let (days, time) =
        (milliseconds / (SECONDS_PER_DAY * 1000), milliseconds % (SECONDS_PER_DAY * 1000));
    // Excel counts a 29 February 1900, which there never was.
    let (year, month, day) = match days {
        _ if counts_from_1904 => (1904, 1, 1),
        ..=60 => (1899, 12, 31),
        _ => (1899, 12, 30),
    };
    let day = NaiveDate::from_ymd_opt(year, month, day).expect("it is a date") + Days::new(days);
    if time == 0 { day.to_string() } else { format!("{day}T{}", clock(time)) }
}
