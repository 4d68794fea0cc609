//! Merging what the defaults, the file's top level and the project's sections say of one family.

use super::table::Table;
use std::collections::BTreeMap;
use std::fmt;

/// Where a setting is written.
#[derive(Clone, PartialEq)]
pub enum Source {
    Default,
    /// The top-level `deny`, which binds every family.
    TopLevel,
    /// A table of the file, such as `plugins.fs`.
    Table(String),
    /// A project's section, by its path as it is written.
    Project(String),
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Default => write!(out, "default"),
            Self::TopLevel => write!(out, "top of the config"),
            Self::Table(table) => write!(out, "[{table}]"),
            Self::Project(path) => write!(out, "[projects.{path:?}]"),
        }
    }
}

pub(super) struct Layer<'a> {
    pub source: Source,
    pub table: &'a Table,
    /// Whether a list that it sets replaces that of the layers before it.
    pub replaces: bool,
}

/// One family's tables, from the most general to the most particular.
#[derive(Default)]
pub struct Layers<'a>(pub(super) Vec<Layer<'a>>);

impl<'a> Layers<'a> {
    /// A list of grants.
    pub fn list<T>(&self, key: fn(&Table) -> &Option<Vec<T>>) -> Vec<(&'a T, Source)> {
        let replaces = |layer: &Layer| layer.replaces && key(layer.table).is_some();
        let first = self.0.iter().rposition(replaces).unwrap_or(0);
        values_of(&self.0[first..], key)
    }

    /// A list such as `deny` or `ask`. `replace` is for narrowing a project, so it lifts none of these.
    pub fn restrictions<T>(&self, key: fn(&Table) -> &Option<Vec<T>>) -> Vec<(&'a T, Source)> {
        values_of(&self.0, key)
    }

    /// A single value, from the last layer that sets it.
    pub fn sourced<T: Clone>(&self, key: fn(&Table) -> &Option<T>) -> Option<(T, Source)> {
        let mut layers = self.0.iter().rev();
        layers.find_map(|layer| Some((key(layer.table).clone()?, layer.source.clone())))
    }

    pub fn value<T: Clone>(&self, key: fn(&Table) -> &Option<T>) -> Option<T> {
        self.sourced(key).map(|(value, _)| value)
    }

    /// Values by name, such as `env`.
    pub fn map<T>(
        &self,
        key: fn(&Table) -> &BTreeMap<String, T>,
    ) -> BTreeMap<&'a String, (&'a T, Source)> {
        let mut merged = BTreeMap::new();
        for Layer { source, table, replaces } in &self.0 {
            if *replaces && !key(table).is_empty() {
                merged.clear();
            }
            merged.extend(key(table).iter().map(|(name, value)| (name, (value, source.clone()))));
        }
        merged
    }

    pub fn is_enabled(&self) -> bool {
        self.value(|table| &table.enabled).unwrap_or(true)
    }

    /// The tools whose calls the user confirms.
    pub fn ask(&self) -> Vec<String> {
        self.restrictions(|table| &table.ask).into_iter().map(|(tool, _)| tool.clone()).collect()
    }
}

fn values_of<'a, T>(
    layers: &[Layer<'a>],
    key: fn(&Table) -> &Option<Vec<T>>,
) -> Vec<(&'a T, Source)> {
    let mut values = Vec::new();
    for layer in layers {
        values.extend(key(layer.table).iter().flatten().map(|value| (value, layer.source.clone())));
    }
    values
}
