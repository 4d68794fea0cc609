//! Gathering the glyphs that a page draws into words, with their places.

use super::characters::{guess_letters, is_right_to_left, push_plain, put_accent, text_string};
use super::rows::{Layer, Rule, WORD_GAP, Word};
use combined_mcp_decoder::give_up;
use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::object::{self, Dict};
use hayro_interpret::kurbo::{Affine, BezPath, PathSeg, Point, Rect, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, SoftMask,
};

/// Forms that draw each other can ask for any number of these. No real page comes near.
const MOST_GLYPHS: usize = 500_000;
const MOST_CLIPS: usize = 300_000;
const MOST_RULES: usize = 2000;
const LEAST_RULE_LENGTH: f64 = 20.0;
const UNITS_PER_EM: f64 = 1000.0;
/// Directions are rounded to this, since the lines of a scan are never quite level.
const ANGLE_STEP: f64 = 15.0;
/// A scan has more glyphs than this only if its text was recognised.
const FEW_GLYPHS: usize = 200;

#[derive(Default)]
pub struct Drawn {
    /// All words, one after another.
    pub text: String,
    /// One for each direction of writing, the fullest first.
    pub layers: Vec<Layer>,
    pub glyphs: usize,
    pub unknown_glyphs: usize,
    pub is_mostly_picture: bool,
}

pub struct Collector {
    drawn: Drawn,
    area: Rect,
    page_number: usize,
    clips: usize,
    rules: Vec<[Point; 2]>,
    picture_area: f64,
    /// The layer and place of the last glyph.
    last: Option<(usize, Place)>,
    follows_space: bool,
    marked_depth: usize,
    replacement: Option<Replacement>,
    letters: String,
}

/// In the glyph's layer, where text runs to the right and lines follow downwards.
#[derive(Clone, Copy)]
struct Place {
    left: f32,
    right: f32,
    baseline: f32,
    size: f32,
}

/// The `ActualText` that stands for all the glyphs of some marked content.
struct Replacement {
    text: String,
    depth: usize,
    covered: Option<(usize, Place)>,
}

impl Collector {
    pub fn new(area: Rect, page_number: usize) -> Self {
        Self {
            drawn: Drawn::default(),
            area,
            page_number,
            clips: 0,
            rules: Vec::new(),
            picture_area: 0.0,
            last: None,
            follows_space: false,
            marked_depth: 0,
            replacement: None,
            letters: String::new(),
        }
    }

    pub fn finish(mut self) -> Drawn {
        self.end_replacement();
        let [level, downwards] =
            [Vec2::new(1.0, 0.0), Vec2::new(0.0, 1.0)].map(|way| self.layer_for(way));
        let Drawn { layers, text, .. } = &mut self.drawn;
        let vertical = super::vertical::take_columns(&mut layers[level].words, text);
        layers[downwards].words.extend(vertical);
        for layer in &mut self.drawn.layers {
            let level = |ends: &[Point; 2]| {
                let [from, to] = ends.map(|end| layer.turn * end);
                let (left, right) = (from.x.min(to.x) as f32, from.x.max(to.x) as f32);
                ((from.y - to.y).abs() < 1.0).then_some(Rule { left, right, y: from.y as f32 })
            };
            layer.rules = self.rules.iter().filter_map(level).collect();
        }
        self.drawn.layers.sort_by_key(|layer| std::cmp::Reverse(layer.words.len()));
        self.drawn.is_mostly_picture =
            self.picture_area > self.area.area() / 2.0 && self.drawn.glyphs < FEW_GLYPHS;
        self.drawn
    }

    pub fn give_up(&self) -> ! {
        let number = self.page_number;
        give_up(&format!("page {number} draws more than a page can hold; leave it out of pages"))
    }

    fn check_work(&self) {
        if self.drawn.glyphs > MOST_GLYPHS || self.clips > MOST_CLIPS {
            self.give_up();
        }
    }

    fn layer_for(&mut self, direction: Vec2) -> usize {
        let steps = (direction.atan2().to_degrees() / ANGLE_STEP).round();
        let angle = (steps * ANGLE_STEP).rem_euclid(360.0);
        let turn = Affine::rotate(-angle.to_radians());
        let layers = &mut self.drawn.layers;
        layers.iter().position(|layer| layer.turn == turn).unwrap_or_else(|| {
            layers.push(Layer::new(turn, self.area));
            layers.len() - 1
        })
    }

    fn read_letters(&mut self, glyph: &Glyph) {
        self.letters.clear();
        match glyph.as_unicode().or_else(|| guess_letters(glyph)) {
            Some(BfString::Char(one)) => push_plain(&mut self.letters, one),
            Some(BfString::String(all)) => {
                all.chars().for_each(|one| push_plain(&mut self.letters, one))
            }
            None => {
                self.drawn.unknown_glyphs += 1;
                self.letters.push(char::REPLACEMENT_CHARACTER);
            }
        }
    }

