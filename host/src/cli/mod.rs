//! The command line.

mod allow;
mod audit;
mod call;
mod check;
mod connect;
mod directory;
mod download;
mod history;
mod memory;
mod plugin;
mod scaffold;
mod serve;
mod server;
mod token;
mod undo;

use crate::config::{Config, Flags};
use crate::dispatch::Dispatcher;
use crate::registry::Registry;
use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

const EXAMPLES: &str = "\
Examples:
  combined-mcp                                  Serve this project at http://127.0.0.1:8000/mcp
  combined-mcp connect claude-code              Print the entry that adds it to a client
  combined-mcp call searchFiles '{\"pattern\": \"TODO\"}'
  combined-mcp allow fs read ~/reference        Let the file tools read a folder, in this project
  combined-mcp token create --name laptop --ttl 30d --scope fs:read --scope git
  combined-mcp check                            Show what each tool can reach";

/// One MCP server for files, shell, processes, git, web pages and memory, sandboxed by default.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// Run as if started in this folder
    #[arg(long, global = true, value_name = "DIR", help_heading = "Settings")]
    directory: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server (the default)
    Serve,
    /// List the tools
    Tools {
        /// Print their whole definitions
        #[arg(long)]
        json: bool,
    },
    /// Call a tool as a client would; exits 1 on a tool error
    Call(call::Call),
    /// Add a grant to the config, by default for this project only
    Allow(allow::Options),
    /// Create, list and revoke tokens for HTTP clients
    #[command(subcommand)]
    Token(token::Command),
    /// Write, install and inspect plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Run other MCP servers confined, behind this one
    #[command(subcommand)]
    Server(server::Command),
    /// Import, export or move what the memory tools store
    #[command(subcommand)]
    Memory(memory::Command),
    /// List this project's steps that changed files, or show one's diff
    History(history::Options),
    /// Take back what a step did to files and git; needs no server
    Undo(undo::Options),
    /// Show who called what, and what was refused
    Audit(audit::Options),
    /// Validate the config, and show what each tool can reach and what this kernel enforces
    Check,
    /// Print the entry that adds this server to a client
    Connect { client: connect::Client },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    // The server's own children. They must start fast, and with one thread.
    let done = match words.next().as_ref().and_then(|word| word.to_str()) {
        Some("__helper") => crate::platform::run_helper().map(|()| true),
        Some("__git") => {
            let words = words.map(|word| word.to_string_lossy().into_owned()).collect();
            match crate::network::run_stand_in(words) {
                Ok(code) => return code,
                Err(error) => Err(error),
            }
        }
        Some("__probe") => return crate::platform::run_probe(),
        Some("__compile") => crate::wasm::compile_stdin(words.next().is_some()).map(|()| true),
        _ => run(Arguments::parse()),
    };
    match done {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        // The reader has had enough, as `head` does.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// False if the command has reported a failure itself.
fn run(Arguments { command, directory, flags }: Arguments) -> Result<bool> {
    if let Some(directory) = directory {
        directory::enter(&directory, &flags)?;
    }
    start_logging();
    let config = || Config::load(&flags);
    match command.unwrap_or(Command::Serve) {
        Command::Serve => with_tools(config()?, serve::run),
        Command::Tools { json } => {
            with_tools(config()?, async |_, tools, _| call::list(&tools, json).await)
        }
        Command::Call(call) => {
            with_tools(config()?, async |_, tools, stop| call.run(&tools, &stop).await)
        }
        Command::Check => {
            with_tools(config()?, async |config, tools, _| check::run(&config, &tools).await)
        }
        Command::Plugin(plugin::Command::List) => {
            with_tools(config()?, async |config, tools, _| plugin::list(&config, &tools).await)
        }
        Command::Plugin(command) => runtime()?.block_on(command.run(&flags)).map(|()| true),
        Command::Server(command) => runtime()?.block_on(command.run(&flags)),
        Command::Allow(options) => options.run(&flags).map(|()| true),
        Command::Token(command) => command.run(&flags).map(|()| true),
        Command::Memory(command) => command.run(&config()?).map(|()| true),
        Command::History(options) => options.run(&config()?).map(|()| true),
        Command::Undo(options) => options.run(&config()?).map(|()| true),
        Command::Audit(options) => options.run(&flags).map(|()| true),
        Command::Connect { client } => connect::run(client, &config()?).map(|()| true),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "combined-mcp", &mut script);
            Ok(std::io::stdout().write_all(&script).map(|()| true)?)
        }
    }
}

fn start_logging() {
    use tracing::level_filters::LevelFilter;
    use tracing_subscriber::prelude::*;
    let level = crate::environment::variable("MCP_LOG")
        .and_then(|level| level.parse().ok())
        .unwrap_or(LevelFilter::INFO);
    // Only our own: libraries log whole requests, tokens and file contents included.
    let filter =
        tracing_subscriber::filter::Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let lines = tracing_subscriber::fmt::layer()
        .without_time()
        .with_target(false)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(filter).init();
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Runs `work` with the tools loaded, and leaves no process or temp file behind.
fn with_tools(
    config: Config,
    work: impl AsyncFnOnce(Config, Arc<Dispatcher>, CancellationToken) -> Result<bool>,
) -> Result<bool> {
    crate::sandbox::raise_open_file_limit();
    crate::platform::keep_usual_slack();
    // One client's calls gain nothing from more workers, and each hand-over between them costs time.
    let runtime = if config.stdio {
        runtime()?
    } else {
        tokio::runtime::Builder::new_multi_thread().enable_all().build()?
    };
    let done = runtime.block_on(async {
        let stop = CancellationToken::new();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signal, stop) = (signal(kind)?, stop.clone());
            tokio::spawn(async move { signal.recv().await.map(|()| stop.cancel()) });
        }
        // With a handler, a write past `ulimit -f` fails instead of killing the server.
        let _file_too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
        let dispatcher = Arc::new(Dispatcher::new(&config, Registry::start(config.clone())));
        dispatcher.recover_edits().await;
        let done = work(config, dispatcher.clone(), stop).await;
        dispatcher.registry.end_processes().await;
        done
    });
    // A write that has begun gets to finish.
    runtime.shutdown_timeout(Duration::from_secs(2));
    crate::sandbox::remove_temp_folder();
    done
}

/// `println!` that gives an error, rather than a panic, when the reader has gone.
macro_rules! say {
    ($($format:tt)*) => {
        std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{}\n", format_args!($($format)*)))
    };
}
use say;
