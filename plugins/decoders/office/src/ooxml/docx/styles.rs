//! What a paragraph or a run is, by its own settings and by the styles that it inherits from.

use crate::markdown::{LEVELS, Script, Style};
use crate::xml::{Element, ancestry};
use std::collections::HashMap;

const BODY_TEXT_LEVEL: usize = 9;

#[derive(Clone, Copy, Default)]
pub struct Settings {
    outline_level: Option<usize>,
    pub list: Option<u32>,
    pub list_level: Option<usize>,
    /// The styles "List Bullet 2" and so on look nested, though each is a list of its own.
    pub extra_depth: usize,
    pub text: TextSettings,
}

#[derive(Clone, Copy, Default)]
pub struct TextSettings {
    bold: Option<bool>,
    italic: Option<bool>,
    struck: Option<bool>,
    hidden: Option<bool>,
    script: Option<Script>,
}

pub fn is_set(switch: &Element) -> bool {
    switch.get("val").is_none() || switch.is_on("val")
}

impl TextSettings {
    fn add(&mut self, settings: &Element) {
        for one in settings.children() {
            match one.name() {
                "b" => self.bold = Some(is_set(one)),
                "i" => self.italic = Some(is_set(one)),
                "strike" => self.struck = Some(is_set(one)),
                "dstrike" if is_set(one) => self.struck = Some(true),
                "vanish" => self.hidden = Some(is_set(one)),
                "vertAlign" => {
                    self.script = one.get("val").map(|height| Script::at_height(&height))
                }
                _ => {}
            }
        }
    }

    pub fn applied_to(&self, style: &Style) -> Style {
        Style {
            bold: self.bold.unwrap_or(style.bold),
            italic: self.italic.unwrap_or(style.italic),
            struck: self.struck.unwrap_or(style.struck),
            hidden: self.hidden.unwrap_or(style.hidden),
            script: self.script.unwrap_or(style.script),
            ..style.clone()
        }
    }
}

impl Settings {
    fn add(&mut self, settings: &Element) {
        let number = |parent: &Element, name| parent.setting(name)?.parse::<usize>().ok();
        self.outline_level = number(settings, "outlineLvl").or(self.outline_level);
        if let Some(list) = settings.child("numPr") {
            self.list = number(list, "numId").map(|id| id as u32).or(self.list);
            self.list_level =
                number(list, "ilvl").map(|level| level.min(LEVELS - 1)).or(self.list_level);
        }
    }

    fn add_style(&mut self, style: &Element) {
        // Built-in styles have these names in every language.
        let name = style.setting("name").unwrap_or_default().to_ascii_lowercase();
        let (stem, number) = name.rsplit_once(' ').unwrap_or((&name, ""));
        match (stem, number.parse::<usize>()) {
            ("title", _) if number.is_empty() => self.outline_level = Some(0),
            ("heading", Ok(number @ 1..=9)) => self.outline_level = Some(number - 1),
            ("list bullet" | "list number", Ok(number @ 1..=9)) => self.extra_depth = number - 1,
            _ => {}
        }
        style.all("pPr").for_each(|settings| self.add(settings));
        style.all("rPr").for_each(|settings| self.text.add(settings));
    }

    pub fn heading_level(&self) -> Option<usize> {
        self.outline_level.filter(|level| *level < BODY_TEXT_LEVEL).map(|level| level + 1)
    }
}

pub struct Styles(HashMap<String, Settings>);

impl Styles {
    pub fn new(root: &Element) -> Self {
        let with_ids = root.all("style").filter_map(|style| Some((style.get("styleId")?, style)));
        let by_id: HashMap<_, _> = with_ids.collect();
        let settings_of = |style| {
            let mut settings = Settings::default();
            let line = ancestry(style, |style| by_id.get(&style.setting("basedOn")?).copied());
            line.for_each(|style| settings.add_style(style));
            settings
        };
        Self(by_id.iter().map(|(id, style)| (id.to_string(), settings_of(*style))).collect())
    }

    fn named(&self, own: &Element, reference: &str) -> Settings {
        own.setting(reference).and_then(|id| self.0.get(&*id)).copied().unwrap_or_default()
    }

    pub fn of_paragraph(&self, own: Option<&Element>) -> Settings {
        let Some(own) = own else { return Settings::default() };
        let mut settings = self.named(own, "pStyle");
        settings.add(own);
        settings
    }

    pub fn of_run(&self, own: Option<&Element>, around: &Style) -> Style {
        let Some(own) = own else { return around.clone() };
        let mut settings = self.named(own, "rStyle").text;
        settings.add(own);
        settings.applied_to(around)
    }
}
