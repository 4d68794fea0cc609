//! Sizes and times as people write them.

use serde::de::{Deserialize, Deserializer, Error};
use std::time::Duration;

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "expected a number, or a string with a unit")]
enum Written {
    Number(u64),
    Text(String),
}

/// Bytes, or a string such as `"20MB"` or `"256MiB"`.
pub fn size<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    let bytes = bytes(Written::deserialize(from)?).filter(|bytes| *bytes > 0);
    bytes.ok_or_else(|| Error::custom("expected a size above zero, such as \"20MB\" or \"256MiB\""))
}

pub fn size_or_zero<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    let bytes = bytes(Written::deserialize(from)?);
    bytes.ok_or_else(|| Error::custom("expected 0 or a size, such as \"20MB\" or \"256MiB\""))
}

fn bytes(written: Written) -> Option<usize> {
    let bytes = match written {
        Written::Number(bytes) => usize::try_from(bytes).ok(),
        Written::Text(text) => parse_size(&text),
    };
    bytes.filter(|bytes| *bytes < 1 << 48)
}

pub fn optional_size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    size(from).map(Some)
}

fn parse_size(text: &str) -> Option<usize> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale: u32 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return None,
    };
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some((number * f64::from(scale)) as usize)
}

/// Seconds, or a string such as `"30s"` or `"5m"`.
pub fn time<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    let time = match Written::deserialize(from)? {
        Written::Number(seconds) => Some(Duration::from_secs(seconds)),
        Written::Text(text) => humantime::parse_duration(&text).ok(),
    };
    let time = time.filter(|time| !time.is_zero() && time.as_secs() <= 366 * 24 * 3600);
    time.ok_or_else(|| Error::custom("expected a time from 1ms to a year, such as \"30s\""))
}

pub fn optional_time<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    time(from).map(Some)
}

pub fn count<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    Ok(std::num::NonZeroU32::deserialize(from)?.get() as usize)
}
