//! Word's numbering. Lists that share a definition go on counting from each other.

use crate::markdown::{Counter, LEVELS, ListLevel, Numerals};
use crate::xml::Element;
use std::collections::HashMap;

/// Word's own limit is 32,767 lists.
const MOST_LISTS: usize = 32_767;
const MOST_PATTERN_BYTES: usize = 100;

pub struct Lists {
    lists: HashMap<u32, List>,
    counters: HashMap<u32, Counter>,
}

struct List {
    definition: u32,
    levels: Vec<ListLevel>,
    /// The number that a level's first item in this list takes.
    restarts: [Option<u32>; LEVELS],
}

impl Lists {
    pub fn new(root: &Element) -> Self {
        let mut definitions = HashMap::new();
        let mut by_style = HashMap::new();
        for definition in root.all("abstractNum").take(MOST_LISTS) {
            let Some(id) = definition.number::<u32>("abstractNumId") else { continue };
            let mut levels = vec![ListLevel::default(); LEVELS];
            definition.all("lvl").for_each(|level| set_level(&mut levels, level));
            by_style.extend(definition.setting("styleLink").map(|style| (style, id)));
            definitions.insert(id, (levels, definition.setting("numStyleLink")));
        }
        let list = |list: &Element| {
            let id: u32 = list.setting("abstractNumId")?.parse().ok()?;
            // A definition may only name the list style that has the real one.
            let linked = definitions.get(&id)?.1.as_ref().and_then(|style| by_style.get(style));
            let definition = linked.copied().unwrap_or(id);
            let (mut levels, mut restarts) = (definitions[&definition].0.clone(), [None; LEVELS]);
            for change in list.all("lvlOverride") {
                change.all("lvl").for_each(|level| set_level(&mut levels, level));
                if let Some(restart) =
                    change.number::<usize>("ilvl").and_then(|at| restarts.get_mut(at))
                {
                    *restart = change.setting("startOverride").and_then(|start| start.parse().ok());
                }
            }
            Some((list.number("numId")?, List { definition, levels, restarts }))
        };
        let lists = root.all("num").take(MOST_LISTS).filter_map(list).collect();
        Self { lists, counters: HashMap::new() }
    }

    /// Counts an item. None if there is no such list, which is how a paragraph leaves its style's.
    pub fn label(&mut self, list: u32, level: usize, is_deleted: bool) -> Option<String> {
        let list = self.lists.get_mut(&list)?;
        if is_deleted {
            return Some(String::new());
        }
        let counter = self.counters.entry(list.definition).or_default();
        Some(counter.next(&list.levels, level, list.restarts[level].take()))
    }
}

fn set_level(levels: &mut [ListLevel], level: &Element) {
    let Some(slot) = level.number::<usize>("ilvl").and_then(|at| levels.get_mut(at)) else {
        return;
    };
    let numerals = match level.setting("numFmt").as_deref() {
        Some("bullet") => Numerals::Bullet,
        Some("none") => Numerals::None,
        Some("lowerLetter") => Numerals::LowerLetter,
        Some("upperLetter") => Numerals::UpperLetter,
        Some("lowerRoman") => Numerals::LowerRoman,
        Some("upperRoman") => Numerals::UpperRoman,
        _ => Numerals::Decimal,
    };
    let pattern = level.setting("lvlText").unwrap_or_default();
    *slot = ListLevel {
        numerals,
        pattern: pattern[..pattern.floor_char_boundary(MOST_PATTERN_BYTES)].to_owned(),
        start: level.setting("start").and_then(|start| start.parse().ok()).unwrap_or(0),
        is_all_decimal: level.child("isLgl").is_some(),
    };
}
