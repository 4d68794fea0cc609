//! What a paragraph or a run is, by its own settings and by the styles that it inherits from.

use crate::markdown::{LEVELS, Script, Style, StyleSettings};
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
    pub text: StyleSettings,
}

pub fn is_set(switch: &Element) -> bool {
    switch.get("val").is_none() || switch.is_on("val")
}

fn add_run_settings(to: &mut StyleSettings, settings: &Element) {
    for one in settings.children() {
        match one.name() {
            "b" => to.bold = Some(is_set(one)),
            "i" => to.italic = Some(is_set(one)),
            "strike" => to.struck = Some(is_set(one)),
            "dstrike" if is_set(one) => to.struck = Some(true),
            "vanish" => to.hidden = Some(is_set(one)),
            "vertAlign" => to.script = one.get("val").map(|height| Script::at_height(&height)),
            _ => {}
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
        style.all("rPr").for_each(|settings| add_run_settings(&mut self.text, settings));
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
        add_run_settings(&mut settings, own);
        settings.applied_to(around)
    }
}
