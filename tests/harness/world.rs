//! A scratch machine: `home/`, the working directory `box/`, and `out/`, which nothing grants.

use super::{Client, Daemon};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

#[path = "../../plugins/build_command.rs"]
mod build_command;

const NOBODY: u32 = 65534;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn allow_lines(reply: &str) -> Vec<&str> {
    reply.lines().filter(|line| line.starts_with("combined-mcp allow ")).collect()
}

pub fn fixture(name: &str) -> PathBuf {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.arg("--quiet").current_dir(env!("CARGO_MANIFEST_DIR"));
        build_command::build_components(
            cargo,
            env!("PLUGIN_TARGET_DIR").as_ref(),
            &["word-count", "conformance", "foreign", "unruly"],
        )
    });
    BUILT.join(format!("{name}.wasm"))
}

pub struct World {
    _folder: tempfile::TempDir,
    pub top: PathBuf,
    binary: PathBuf,
    environment: BTreeMap<String, String>,
    /// Set if the server runs as another user than the test.
    user: Option<u32>,
}

impl World {
    pub fn new() -> Self {
        let world = Self::with_empty_cache();
        // Compiling every component anew in each test would take minutes.
        let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&shared).unwrap();
        world.link("../home/.cache/combined-mcp/compiled", shared);
        world
    }

    pub fn with_empty_cache() -> Self {
        rustix::process::umask(0o022.into());
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        ["home", "box", "out", "tmp"]
            .iter()
            .for_each(|name| fs::create_dir(top.join(name)).unwrap());
        let binary = env!("CARGO_BIN_EXE_combined-mcp").into();
        let mut world =
            Self { _folder: folder, top, binary, environment: BTreeMap::new(), user: None };
        world.env("HOME", world.text("../home"));
        world.env("TMPDIR", world.text("../tmp"));
        world.env("PATH", std::env::var("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        if let Some(url) = super::postgres::new_store() {
            world.env(super::postgres::URL_VARIABLE, url).config("");
        }
        world
    }

    /// The server is an ordinary user, and owns all that exists when it starts.
    pub fn unprivileged() -> Self {
        if !is_root() {
            return Self::new();
        }
        let mut world = Self::with_empty_cache();
        // The build folder may be out of that user's reach.
        let binary = world.top.join("combined-mcp");
        fs::hard_link(&world.binary, &binary)
            .or_else(|_| fs::copy(&world.binary, &binary).map(drop))
            .unwrap();
        (world.binary, world.user) = (binary, Some(NOBODY));
        world
    }

    pub fn env(&mut self, name: &str, value: impl Into<String>) -> &mut Self {
        self.environment.insert(name.to_owned(), value.into());
        self
    }

    /// Relative to `box/`.
    pub fn path(&self, relative: &str) -> PathBuf {
        relative
            .strip_prefix("../")
            .map_or_else(|| self.top.join("box").join(relative), |rest| self.top.join(rest))
            .components()
            .collect()
    }

    pub fn text(&self, relative: &str) -> String {
        self.path(relative).to_str().unwrap().to_owned()
    }

    fn with_parents(&self, relative: &str) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.with_parents(relative), contents).unwrap();
        self
    }

    pub fn link(&self, relative: &str, target: impl AsRef<Path>) -> &Self {
        symlink(target, self.with_parents(relative)).unwrap();
        self
    }

    pub fn chmod(&self, relative: &str, mode: u32) -> &Self {
        fs::set_permissions(self.path(relative), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    pub fn mode(&self, relative: &str) -> u32 {
        self.path(relative).metadata().unwrap().permissions().mode() & 0o7777
    }

    pub fn bytes(&self, relative: &str) -> Vec<u8> {
        fs::read(self.path(relative)).unwrap()
    }

    pub fn read(&self, relative: &str) -> String {
        String::from_utf8(self.bytes(relative)).unwrap()
    }

    pub fn exists(&self, relative: &str) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    pub const CONFIG: &str = "../home/.config/combined-mcp/config.toml";
    pub const TOKENS: &str = "../home/.config/combined-mcp/tokens.json";
    pub const PLUGINS: &str = "../home/.config/combined-mcp/plugins";
    pub const STORE: &str = "../home/.local/state/combined-mcp/store.db";
    pub const AUDIT: &str = "../home/.local/state/combined-mcp/audit.jsonl";

    /// `TOP` in the text stands for the world's folder.
    pub fn config(&self, toml: &str) -> &Self {
        let toml = toml.replace("TOP", self.top.to_str().unwrap());
        self.write(Self::CONFIG, toml + &super::postgres::config_table())
    }

    pub fn plugin(&self, name: &str) -> &Self {
        self.plugin_as(name, name)
    }

    pub fn plugin_as(&self, fixture_name: &str, name: &str) -> &Self {
        self.write(
            &format!("{}/{name}.wasm", Self::PLUGINS),
            fs::read(fixture(fixture_name)).unwrap(),
        )
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment).current_dir(self.path(""));
        if let Some(user) = self.user {
            let owner = format!("{user}:{user}");
            // Not inside `tmp`, where an earlier server's helper may still be deleting its folder.
            for arguments in [&["-hR", &owner, "home", "box", "out"][..], &[&owner, "tmp"]] {
                let mut chown = Command::new("chown");
                assert!(chown.args(arguments).current_dir(&self.top).status().unwrap().success());
            }
            command.uid(user).gid(user);
        }
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(arguments);
        command
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        succeed(self.command(arguments))
    }

    /// All the output of a command that must fail.
    #[track_caller]
    pub fn fail(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{arguments:?} gave {}: {text}",
            output.status
        );
        text
    }

    /// Runs a script outside any sandbox.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut command = self.program("sh");
        command.args(["-ec", script]);
        succeed(command)
    }

    /// Runs the `allow` lines of a reply in a shell, as the user would, from another folder.
    #[track_caller]
    pub fn paste(&self, reply: impl AsRef<str>) -> &Self {
        let lines = allow_lines(reply.as_ref());
        assert!(!lines.is_empty(), "there is no line to paste in:\n{}", reply.as_ref());
        let folder = self.binary.parent().unwrap().display();
        self.sh(&format!("cd ../out; PATH='{folder}':$PATH\n{}", lines.join("\n")));
        self
    }

    /// The line that a denial prints for the project in `box/`.
    pub fn allow_line(&self, grant: &str) -> String {
        let grant = grant.replace("TOP", self.top.to_str().unwrap());
        format!("combined-mcp allow --project {} {grant}", self.text(""))
    }

    /// A client of a server that starts in another folder.
    pub fn client_in(&self, relative: &str) -> Client {
        let mut command = self.command(&[]);
        command.current_dir(self.path(relative));
        Client::connect(command)
    }

    /// A repository in `box/` with an identity and one commit, of `a.txt`.
    pub fn repository(&self) -> &Self {
        self.identity()
            .sh("git init -q -b main; echo one > a.txt; git add .; git commit -qm first");
        self
    }

    pub fn identity(&self) -> &Self {
        self.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
    }

    pub fn client(&self) -> Client {
        self.client_with(&[])
    }

    pub fn client_with(&self, flags: &[&str]) -> Client {
        Client::connect(self.command(flags))
    }

    pub fn daemon(&self) -> Daemon {
        Daemon::spawn(self.command(&[]))
    }

    pub fn token(&self, flags: &[&str]) -> String {
        self.run(&[&["token", "create", "--name"], flags].concat()).trim().to_owned()
    }
}

#[track_caller]
fn succeed(mut command: Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(
        output.status.success(),
        "{:?} failed:\n{stdout}{}",
        command.get_args(),
        String::from_utf8_lossy(&output.stderr)
    );
    stdout
}
