//! The names in /etc/hosts. A list that blocks advertisers has megabytes of them, so the file is read
//! again only when it has changed.

use crate::paths::Stamp;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::LazyLock;

#[derive(Default)]
struct HostsFile {
    stamp: Option<Stamp>,
    names: HashMap<IpAddr, Vec<String>>,
}

pub fn names_of(address: IpAddr) -> Vec<String> {
    static SYSTEM: LazyLock<Mutex<HostsFile>> = LazyLock::new(Mutex::default);
    SYSTEM.lock().names_of("/etc/hosts".as_ref(), address)
}

impl HostsFile {
    fn names_of(&mut self, path: &Path, address: IpAddr) -> Vec<String> {
        let stamp = Stamp::of(path);
        if stamp != self.stamp {
            let text = std::fs::read(path).unwrap_or_default();
            *self = Self { stamp, names: parse(&String::from_utf8_lossy(&text)) };
        }
        self.names.get(&address).cloned().unwrap_or_default()
    }
}

fn parse(text: &str) -> HashMap<IpAddr, Vec<String>> {
    let mut names: HashMap<IpAddr, Vec<String>> = HashMap::new();
    for line in text.lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        if let Some(address) = words.next().and_then(|first| first.parse().ok()) {
            names.entry(address).or_default().extend(words.map(str::to_ascii_lowercase));
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_the_file_holds_at_once() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (mut hosts, address) = (HostsFile::default(), "10.0.0.1".parse().unwrap());
        std::fs::write(&file, b"10.0.0.1 DB db.test # caf\xe9\r\n10.0.0.2 other\n").unwrap();
        assert_eq!(hosts.names_of(file.path(), address), ["db", "db.test"]);
        std::fs::write(&file, "10.0.0.1 wiki").unwrap();
        assert_eq!(hosts.names_of(file.path(), address), ["wiki"]);
    }
}
