//! `sockets`, where `ssh-agent` and `gpg-agent` stand for wherever those listen now.

use crate::environment::variable;
use crate::sandbox::draft::Draft;
use crate::sandbox::{find_program, server_temp};
use crate::text::percent_decoded;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The agent holds the private keys.
const PUBLIC_GPG_FILES: [&str; 4] = ["pubring.kbx", "pubring.gpg", "trustdb.gpg", "common.conf"];
const GPG_SOCKETS: [(&str, &str); 2] =
    [("agent-socket:", "S.gpg-agent"), ("keyboxd-socket:", "S.keyboxd")];

pub fn add_sockets(draft: &mut Draft) -> Result<()> {
    let ssh_agent = variable("SSH_AUTH_SOCK").map(PathBuf::from);
    for named in &draft.grants.sockets {
        match &ssh_agent {
            _ if named == Path::new("gpg-agent") => add_gpg(draft)?,
            Some(agent) if named == Path::new("ssh-agent") || named == agent => {
                draft.set("SSH_AUTH_SOCK", agent);
                draft.add_socket(agent);
            }
            _ => draft.add_socket(named),
        }
    }
    Ok(())
}

/// gpg writes lock files in its home even to sign, so it gets a copy that leads to the real agent.
fn add_gpg(draft: &mut Draft) -> Result<()> {
    let real =
        variable("GNUPGHOME").map_or_else(|| draft.grants.home.join(".gnupg"), PathBuf::from);
    let copy = draft
        .add_private_folder(&server_temp::root()?.join(&crate::random::short_id()[..8]), true)?;
    draft.set("GNUPGHOME", &copy);
    for name in PUBLIC_GPG_FILES {
        draft.watch_contents(&real.join(name));
        if let Some(file) = draft.trusted(&real.join(name)).filter(|file| file.is_file()) {
            std::fs::copy(file, copy.join(name))?;
        }
    }
    let Ok(gpgconf) = find_program("gpgconf", draft.grants) else { return Ok(()) };
    // gpg starts its agent on first use, which it cannot do from inside the sandbox.
    let uses_keyboxd = real.join("public-keys.d").exists();
    for daemon in ["gpg-agent"].into_iter().chain(uses_keyboxd.then_some("keyboxd")) {
        Command::new(&gpgconf).args(["--launch", daemon]).output()?;
    }
    let listed = Command::new(&gpgconf).arg("--list-dirs").output()?.stdout;
    for line in String::from_utf8_lossy(&listed).lines() {
        if let Some((path, name)) =
            GPG_SOCKETS.iter().find_map(|(key, name)| Some((line.strip_prefix(key)?, name)))
        {
            let socket = PathBuf::from(percent_decoded(path));
            std::os::unix::fs::symlink(&socket, copy.join(name))?;
            draft.add_socket(&socket);
        }
    }
    Ok(())
}
