//! Whose keys a caller sees.

use crate::project::Project;
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const NAME_PREFIX: &str = "name:";

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Project,
    Shared,
}

/// `name:NAME`, or an absolute path in which `%`, control characters and bytes that are not UTF-8
/// are percent-encoded.
#[derive(Clone, Eq, Hash, PartialEq)]
pub struct ProjectId(String);

impl ProjectId {
    pub fn of(project: &Project) -> Self {
        project.name.as_deref().map_or_else(|| Self::at(&project.main), Self::named)
    }

    pub fn named(name: &str) -> Self {
        Self(format!("{NAME_PREFIX}{name}"))
    }

    pub fn at(path: &Path) -> Self {
        let mut text = String::new();
        for chunk in path.as_os_str().as_bytes().utf8_chunks() {
            for letter in chunk.valid().chars() {
                if letter == '%' || letter.is_ascii_control() {
                    let _ = write!(text, "%{:02X}", u32::from(letter));
                } else {
                    text.push(letter);
                }
            }
            for byte in chunk.invalid() {
                let _ = write!(text, "%{byte:02X}");
            }
        }
        Self(text)
    }

    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let has_name = text.strip_prefix(NAME_PREFIX).is_some_and(|name| !name.is_empty());
        (has_name || text.starts_with('/')).then(|| Self(text.to_owned()))
    }

    pub fn is_name(&self) -> bool {
        self.0.starts_with(NAME_PREFIX)
    }
}

impl fmt::Display for ProjectId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// One plugin's shared keys, or its keys in one project.
///
/// Shared keys are under the plugin's bare name, where format 1 had them. No plugin's name has a
/// slash, so neither another plugin nor 0.1.0 can name a project's space.
#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Space(pub(super) String);

impl Space {
    pub fn new(plugin: &str, project: Option<&ProjectId>) -> Self {
        match project {
            Some(project) => Self(format!("{plugin}/{project}")),
            None => Self(plugin.to_owned()),
        }
    }

    pub fn plugin(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(plugin, _)| plugin)
    }

    pub fn project(&self) -> Option<ProjectId> {
        self.0.split_once('/').map(|(_, project)| ProjectId(project.to_owned()))
    }

    pub fn scope(&self) -> Scope {
        if self.0.contains('/') { Scope::Project } else { Scope::Shared }
    }
}

/// One plugin's shared keys, and over them those of at most one project.
pub struct View {
    pub shared: Space,
    pub own: Option<Space>,
    /// Where the project's keys were before it had a name. Keys found there are moved to the name.
    pub(super) former: Option<Space>,
}

impl View {
    pub fn new(plugin: &str, project: Option<&Project>) -> Self {
        // A linked worktree with a name of its own must not take the main worktree's keys away.
        let renamed =
            project.filter(|project| project.name.is_some() && project.name == project.main_name);
        let former = renamed.map(|project| Space::new(plugin, Some(&ProjectId::at(&project.main))));
        Self { former, ..Self::of(plugin, project.map(ProjectId::of).as_ref()) }
    }

    pub fn of(plugin: &str, project: Option<&ProjectId>) -> Self {
        let own = project.map(|project| Space::new(plugin, Some(project)));
        Self { shared: Space::new(plugin, None), own, former: None }
    }

    pub fn project(&self) -> Option<ProjectId> {
        self.own.as_ref()?.project()
    }

    /// With no project, every key is shared.
    pub fn space(&self, scope: Scope) -> &Space {
        match (scope, &self.own) {
            (Scope::Project, Some(own)) => own,
            _ => &self.shared,
        }
    }

    pub(super) fn space_beside(&self, space: &Space) -> Option<&Space> {
        match space.scope() {
            Scope::Project => Some(&self.shared),
            Scope::Shared => self.own.as_ref(),
        }
    }
}
