//! The styles that carry a meaning: of text, of lists, and those that hide a slide or a sheet.

use crate::markdown::{LEVELS, ListLevel, Numerals, Script, Style, StyleSettings};
use crate::xml::{Element, Tag, ancestry};
use std::collections::HashMap;

#[derive(Clone, Copy, Default)]
struct Settings {
    text: StyleSettings,
    heading_level: Option<usize>,
    hides_whole: bool,
}

#[derive(Default)]
pub struct Styles {
    settings: HashMap<String, Settings>,
    lists: HashMap<String, Vec<ListLevel>>,
    pub outline: Vec<ListLevel>,
}

impl Styles {
    pub fn new<'e>(groups: &[Option<&'e Element<'e>>]) -> Self {
        let all = || groups.iter().flatten().flat_map(|group| group.children());
        let named = |kind| {
            all()
                .filter(move |one| one.name() == kind)
                .filter_map(|one| Some((one.get("name")?, one)))
        };
        let by_name: HashMap<_, _> = named("style").collect();
        let settings_of = |style| {
            let mut settings = Settings::default();
            let line =
                ancestry(style, |style| by_name.get(&style.get("parent-style-name")?).copied());
            line.for_each(|style| settings.add(style));
            settings
        };
        Self {
            settings: by_name
                .iter()
                .map(|(name, style)| (name.to_string(), settings_of(*style)))
                .collect(),
            lists: named("list-style")
                .map(|(name, list)| (name.into_owned(), levels(list)))
                .collect(),
            outline: all()
                .find(|one| one.name() == "outline-style")
                .map(levels)
                .unwrap_or_default(),
        }
    }

    fn of(&self, tag: &Tag) -> Settings {
        tag.get("style-name")
            .and_then(|name| self.settings.get(&*name))
            .copied()
            .unwrap_or_default()
    }

    pub fn of_text(&self, tag: &Tag, around: &Style) -> Style {
        self.of(tag).text.applied_to(around)
    }

    /// For a plain paragraph that has the style of a title or a heading.
    pub fn heading_level(&self, paragraph: &Tag) -> Option<usize> {
        self.of(paragraph).heading_level
    }

    /// Of a slide or a sheet.
    pub fn hides(&self, tag: &Tag) -> bool {
        self.of(tag).hides_whole
    }

    pub fn list(&self, name: &str) -> &[ListLevel] {
        self.lists.get(name).map_or(&[], Vec::as_slice)
    }
}

impl Settings {
    fn add(&mut self, style: &Element) {
        let is_title = style.is("name", "Title");
        self.heading_level =
            style.number("default-outline-level").or(is_title.then_some(1)).or(self.heading_level);
        for properties in style.children() {
            let is_text = properties.name() == "text-properties";
            for (name, value) in properties.raw_attributes() {
                match name {
                    "font-weight" => {
                        self.text.bold = Some(matches!(&*value, "bold" | "700" | "800" | "900"))
                    }
                    "font-style" => self.text.italic = Some(value != "normal"),
                    "text-line-through-style" => self.text.struck = Some(value != "none"),
                    "text-position" => self.text.script = Some(Script::at_height(&value)),
                    "display" if is_text => self.text.hidden = Some(value == "none"),
                    "display" | "visibility" => {
                        self.hides_whole = matches!(&*value, "false" | "hidden")
                    }
                    _ => {}
                }
            }
        }
    }
}

fn levels(list: &Element) -> Vec<ListLevel> {
    let mut levels = vec![ListLevel::default(); LEVELS];
    for style in list.children() {
        let Some(level @ 1..=LEVELS) = style.number("level") else { continue };
        let numerals = match style.get("num-format").as_deref() {
            _ if style.get("bullet-char").is_some() => Numerals::Bullet,
            None => Numerals::Bullet,
            Some("") => Numerals::None,
            Some("a") => Numerals::LowerLetter,
            Some("A") => Numerals::UpperLetter,
            Some("i") => Numerals::LowerRoman,
            Some("I") => Numerals::UpperRoman,
            Some(_) => Numerals::Decimal,
        };
        let shown = style.number("display-levels").unwrap_or(1).clamp(1, level);
        let numbers: Vec<String> = (level + 1 - shown..=level).map(|at| format!("%{at}")).collect();
        let [before, after] =
            ["num-prefix", "num-suffix"].map(|name| style.get(name).unwrap_or_default());
        levels[level - 1] = ListLevel {
            numerals,
            pattern: format!("{before}{}{after}", numbers.join(".")),
            start: style.number("start-value").unwrap_or(1),
            is_all_decimal: false,
        };
    }
    levels
}
