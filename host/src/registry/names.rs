//! The names that no hosted server may take.

use crate::family::Manifest;
use crate::wasm::Code;
use std::collections::HashSet;

/// Those of the built-in tools, even where they are turned off: clients keep permissions by name.
pub fn reserved_tool_names<'a>(built_ins: impl Iterator<Item = &'a Code>) -> HashSet<String> {
    let native: [&Manifest; 2] = [&crate::shell::MANIFEST, &crate::history::MANIFEST];
    let manifests = built_ins.map(|code| &code.description.manifest).chain(native);
    manifests.flat_map(|manifest| &manifest.tools).map(|one| one.tool.name.to_string()).collect()
}
