//! What a hosted server gets beside its table: folders of its own, and the files of its program.

use super::{Access, Granter, Grants};
use crate::config::{SandboxMode, Source};
use crate::project::folder_name;
use crate::rules::HostRule;
use std::path::PathBuf;

impl Granter<'_> {
    /// `own_folders` starts with its home.
    pub fn server_grants(
        &mut self,
        name: &str,
        own_folders: Vec<PathBuf>,
        program_files: &[PathBuf],
    ) -> Grants {
        let mut grants = Grants { own_folders, ..self.grants(name) };
        for path in program_files {
            // Inside a folder that it may write, a grant to read would take that right away.
            if path.canonicalize().is_ok_and(|real| grants.folder_of(&real).is_none()) {
                let source = Source::Table(grants.grantee.table());
                self.add_folder(&mut grants, path, Access::Read, source);
            }
        }
        grants
    }
}

impl Grants {
    pub fn is_server_without_hosts(&self) -> bool {
        self.grantee.is_server && self.hosts.is_empty() && self.secrets.is_empty()
    }

    /// The name of its temp folder. An installation must not find what the server has left in its own.
    pub fn temp_name(&self) -> String {
        match self.own_folders.first() {
            // It is short, since browsers put sockets there, whose paths may have only 108 bytes.
            Some(home) => folder_name(Some(home)),
            None => self.grantee.table(),
        }
    }

    /// For fetching this server's package into `home`: its hosts and the registries, but none of its
    /// files, variables or secrets.
    pub fn for_installing(&self, home: PathBuf) -> Self {
        // The basic sandbox cannot hold it to a list.
        let is_basic = self.commands.sandbox == SandboxMode::Basic;
        let hosts = if is_basic { HostRule::every_public() } else { HostRule::registries() };
        Self {
            grantee: self.grantee.clone(),
            own_folders: vec![home],
            network: true,
            hosts: self.hosts.iter().cloned().chain([hosts]).collect(),
            commands: self.commands,
            home: self.home.clone(),
            own: self.own.clone(),
            ..Self::default()
        }
    }
}
