//! Hosting the fixture `server.pl`.

use super::World;
use std::path::PathBuf;

impl World {
    pub const SERVER: &str = "../out/server.pl";

    pub fn server_script(&self) -> &Self {
        self.write(Self::SERVER, include_str!("../fixtures/server.pl"))
    }

    /// The config, with the fixture as the server `demo`, and `more` in and after its table.
    pub fn hosting(&self, more: &str) -> &Self {
        self.hosting_with(&[], more)
    }

    pub fn hosting_with(&self, arguments: &[&str], more: &str) -> &Self {
        let command = [&["perl", "TOP/out/server.pl"], arguments].concat();
        self.server_script().config(&format!("[servers.demo]\ncommand = {command:?}\n{more}\n"))
    }

    /// Has each new server listed, however long that takes.
    pub fn pinned(&self) -> &Self {
        self.run(&["tools"]);
        self
    }

    pub fn server_home(&self, name: &str) -> PathBuf {
        let homes = self.path("../home/.cache/combined-mcp/homes").read_dir().unwrap();
        let is_it = |home: &PathBuf| {
            let folder = home.file_name().unwrap().to_str().unwrap();
            folder.strip_prefix(&format!("servers.{name}-")).is_some_and(|id| !id.contains('.'))
        };
        homes.map(|home| home.unwrap().path()).find(is_it).unwrap()
    }

    /// How often `demo` has been started.
    pub fn server_starts(&self) -> usize {
        std::fs::read_to_string(self.server_home("demo").join("starts")).unwrap().lines().count()
    }

    /// How many processes of the fixture there are.
    pub fn running_servers(&self) -> usize {
        let script = self.text(Self::SERVER);
        let runs_it = |process: &std::fs::DirEntry| {
            let words = std::fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
            words.split('\0').nth(1) == Some(&script)
        };
        std::fs::read_dir("/proc").unwrap().flatten().filter(runs_it).count()
    }
}