    /// Adds `letters` to the last word, or starts one with them.
    fn add(&mut self, layer: usize, place: Place) {
        if self.letters.trim_start_matches(' ').is_empty() {
            self.follows_space |= !self.letters.is_empty();
            return;
        }
        // Lines are put together from left to right, and turned round afterwards.
        if self.letters.starts_with(is_right_to_left) {
            self.letters = self.letters.chars().rev().collect();
        }
        let last = self.last.replace((layer, place)).filter(|(last, _)| *last == layer);
        let follows_space = std::mem::take(&mut self.follows_space);
        let (text, words) = (&mut self.drawn.text, &mut self.drawn.layers[layer].words);
        if let (Some((_, last)), Some(word)) = (last, words.last_mut()) {
            let (gap, rise) = (place.left - last.right, (place.baseline - last.baseline).abs());
            let is_over = gap < -0.2 * place.size && place.right > last.left && rise < place.size;
            if is_over && let Some(is_accent) = put_accent(text, &self.letters) {
                if is_accent {
                    self.last = Some((layer, last));
                } else if text[word.start..].chars().count() == 1 {
                    (word.left, word.baseline) = (place.left, place.baseline);
                }
                (word.end, word.right) = (text.len(), word.right.max(place.right));
                return;
            }
            let is_alike = rise < 0.1 * place.size && (place.size / last.size - 1.0).abs() < 0.1;
            let is_next = gap < WORD_GAP * place.size && place.left > last.left + 0.1 * place.size;
            if is_alike && is_next && !follows_space {
                text.push_str(&self.letters);
                (word.end, word.right) = (text.len(), word.right.max(place.right));
                return;
            }
        }
        let Place { left, right, baseline, size } = place;
        let follows_space = follows_space && last.is_some_and(|(_, last)| last.left < left);
        let start = text.len();
        text.push_str(&self.letters);
        words.push(Word { left, right, baseline, size, start, end: text.len(), follows_space });
    }

    fn end_replacement(&mut self) {
        if let Some(Replacement { text, covered: Some((layer, place)), .. }) =
            self.replacement.take()
        {
            self.letters = text;
            self.add(layer, place);
        }
    }
}

impl Device<'_> for Collector {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, _: &DrawMode) {
        let Some(first) = run.glyphs().first() else { return };
        self.drawn.glyphs += run.glyphs().len();
        self.check_work();
        let is_vertical = run.writing_mode() == WritingMode::Vertical;
        let [a, b, c, d, ..] = (props.transform * first.transform()).as_coeffs();
        let layer = self.layer_for(if is_vertical { Vec2::new(-c, -d) } else { Vec2::new(a, b) });
        let turn = self.drawn.layers[layer].turn;
        let nominal_size = c.hypot(d) * UNITS_PER_EM;
        let advance_of = |glyph: &Glyph| match glyph {
            Glyph::Outline(glyph) => f64::from(glyph.advance_width().unwrap_or(500.0)),
            Glyph::Type3(glyph) => f64::from(glyph.advance_width().unwrap_or(500.0)),
        };
        // A Type 3 font may draw at any scale, so only the widths of its glyphs tell its size.
        let widest = run.glyphs().iter().map(|glyph| advance_of(glyph).abs()).fold(0.0, f64::max);
        let has_own_scale =
            matches!(**first, Glyph::Type3(_)) && !(150.0..1500.0).contains(&widest);
        let size = if has_own_scale { 1.6 * widest * a.hypot(b) } else { nominal_size };
        let size = size.max(0.01);
        for glyph in run.glyphs() {
            let transform = props.transform * glyph.transform();
            if !self.area.inflate(size, size).contains(transform * Point::ZERO) {
                continue;
            }
            let ends = if is_vertical {
                [Point::new(0.0, 880.0), Point::new(0.0, -120.0)]
            } else {
                [Point::ZERO, Point::new(advance_of(glyph), 0.0)]
            };
            let [from, to] = ends.map(|end| turn * (transform * end));
            let (left, right) = (from.x.min(to.x) as f32, from.x.max(to.x) as f32);
            let place = Place { left, right, baseline: from.y as f32, size: size as f32 };
            match &mut self.replacement {
                Some(Replacement { covered: Some((_, all)), .. }) => {
                    (all.left, all.right) = (all.left.min(left), all.right.max(right));
                }
                Some(replacement) => replacement.covered = Some((layer, place)),
                None => {
                    self.read_letters(glyph);
                    self.add(layer, place);
                }
            }
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        self.marked_depth += 1;
        if self.replacement.is_none()
            && let Some(text) = properties.and_then(|all| all.get::<object::String>("ActualText"))
        {
            let (text, depth) = (text_string(&text), self.marked_depth);
            self.replacement = Some(Replacement { text, depth, covered: None });
        }
    }

    fn end_marked_content(&mut self) {
        if self.replacement.as_ref().is_some_and(|open| open.depth == self.marked_depth) {
            self.end_replacement();
        }
        self.marked_depth = self.marked_depth.saturating_sub(1);
    }

    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'_>, _: &DrawMode) {
        for segment in path.segments() {
            if let PathSeg::Line(line) = segment
                && self.rules.len() < MOST_RULES
            {
                let (from, to) = (props.transform * line.p0, props.transform * line.p1);
                if (to - from).hypot2() > LEAST_RULE_LENGTH * LEAST_RULE_LENGTH {
                    self.rules.push([from, to]);
                }
            }
        }
    }

    fn draw_image(&mut self, image: Image<'_, '_>, props: ImageDrawProps<'_>) {
        let pixels = Rect::new(0.0, 0.0, image.width().into(), image.height().into());
        self.picture_area += props.transform.transform_rect_bbox(pixels).area();
    }

    fn push_clip_path(&mut self, _: &ClipPath) {
        self.clips += 1;
        self.check_work();
    }

    fn pop_clip(&mut self) {}

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_transparency_group(&mut self) {}
}
