//! The Landlock ruleset, and what each of its levels enforces.

use super::namespaces::View;
use crate::paths;
use crate::policy::Policy;
use anyhow::Result;
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::OFlags;
use std::path::PathBuf;

/// The levels from which Landlock itself guards these. Below them, seccomp does.
pub const TRUNCATION: u32 = 3;
pub const SIGNALS: u32 = 6;
pub const NAMED_SOCKETS: u32 = 9;
const TCP: u32 = 4;
const UDP: u32 = 10;

/// The Landlock ABI in use; 0 if there is none. `MCP_LANDLOCK_ABI` can only lower it.
#[allow(unsafe_code)]
pub fn sandbox_level() -> u32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory and only returns the version.
    let kernel = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, VERSION)
    };
    let forced =
        crate::environment::variable("MCP_LANDLOCK_ABI").and_then(|level| level.parse().ok());
    u32::try_from(kernel).unwrap_or(0).min(forced.unwrap_or(u32::MAX))
}

/// For `check`: what is guarded, and by what.
pub fn enforcement(level: u32, namespaces: bool, gate: bool) -> Vec<(&'static str, &'static str)> {
    const GATE: &str = "the gate";
    const UNGUARDED: &str = "NOT enforced";
    let gated = if gate { GATE } else { UNGUARDED };
    let isolated = |otherwise| if namespaces { "namespaces" } else { otherwise };
    let sockets = match (gate, level >= NAMED_SOCKETS) {
        (true, true) => GATE,
        (true, false) => "the gate; datagram ones are refused",
        (false, true) => "Landlock",
        (false, false) => "seccomp, which refuses them all",
    };
    let writing = match (gate, level) {
        (true, _) => GATE,
        (false, 1) => "Landlock, which at this level fails every rename between folders",
        (false, _) => "Landlock",
    };
    let by_gate_only = if gate { "the gate, for what the command made" } else { "refused" };
    vec![
        ("reading and running files", "Landlock"),
        ("writing files", writing),
        ("hooks, git's config, clients' files", gated),
        ("modes, owners, times, attributes", gated),
        (
            "deny, the server's own files",
            isolated("commands are refused while one is in their grant"),
        ),
        ("/tmp", isolated("refused; $TMPDIR works")),
        ("/dev/shm, terminals", isolated(by_gate_only)),
        ("tracing, /proc/PID/environ", "Landlock"),
        ("signals", isolated(if level >= SIGNALS { "Landlock" } else { gated })),
        ("priorities, System V IPC", isolated(gated)),
        ("others' command lines", isolated(UNGUARDED)),
        ("Unix sockets", sockets),
        ("hosts, private addresses, secrets", gated),
        ("network = false, io_uring, keyrings", "seccomp"),
        ("seeing that a path exists", UNGUARDED),
    ]
}

pub fn ruleset(policy: &Policy, view: &View) -> Result<RulesetCreated> {
    // Rights from later levels stay unhandled until they have been tested.
    let abi = ABI::from(policy.level.min(NAMED_SOCKETS) as i32);
    let all = AccessFs::from_all(abi);
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(all)?;
    if policy.level >= SIGNALS {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    // The helper makes every connection, so whatever slips past it finds no right here.
    if policy.gate && policy.level >= TCP {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    if policy.gate && policy.level >= UDP {
        ruleset = ruleset.handle_access(AccessNet::ConnectSendUdp)?;
    }
    let mut ruleset = ruleset.create()?;
    let read = AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::Execute;
    let everything = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    // The gate makes every change, so whatever slips past it finds no right here.
    let beside_gate = all & (read | AccessFs::ResolveUnix);
    let private: Vec<_> = view.private_folder().into_iter().map(Into::into).collect();
    let in_grants = if policy.gate { beside_gate } else { everything };
    let groups: [(&[PathBuf], _); 8] = [
        (&policy.read, read),
        (&policy.list, AccessFs::ReadDir.into()),
        (view.emptied(), AccessFs::ReadDir.into()),
        (&policy.write, in_grants),
        (&private, in_grants),
        (&policy.devices, everything),
        (view.devices(), everything),
        (&policy.sockets, all & AccessFs::ResolveUnix),
    ];
    for (paths, rights) in groups {
        // One that has gone, or has become a link, is simply not granted.
        for handle in paths.iter().filter_map(|path| paths::open(path, OFlags::PATH).ok()) {
            let is_folder =
                rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode).is_dir();
            let rights = if is_folder { rights } else { rights & AccessFs::from_file(abi) };
            if !rights.is_empty() {
                ruleset = ruleset.add_rule(PathBeneath::new(handle, rights))?;
            }
        }
    }
    Ok(ruleset)
}
