//! The `pages` argument.

use crate::Result;

/// The chosen pages in order, counted from 0. A range may reach past the end, but not start there.
pub fn select_pages(given: Option<&str>, count: usize, noun: &str) -> Result<Vec<usize>> {
    let Some(given) = given else { return Ok((0..count).collect()) };
    let invalid = || format!("pages: {given:.100} is not like 3, 1-5, 8- or 1,4-6");
    let number = |text: &str, default: usize| match text.trim() {
        "" => Ok(default),
        digits => digits.parse().ok().filter(|number| *number > 0).ok_or_else(invalid),
    };
    let mut is_chosen = vec![false; count];
    for range in given.split(',').filter(|range| !range.trim().is_empty()) {
        let (first, last) = range.split_once(['-', '–']).unwrap_or((range, range));
        if first.trim().is_empty() {
            return Err(invalid());
        }
        let (first, last) = (number(first, 1)?, number(last, usize::MAX)?);
        if first > last {
            return Err(invalid());
        }
        if first > count {
            return Err(format!("pages: there is no {noun} {first}; the last is {count}"));
        }
        is_chosen[first - 1..last.min(count)].fill(true);
    }
    let chosen: Vec<usize> = (0..count).filter(|index| is_chosen[*index]).collect();
    if chosen.is_empty() { Err(invalid()) } else { Ok(chosen) }
}
