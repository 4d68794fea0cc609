//! Every reason for which a call, or one step of it, is refused.

use crate::guard::Guarded;
use crate::guard::git_config::{Entry, Harm};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Reason {
    #[error("{0} is outside the granted folders")]
    OutsideGrants(PathBuf),
    #[error("{path} is outside the granted folders: {family} cannot reach this project, {project}")]
    ProjectOutOfReach { path: PathBuf, family: String, project: PathBuf },
    #[error("{0} leads outside the granted folders")]
    LinkLeadsOutside(PathBuf),
    #[error(
        "no folder is granted. Start the server in a project's folder, give --allow DIR or set allowed_dirs"
    )]
    NoProject,
    #[error("no folder is granted")]
    NoFolder,
    #[error("{0} is in a read-only folder")]
    ReadOnlyFolder(PathBuf),
    #[error("{0} cannot be changed by a read-only tool")]
    ReadOnlyTool(PathBuf),
    #[error("{0} matches deny in the config")]
    MatchesDeny(PathBuf),
    #[error("{path} cannot be moved, deleted or linked: {root} is the root of a grant")]
    GrantRoot { path: PathBuf, root: PathBuf },

    #[error("{0} is one of the server's own files, which no tool may reach")]
    OwnFile(PathBuf),
    #[error("{path} holds {own}, one of the server's own files")]
    HoldsOwnFile { path: PathBuf, own: PathBuf },
    #[error("{0} is a hard link to one of the server's own files")]
    HardLinkToOwnFile(PathBuf),
    #[error("{0} is in a .git folder, which only git may change")]
    InGitFolder(PathBuf),
    #[error("{0} {what}", what = guarded(*.1))]
    Planting(PathBuf, Guarded),
    #[error("{0} {what}", what = harm(.1))]
    ConfigChange(PathBuf, Harm),
    #[error(
        "{0} was not checked out, so git shows it as deleted: clients start programs from it, and the user never had this version. After reading it, the user can run git checkout on it in their own terminal"
    )]
    UntrustedCheckout(PathBuf),

    #[error("{host} is not among the hosts of [{table}]")]
    HostNotListed { host: String, table: String },
    #[error(
        "nothing listens at {0}. A server that your own commands start there is reached, but any other must be named"
    )]
    NothingListens(String),
    #[error("{0} asks for a login, and the user's own git has none that it accepts")]
    LoginRefused(String),
    #[error("a command may have at most {0} connections open to hosts that it reaches by name")]
    TooManyConnections(usize),
    #[error("the connection to {0} did not say which host it is for, as TLS and HTTP do")]
    NamelessConnection(String),
    #[error("the secret {name} could not be read: {why}")]
    SecretFailed { name: String, why: String },
    #[error(
        "the credential for {0} was not sent: it goes only over TLS, or to a server on loopback that the user started"
    )]
    NoTls(String),
    #[error(
        "the user's login to {0} is used only for downloads. To publish, the user can set a secret"
    )]
    OnlyDownloads(String),
    #[error("{0} is not among the remotes for which git may use the user's credentials")]
    RemoteNotListed(String),
    #[error("the push to {remote} {harm}")]
    ForcedPush { remote: String, harm: String },
    #[error(
        "without the gate, as in the basic sandbox, commands cannot be held to a list of hosts"
    )]
    HostsNeedGate,
    #[error("{0} is a private or special address, which must be named")]
    PrivateHost(String),
    #[error("this plugin may not run {0}")]
    ProgramNotListed(String),
    #[error("this plugin has no store")]
    NoStore,
    #[error("a read-only tool cannot change the store")]
    ReadOnlyStore,

    #[error(
        "{what} is withheld, since the server {server} has changed it or added it. To review that, the user can run `combined-mcp server approve {server}`"
    )]
    NotApproved { what: String, server: String },
    #[error("this server has no hosts, and so no network")]
    ServerHasNoNetwork,

    #[error("{0} is outside what commands may read")]
    CommandCannotRead(PathBuf),
    #[error(
        "commands may not list {0}. With namespaces they could (combined-mcp check says how to get them)"
    )]
    CannotList(PathBuf),
    #[error("{0} is outside what commands may write")]
    CommandCannotWrite(PathBuf),
    #[error("commands may not use the socket {0}")]
    SocketNotListed(PathBuf),
    #[error("commands have no network")]
    NoNetwork,
    #[error(
        "a plugin's programs, git's hooks among them, have no network. Run what downloads through executeShell first"
    )]
    ProgramsHaveNoNetwork,
    #[error(
        "a command can signal only its own processes. For one that another call started, use stopProcess"
    )]
    OtherProcess,
    #[error("{0} is in the real /tmp. The /tmp of these tools is their own, private one")]
    RealTmp(PathBuf),
    #[error("{0} is outside what commands may write. Use $TMPDIR for scratch files")]
    SharedTmp(PathBuf),
    #[error(
        "the command was stopped: all commands together held more than {0} bytes (memory in [shell])"
    )]
    OverMemory(u64),
    #[error(
        "the command was stopped: all commands together had more than {0} processes and threads (tasks in [shell])"
    )]
    OverTasks(u64),
    #[error(
        "the server's parent holds the one seccomp listener, as on WSL2, so commands cannot be kept from planting hooks and clients' files. They can run under Landlock alone"
    )]
    NoGate,
    #[error(
        "{0} must be hidden from commands, and there are no namespaces here to hide it in (combined-mcp check says how to get them). Move it out of the grant, or move its deny pattern to [plugins.fs], where it binds the file tools alone"
    )]
    CannotMask(PathBuf),
    #[error("unconfined works only over stdio, where the user is at the client")]
    UnconfinedOverHttp,
    #[error(
        "{0} belongs to another user, and commands have none of root's privileges. Run the server as that user"
    )]
    OtherUsersFolder(PathBuf),
    #[error(
        "this kernel has no Landlock (it needs Linux 5.13, with landlock in lsm=), so commands can run only unconfined"
    )]
    NoLandlock,
    #[error(
        "{0} would be one of the server's own files, and a command could create it. Move it out of the grant"
    )]
    OwnFileCouldBeCreated(PathBuf),

    #[error("{0} changes things, and the server runs with --read-only")]
    ReadOnlyServer(String),
    #[error("{tool} needs a token with the scope {scope}")]
    MissingScope { tool: String, scope: String },
    #[error("the {0} was not run, because the user did not allow it")]
    NotConfirmed(String),
    #[error(
        "the {0} needs the user's confirmation (ask in the config), and this client cannot ask for it"
    )]
    CannotConfirm(String),
    #[error(
        "your calls of this kind have used up their share: at most {running} running and {queued} waiting (server.limits.calls and queued_calls), and fewer while the server is busy. Wait for some to end, or cancel them"
    )]
    TooManyCalls { running: usize, queued: usize },
    #[error(
        "your background processes have used up their share: at most {0} (server.limits.processes), and fewer while others run many. Stop one first"
    )]
    TooManyProcesses(usize),
}

fn guarded(kind: Guarded) -> &'static str {
    match kind {
        Guarded::Hook => "is a git hook, or leads to one, and git would run it outside the sandbox",
        Guarded::GitConfig => "is git's config, which tools change only with `git config`",
        Guarded::ClientFile => {
            "holds a client's or editor's settings, or leads to them, and those start programs outside the sandbox"
        }
        Guarded::Staged => "belongs to an undo that is under way",
        Guarded::OwnProgram => "is the server's own program",
    }
}

fn harm(harm: &Harm) -> String {
    let Harm::Entry(Entry { key, value }) = harm else {
        return "would not be a config that can be vetted".to_owned();
    };
    if key == "core.hookspath" && value == ".husky/_" {
        return "may not get husky's hooks, since git would run them outside the sandbox. \
                To install them, the user can run `npx husky` in their own terminal"
            .to_owned();
    }
    let (key, value) = (format!("{key:.100}"), format!("{value:.100}"));
    format!(
        "may not get {key} = {value}, since that key could make git run a program outside the sandbox. \
         `git -c` sets it for one command; to keep it, the user can run the same command in their own terminal"
    )
}
