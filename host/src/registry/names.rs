//! The names that no hosted server may take.

use super::builtin;
use std::collections::HashSet;
use std::sync::LazyLock;

/// Those of the built-in tools, even where they are turned off: clients keep permissions by name.
pub fn reserved_tool_names() -> &'static HashSet<String> {
    static NAMES: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let plugins = builtin::all().map(|(_, code)| code.description.manifest.clone());
        let manifests =
            plugins.chain([crate::shell::MANIFEST.clone(), crate::history::MANIFEST.clone()]);
        manifests.flat_map(|manifest| manifest.tools).map(|one| one.tool.name.into()).collect()
    });
    &NAMES
}
