//! What git starts in the sandbox in place of `ssh`, a local repository's program or a credential helper.

use super::protocol::{Repository, Request, STAND_IN_ADDRESS, Service, frame};
use crate::rules::SshRemote;
use anyhow::{Context, Result, bail};
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

pub fn run(arguments: Vec<String>) -> Result<ExitCode> {
    let words: Vec<_> = arguments.iter().map(String::as_str).collect();
    let (asked, real) = match words[..] {
        // With this option git asks whether it has OpenSSH, and so may give a port.
        ["ssh", "-G", ..] => return Ok(ExitCode::SUCCESS),
        ["ssh", ref rest @ ..] => (ssh_request(rest), &words[..]),
        ["local", _git, subcommand, ref rest @ ..] => {
            (local_request(subcommand, rest), &words[1..])
        }
        ["credential", "get"] => return report_login(),
        ["credential", _] => return Ok(ExitCode::SUCCESS),
        _ => bail!("git runs this by itself"),
    };
    if let Some((repository, service)) = asked {
        let protocol = std::env::var("GIT_PROTOCOL").unwrap_or_default();
        let request = Request::Connect {
            repository,
            service,
            wants_version_2: protocol.contains("version=2"),
        };
        if let Some(code) = ask(&request)? {
            return Ok(code);
        }
    }
    Err(Command::new(real[0]).args(&real[1..]).exec())
        .with_context(|| format!("cannot run {}", real[0]))
}

/// git gives its options, the destination, and then a command such as `git-upload-pack 'path'`.
fn ssh_request(words: &[&str]) -> Option<(Repository, Service)> {
    let [options @ .., destination, command] = words else { return None };
    let port = options.iter().skip_while(|word| **word != "-p").nth(1);
    let (program, quoted) = command.split_once(' ')?;
    let path =
        quoted.strip_prefix('\'')?.strip_suffix('\'')?.replace(r"'\!'", "!").replace(r"'\''", "'");
    let (destination, port) = (destination.to_string(), port.and_then(|port| port.parse().ok()));
    Some((Repository::Ssh(SshRemote { destination, port, path }), Service::named(program)?))
}

fn local_request(subcommand: &str, words: &[&str]) -> Option<(Repository, Service)> {
    let [path] = words else { return None };
    let path = if path.starts_with("~/") { path.into() } else { std::path::absolute(path).ok()? };
    Some((Repository::Local(path), Service::named(&format!("git-{subcommand}"))?))
}

/// It gives git nothing, but the reply can then name the remote.
fn report_login() -> Result<ExitCode> {
    let input = io::read_to_string(io::stdin())?;
    let field = |name| input.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    ask(&Request::Login(format!(
        "{}://{}/{}",
        field("protocol="),
        field("host="),
        field("path=")
    )))?;
    Ok(ExitCode::SUCCESS)
}

/// None if the server leaves it to the real program.
fn ask(request: &Request) -> Result<Option<ExitCode>> {
    let Ok(mut server) = TcpStream::connect(STAND_IN_ADDRESS) else { return Ok(None) };
    server.set_nodelay(true)?;
    server.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes())?;
    let mut frames = BufReader::new(server.try_clone()?);
    loop {
        let mut head = [0; 5];
        frames.read_exact(&mut head).context("the server has gone")?;
        let [kind, length @ ..] = head;
        let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
        frames.read_exact(&mut bytes)?;
        match kind {
            frame::CONNECTED => {
                let mut server = server.try_clone()?;
                std::thread::spawn(move || {
                    let _ = io::copy(&mut BufReader::new(io::stdin()), &mut server);
                    server.shutdown(Shutdown::Write)
                });
            }
            frame::DO_IT_YOURSELF => return Ok(None),
            frame::STDOUT => io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?,
            frame::STDERR => io::stderr().write_all(&bytes)?,
            _ => return Ok(Some(bytes.first().copied().unwrap_or(1).into())),
        }
    }
}
