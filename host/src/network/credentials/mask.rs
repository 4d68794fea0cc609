//! Hiding credentials in what a host sends back, as error pages and echo services do. Stars of the same
//! length take their place, so the response's length stays true.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use memchr::memmem;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use url::Host;

const MOST_FORMS: usize = 128;
/// A shorter password is likely to be in some package by chance, and masking it would damage that.
const SHORTEST_DISTINCT: usize = 12;
const ENCODED_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The forms of all that each host has been sent in this run, the latest last.
static SENT: LazyLock<Mutex<HashMap<Host, Vec<Arc<str>>>>> = LazyLock::new(Mutex::default);

#[derive(Default)]
pub struct Mask {
    forms: Vec<Arc<str>>,
    /// The end of the body so far, if a credential could start that way.
    held: Bytes,
}

/// Inside Base64 a text reads in one of three ways, by where it starts. The first and last letters
/// also depend on its neighbours.
fn base64_form(value: &str, offset: usize) -> String {
    let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
    let (start, end) = ((offset * 8).div_ceil(6), (offset + value.len()) * 8 / 6);
    encoded.get(start..end).unwrap_or_default().to_owned()
}

fn forms_of(value: &str) -> Vec<String> {
    let json = serde_json::Value::from(value).to_string();
    let json = json[1..json.len() - 1].to_owned();
    let in_url = utf8_percent_encode(value, ENCODED_IN_URL).to_string();
    let in_base64 = (0..3).map(|offset| base64_form(value, offset));
    let plain = [value.to_owned(), json.replace('/', "\\/"), json, in_url];
    plain.into_iter().chain(in_base64).filter(|form| !form.is_empty()).collect()
}

impl Mask {
    pub fn remember(host: &Host, value: &str) {
        let mut sent = SENT.lock();
        let known = sent.entry(host.clone()).or_default();
        if known.iter().any(|form| **form == *value) {
            return;
        }
        for form in forms_of(value) {
            if known.iter().all(|other| **other != form) {
                known.push(form.into());
            }
        }
        known.drain(..known.len().saturating_sub(MOST_FORMS));
    }

    /// For an `Authorization` header and its like.
    pub fn remember_header(host: &Host, header: &HeaderValue) {
        let text = String::from_utf8_lossy(header.as_bytes());
        let (scheme, token) = text.split_once(' ').unwrap_or(("", &text));
        Self::remember(host, if token.len() < SHORTEST_DISTINCT { &text } else { token });
        let login =
            BASE64_STANDARD.decode(token).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"));
        let login = String::from_utf8(login.unwrap_or_default()).unwrap_or_default();
        // A token may stand in the user's place.
        let password = login.trim_end_matches(':').split_once(':').map(|(_, password)| password);
        let password = password.unwrap_or(login.trim_end_matches(':'));
        if password.len() >= SHORTEST_DISTINCT {
            Self::remember(host, password);
        }
    }

    pub fn of<'a>(hosts: impl IntoIterator<Item = &'a Host>) -> Self {
        let sent = SENT.lock();
        let forms = hosts.into_iter().filter_map(|host| sent.get(host)).flatten().cloned();
        Self { forms: forms.collect(), held: Bytes::new() }
    }

    fn masked(&self, bytes: Bytes) -> Bytes {
        let mut copy = None;
        for form in &self.forms {
            for start in memmem::find_iter(&bytes, form.as_bytes()) {
                copy.get_or_insert_with(|| bytes.to_vec())[start..][..form.len()].fill(b'*');
            }
        }
        copy.map_or(bytes, Bytes::from)
    }

    pub fn headers(&self, headers: &mut HeaderMap) {
        for header in headers.values_mut() {
            let masked = self.masked(Bytes::copy_from_slice(header.as_bytes()));
            *header =
                HeaderValue::from_maybe_shared(masked).unwrap_or(HeaderValue::from_static(""));
        }
    }

    /// Takes the next piece of a body, and returns what can be passed on now.
    pub fn push(&mut self, piece: Bytes) -> Bytes {
        let bytes =
            if self.held.is_empty() { piece } else { [&self.held[..], &piece].concat().into() };
        let mut bytes = self.masked(bytes);
        let unfinished = |form: &Arc<str>| {
            (1..form.len()).rev().find(|length| bytes.ends_with(&form.as_bytes()[..*length]))
        };
        let held = self.forms.iter().filter_map(unfinished).max().unwrap_or(0);
        self.held = bytes.split_off(bytes.len() - held);
        bytes
    }

    pub fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn a_credential_is_masked_wherever_the_body_is_cut_and_nothing_else_changes(
            value in "[a-c]{2}[A-Z][a-c0-9/+]{9,30}",
            user in "[a-c]{0,5}",
            filler in "[a-c ]{0,20}",
            piece_bytes in 1..40_usize,
        ) {
            let forms = forms_of(&value).into_iter().map(Into::into).collect();
            let mut mask = Mask { forms, held: Bytes::new() };
            let login = BASE64_STANDARD.encode(format!("{user}:{value}"));
            let body = format!("{filler}|{value}|{login}|{filler}");
            let mut passed = Vec::new();
            for piece in body.as_bytes().chunks(piece_bytes) {
                passed.extend(mask.push(Bytes::copy_from_slice(piece)));
            }
            passed.extend(mask.finish());
            let passed = String::from_utf8(passed).unwrap();
            let parts: Vec<_> = passed.split('|').collect();
            prop_assert_eq!(passed.len(), body.len());
            prop_assert_eq!([parts[0], parts[1], parts[3]], [&filler, &"*".repeat(value.len()), &filler]);
            prop_assert!(parts[2].matches('*').count() >= value.len() * 8 / 6 - 1);
        }
    }
}
