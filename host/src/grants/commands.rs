//! The settings of `[shell]` that bind every command, a plugin's programs included.

use crate::config::{Config, SHELL, SandboxMode};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct CommandSettings {
    pub sandbox: SandboxMode,
    /// For all commands together.
    pub memory: u64,
    pub tasks: u64,
    /// How long an unused file stays in the scratch folder.
    pub scratch_kept_for: std::time::Duration,
}

impl CommandSettings {
    pub fn of(config: &Config) -> Self {
        let shell = config.family(SHELL);
        let memory = shell.value(|table| &table.memory).map(|bytes| bytes as u64);
        Self {
            sandbox: shell.value(|table| &table.sandbox).unwrap_or_default(),
            memory: memory.unwrap_or_else(|| crate::platform::total_memory() / 4 * 3),
            scratch_kept_for: config.file.history.keep,
            tasks: shell.value(|table| &table.tasks).map_or(u64::MAX, |tasks| tasks.get().into()),
        }
    }
}
