//! The server's side of a stand-in: the user's own `ssh`, or git in a local repository.

use super::protocol::{Repository, Request, Service, frame};
use super::push;
use crate::denial::{Denial, Reason};
use crate::environment::variable;
use crate::grants::{Grants, NamedRemote};
use crate::network::origin::{Origin, Stream};
use crate::network::user_program;
use crate::paths;
use crate::repository::find_local_remote;
use crate::rules::{Remote, SshRemote};
use crate::text::shell_quoted;
use anyhow::{Context, Result};
use std::path::Path;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, WriteHalf};
use tokio::process::Command;
use tokio::sync::Mutex;

const MOST_REQUEST_BYTES: u64 = 16 << 10;
const FRAME_BYTES: usize = 64 << 10;
const FAILED: u8 = 128;

struct Frames(Mutex<WriteHalf<Stream>>);

impl Frames {
    async fn send(&self, kind: u8, bytes: &[u8]) -> Result<()> {
        let frame = [&[kind], &(bytes.len() as u32).to_be_bytes()[..], bytes].concat();
        Ok(self.0.lock().await.write_all(&frame).await?)
    }

    async fn send_all(&self, kind: u8, mut from: impl AsyncRead + Unpin) -> Result<()> {
        let mut bytes = Vec::with_capacity(FRAME_BYTES);
        while from.read_buf(&mut bytes).await? > 0 {
            self.send(kind, &bytes).await?;
            bytes.clear();
        }
        Ok(())
    }
}

pub async fn serve(origin: &Origin, client: Stream) -> Result<()> {
    let (from_git, to_git) = tokio::io::split(client);
    let (mut from_git, frames) = (BufReader::new(from_git), Frames(Mutex::new(to_git)));
    let mut line = String::new();
    (&mut from_git).take(MOST_REQUEST_BYTES).read_line(&mut line).await?;
    if let Err(error) = answer(origin, serde_json::from_str(&line)?, &mut from_git, &frames).await {
        let why = match error.downcast_ref::<Denial>() {
            Some(denial) => {
                origin.command.note(denial.clone());
                denial.reason.to_string()
            }
            None => format!("{error:#}"),
        };
        frames.send(frame::STDERR, format!("combined-mcp: {why}\n").as_bytes()).await?;
        frames.send(frame::EXIT, &[FAILED]).await?;
    }
    // Closing with bytes unread would reset the connection, and the last frames could be lost.
    tokio::io::copy(&mut from_git, &mut tokio::io::sink()).await?;
    Ok(())
}

async fn answer(
    origin: &Origin,
    request: Request,
    from_git: &mut (impl AsyncRead + Unpin),
    frames: &Frames,
) -> Result<()> {
    let grants = origin.command.access().grants;
    let (repository, service, wants_version_2) = match request {
        Request::Connect { repository, service, wants_version_2 } => {
            (repository, service, wants_version_2)
        }
        Request::Login(url) => {
            origin.command.note(missing_login(&grants, url)?);
            return frames.send(frame::EXIT, &[0]).await;
        }
    };
    let named = match repository {
        Repository::Ssh(remote) => named_ssh(&grants, remote)?,
        Repository::Local(path) => named_local(&grants, &path),
    };
    let Some(named) = named else { return frames.send(frame::DO_IT_YOURSELF, &[]).await };
    let mut command = other_end(&grants, &named.remote, service).await?;
    command.stderr(Stdio::piped()).env_remove("GIT_PROTOCOL");
    if wants_version_2 {
        command.env("GIT_PROTOCOL", "version=2");
    }
    let mut started = user_program::start(command)?;
    let child = &mut started.0;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((mut stdin, stdout), stderr) = pipes.context("no pipes")?;
    frames.send(frame::CONNECTED, &[]).await?;

    let feed = async {
        if service == Service::Push && !named.may_force {
            let commands = push::read_checked(origin, named, from_git).await?;
            let _ = stdin.write_all(&commands).await;
        }
        // If the other end has gone, its output and its exit code say why.
        let _ = tokio::io::copy(from_git, &mut stdin).await;
        drop(stdin);
        std::future::pending::<Result<()>>().await
    };
    let run = async {
        tokio::try_join!(
            frames.send_all(frame::STDOUT, stdout),
            frames.send_all(frame::STDERR, stderr)
        )?;
        let code = child.wait().await?.code().map_or(FAILED, |code| code as u8);
        frames.send(frame::EXIT, &[code]).await
    };
    tokio::select! {
        refused = feed => refused,
        ended = run => ended,
    }
}

