//! `[history]`.

use super::units;
use crate::policy::step::Bounds;
use serde::Deserialize;
use std::time::Duration;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    pub enabled: bool,
    /// For all projects together.
    #[serde(deserialize_with = "units::size")]
    size: usize,
    /// Also how long an unused file stays in a scratch folder.
    #[serde(deserialize_with = "units::time")]
    pub keep: Duration,
}

impl Default for History {
    fn default() -> Self {
        Self { enabled: true, size: 2 << 30, keep: Duration::from_secs(14 * 24 * 3600) }
    }
}

impl History {
    pub fn bounds(&self) -> Bounds {
        Bounds { size: self.size as u64, keep: self.keep }
    }
}
