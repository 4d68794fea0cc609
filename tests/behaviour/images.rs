//! Images that are too large for clients.

use super::documents::{client_with, sample};
use super::fetch::fetch;
use crate::harness::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::io::Read;

const PIXEL: &[u8] = include_bytes!("../fixtures/pixel.png");

fn encoded(reply: &Reply) -> Vec<Vec<u8>> {
    reply.ok();
    let blocks = reply.0["result"]["content"].as_array().unwrap().iter();
    blocks.filter_map(|block| BASE64_STANDARD.decode(block["data"].as_str()?).ok()).collect()
}

pub struct Picture {
    pub size: (usize, usize),
    pub pixels: Vec<[u8; 4]>,
}

impl Picture {
    /// Only for the PNGs that the server makes: RGBA, with each row stored as its difference from the last.
    fn decode(png: &[u8]) -> Self {
        let number = |at: usize| u32::from_be_bytes(*png[at..].first_chunk().unwrap()) as usize;
        let (size, mut at, mut packed) = ((number(16), number(20)), 8, Vec::new());
        while at < png.len() {
            if png[at + 4..].starts_with(b"IDAT") {
                packed.extend_from_slice(&png[at + 8..][..number(at)]);
            }
            at += number(at) + 12;
        }
        let (mut rows, mut row, mut pixels) = (Vec::new(), vec![0_u8; size.0 * 4], Vec::new());
        flate2::read::ZlibDecoder::new(&packed[..]).read_to_end(&mut rows).unwrap();
        for stored in rows.chunks(row.len() + 1) {
            assert_eq!(stored[0], 2, "the filter is not Up");
            row.iter_mut()
                .zip(&stored[1..])
                .for_each(|(byte, step)| *byte = byte.wrapping_add(*step));
            pixels.extend_from_slice(row.as_chunks().0);
        }
        Self { size, pixels }
    }

    pub fn is_red(&self, x: usize, y: usize) -> bool {
        matches!(self.pixels[y * self.size.0 + x], [200..=255, 0..50, 0..50, 255])
    }
}

pub fn pictures(reply: &Reply) -> Vec<Picture> {
    encoded(reply).iter().map(|png| Picture::decode(png)).collect()
}

/// What follows the end of a PNG is no part of it.
fn padded(size: usize) -> Vec<u8> {
    let mut image = PIXEL.to_vec();
    image.resize(size, 0);
    image
}

#[test]
fn one_with_too_many_pixels_is_scaled_down() {
    let (world, names) = (World::new(), ["wide.png", "wide.gif", "wide.webp"]);
    let mut client = client_with(&world, &names);
    let read = names.map(|name| client.call("readFile", json!({"path": name})));
    for reply in read.iter().chain([&fetch("200 OK", sample("wide.png"), "")]) {
        has(reply.ok(), "Scaled down from 2400x160 pixels");
        has(reply.ok(), "to 2000x133");
        let picture = &pictures(reply)[0];
        assert_eq!(picture.size, (2000, 133));
        assert!(picture.is_red(900, 60) && !picture.is_red(1100, 60));
    }
}

#[test]
fn a_photograph_is_turned_upright() {
    let world = World::new();
    let mut client = client_with(&world, &["sideways.jpg", "sideways.png"]);
    let note = client.ok("readFile", json!({"path": "sideways.jpg"}));
    has(&note, "from 160x2400 pixels");
    has(&note, "to 133x2000");
    let picture = &pictures(&client.call("readFile", json!({"path": "sideways.png"})))[0];
    assert_eq!(picture.size, (133, 2000));
    assert!(picture.is_red(60, 900) && !picture.is_red(60, 1100));
}

#[test]
fn one_with_too_many_bytes_shrinks_and_a_smaller_one_is_unchanged() {
    let world = World::new();
    let mut client = world.write("a", padded(3_750_000)).write("b", padded(9_000_000)).client();
    let reply = client.call("readFile", json!({"path": "a"}));
    assert!(encoded(&reply) == [padded(3_750_000)] && reply.blocks().is_empty());
    has(client.ok("readFile", json!({"path": "b"})), "(9000000 bytes) to 1x1");

    let mut client = client_with(world.config("[server.limits]\nimage = 4000"), &["wide.png"]);
    assert!(encoded(&client.call("readFile", json!({"path": "wide.png"})))[0].len() <= 4000);
}

#[test]
fn several_that_do_not_fit_one_reply_continue_by_cursor() {
    let world = World::new();
    let mut client = world.write("a", padded(3_000_000)).client();
    let first = client.call("readFile", json!({"paths": ["a", "a"]}));
    let second = client.call("readFile", json!({"paths": ["a", "a"], "cursor": first.cursor()}));
    assert_eq!((encoded(&first).len(), encoded(&second).len(), second.cursor()), (1, 1, None));
}

#[test]
fn a_bomb_is_refused_by_its_header() {
    let world = World::new();
    let refusal = client_with(&world, &["bomb.png"]).err("readFile", json!({"path": "bomb.png"}));
    has(refusal, "too many pixels");
}