fn missing_login(grants: &Grants, url: String) -> Result<Denial> {
    let remote = Remote::try_from(url).map_err(anyhow::Error::msg)?;
    Ok(match grants.named_remote(&remote) {
        Some(_) => Reason::LoginRefused(remote.to_string()).into(),
        None => grants.refuse_remote(&remote),
    })
}

/// None where the user has given commands their own way to log in.
fn named_ssh(grants: &Grants, asked: SshRemote) -> Result<Option<&NamedRemote>, Denial> {
    let asked = Remote::Ssh(asked);
    let named = grants.named_remote(&asked);
    let keys = grants.home.join(".ssh");
    let agent = variable("SSH_AUTH_SOCK").unwrap_or_default();
    let is_agent = |socket: &std::path::PathBuf| socket == "ssh-agent" || *socket == *agent;
    if named.is_none() && !grants.sockets.iter().any(is_agent) && grants.folder_of(&keys).is_none()
    {
        return Err(grants.refuse_remote(&asked));
    }
    Ok(named)
}

fn named_local<'a>(grants: &'a Grants, asked: &Path) -> Option<&'a NamedRemote> {
    let asked = paths::expand(asked, &grants.home, Path::new("/"));
    let found = find_local_remote(&asked)?;
    let mut spellings =
        [Some(&*found), found.parent().filter(|_| found.ends_with(".git"))].into_iter().flatten();
    spellings.find_map(|path| grants.named_remote(&Remote::Local(path.to_owned())))
}

/// It is for the repository as the config names it, never as the command did.
async fn other_end(grants: &Grants, remote: &Remote, service: Service) -> Result<Command> {
    let words = match remote {
        Remote::Local(path) => {
            let inner = path.join(".git");
            let folder = if inner.exists() { &inner } else { path };
            ["git", service.subcommand(), "--", &folder.to_string_lossy()]
                .map(str::to_owned)
                .to_vec()
        }
        Remote::Ssh(SshRemote { destination, port, path }) => {
            let script = format!("{} \"$@\"", users_ssh(grants).await);
            let options =
                ["sh", "-c", &script, "ssh", "-o", "BatchMode=yes", "-o", "SendEnv=GIT_PROTOCOL"];
            let mut words = options.map(str::to_owned).to_vec();
            words.extend(port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
            // git's own shell takes only this way of quoting.
            let quoted = path.replace('\'', r"'\''").replace('!', r"'\!'");
            words.extend([destination.clone(), format!("{} '{quoted}'", service.program())]);
            words
        }
        Remote::Http(_) => anyhow::bail!("{remote} has no program to run"),
    };
    user_program::command(&words, &grants.tool_writable)
}

/// As a shell command.
async fn users_ssh(grants: &Grants) -> String {
    if let Some(command) = variable("GIT_SSH_COMMAND") {
        return command;
    }
    match configured_ssh(grants).await {
        Some(command) => command,
        None => shell_quoted(&variable("GIT_SSH").unwrap_or("ssh".into())),
    }
}

/// A repository's own setting does not count, since a tool may have written it.
async fn configured_ssh(grants: &Grants) -> Option<String> {
    let words = ["git", "config", "--show-scope", "--null", "--get-all", "core.sshCommand"];
    let mut git = user_program::command(&words, &grants.tool_writable).ok()?;
    // The user's config may include other files for this project. Reading it runs nothing.
    if let Some(project) = &grants.project {
        git.env("GIT_DIR", project.root.join(".git"));
    }
    let listed = user_program::output(git, "").await.ok()?;
    let fields: Vec<_> = listed.split_terminator('\0').collect();
    let (settings, _) = fields.as_chunks();
    let [_, command] =
        settings.iter().rfind(|[scope, _]| ["system", "global", "command"].contains(scope))?;
    Some(command.to_string())
}
