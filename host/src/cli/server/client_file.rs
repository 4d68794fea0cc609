//! Reading the servers out of a client's settings, as Claude, Cursor and VS Code save them.

use super::add::{anchor_program, is_this_program};
use crate::config::Locations;
use crate::environment::variable;
use crate::paths::expand;
use crate::rules::PROJECT;
use anyhow::{Context, Result, bail};
use regex::Regex;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Where each client keeps its servers, as JSON pointers.
const PLACES: [&str; 6] = [
    "/mcpServers",
    "/servers",
    "/mcp/servers",
    "/mcp.servers",
    "/settings/mcp/servers",
    "/customizations/vscode/mcp/servers",
];
const REMOTE_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];
const CONTAINER_ENGINES: [&str; 3] = ["docker", "podman", "nerdctl"];

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^{}]+)\}").expect("it is a regex"));

pub struct Found {
    pub name: String,
    /// The one project that the client has it in.
    pub project: Option<PathBuf>,
    /// Or why it cannot be hosted. That never quotes a value, which may be a token.
    pub entry: Result<Entry>,
}

pub struct Entry {
    pub command: Vec<String>,
    pub cwd: Option<String>,
    pub env: Vec<(String, Variable)>,
    pub is_enabled: bool,
    pub notes: Vec<String>,
}

pub enum Variable {
    Plain(String),
    /// From our own environment, by this name.
    Inherited(String),
}

pub fn read(file: &Path, at: &Locations) -> Result<Vec<Found>> {
    let text = std::fs::read_to_string(file).context("it cannot be read as UTF-8 text")?;
    let options = jsonc_parser::ParseOptions::default();
    let settings: Option<Value> =
        jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{FEFF}'), &options)
            .context("it is not valid JSON")?;
    let settings = settings.unwrap_or_default();
    let mut groups: Vec<_> =
        PLACES.iter().filter_map(|place| Some((None, settings.pointer(place)?))).collect();
    for (project, own) in settings["projects"].as_object().into_iter().flatten() {
        groups.extend(own.get("mcpServers").map(|servers| (Some(PathBuf::from(project)), servers)));
    }
    if groups.is_empty() {
        bail!("it has neither mcpServers nor servers");
    }
    let mut found = Vec::new();
    for (project, servers) in groups {
        let folder = project.clone().unwrap_or_else(|| workspace_of(file));
        for (name, written) in servers.as_object().context("its servers are not an object")? {
            let entry = entry(written, &folder, at);
            found.push(Found { name: name.clone(), project: project.clone(), entry });
        }
    }
    Ok(found)
}

/// The folder that the file's relative paths start in.
fn workspace_of(file: &Path) -> PathBuf {
    let folder = file.parent().unwrap_or(file);
    let is_clients = [".vscode", ".cursor"].iter().any(|name| folder.ends_with(name));
    folder.parent().filter(|_| is_clients).unwrap_or(folder).to_owned()
}

fn entry(written: &Value, workspace: &Path, at: &Locations) -> Result<Entry> {
    let words = command_words(written)?;
    let mut command = words.iter().map(|word| fill(word, workspace)).collect::<Result<Vec<_>>>()?;
    let cwd = written["cwd"].as_str().map(|cwd| fill(cwd, workspace)).transpose()?;

    let start = expand(
        in_workspace(cwd.as_deref().unwrap_or("."), workspace).as_ref(),
        &at.home,
        workspace,
    );
    // Its program stays this workspace's. Another project must not get to put its own in that place.
    let mut anchored: Vec<_> = command.iter().map(|word| in_workspace(word, workspace)).collect();
    anchor_program(&mut anchored, &start);
    for (index, (word, anchored)) in command.iter_mut().zip(anchored).enumerate() {
        if index == 0 || crate::hosted::is_script(anchored.as_ref()) {
            *word = anchored;
        }
    }
    let cwd = cwd.map(|cwd| {
        if cwd.starts_with(['$', '~']) { cwd } else { start.to_string_lossy().into_owned() }
    });

    let mut notes = Vec::new();
    let env = variables_of(written, workspace, at, &mut notes)?;
    let is_enabled = written["disabled"] != true && written["enabled"] != false;
    Ok(Entry { command, cwd, env, is_enabled, notes })
}

fn in_workspace(path: &str, workspace: &Path) -> String {
    path.replace(PROJECT, &workspace.to_string_lossy())
}

/// The program and its arguments, as they are written.
fn command_words(written: &Value) -> Result<Vec<String>> {
    let Some(program) = written["command"].as_str().filter(|program| !program.trim().is_empty())
    else {
        if REMOTE_KEYS.iter().any(|key| written.get(key).is_some()) {
            bail!("it is a remote server, and only stdio ones can be hosted");
        }
        bail!("it has no command");
    };
    let mut words = program_words(program.trim())?;
    match &written["args"] {
        Value::Null => {}
        Value::Array(arguments) => {
            for argument in arguments {
                words.push(scalar(argument).context("one of its args is not text")?);
            }
        }
        _ => bail!("its args are not a list"),
    }
    if is_this_program(&words) {
        bail!("it is this server itself");
    }
    // Instructions for Windows put this before npx.
    if words.len() > 2 && words[0] == "cmd" && words[1].eq_ignore_ascii_case("/c") {
        words.drain(..2);
    }
    if CONTAINER_ENGINES.iter().any(|engine| Path::new(&words[0]).ends_with(engine)) {
        bail!("it starts a container, which no sandbox of ours could hold");
    }
    Ok(words)
}

/// Those of `envFile`, and over them those of `env`.
fn variables_of(
    written: &Value,
    workspace: &Path,
    at: &Locations,
    notes: &mut Vec<String>,
) -> Result<Vec<(String, Variable)>> {
    let mut variables = Map::new();
    if let Some(file) = written["envFile"].as_str() {
        let path =
            expand(in_workspace(&fill(file, workspace)?, workspace).as_ref(), &at.home, workspace);
        match std::fs::read_to_string(&path) {
            Ok(text) => variables.extend(env_file(&text)),
            Err(error) => {
                notes.push(format!("its envFile {} is left out: {error}", path.display()))
            }
        }
    }
    match &written["env"] {
        Value::Null => {}
        Value::Object(own) => variables.extend(own.clone()),
        _ => bail!("its env is not an object"),
    }
    let mut env = Vec::new();
    for (name, value) in variables.into_iter().filter(|(_, value)| !value.is_null()) {
        let text = scalar(&value).with_context(|| format!("its variable {name} is not text"))?;
        let value = variable_value(&name, &text, workspace, notes)?;
        env.push((name, value));
    }
    Ok(env)
}

/// Cursor takes a whole command line in `command`.
fn program_words(program: &str) -> Result<Vec<String>> {
    let first = program.split_whitespace().next().unwrap_or(program);
    let is_path_with_spaces = first.contains(['/', '\\']) && !Path::new(first).is_file();
    if first == program || is_path_with_spaces {
        return Ok(vec![program.to_owned()]);
    }
    shlex::split(program).filter(|words| !words.is_empty()).context("its command has an open quote")
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn env_file(text: &str) -> Map<String, Value> {
    let setting = |line: &str| {
        let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
        let value = value.trim();
        let unquoted =
            ['"', '\''].iter().find_map(|mark| value.strip_prefix(*mark)?.rsplit_once(*mark));
        let value = unquoted.or(value.split_once(" #")).map_or(value, |(value, _)| value);
        (!name.starts_with('#')).then(|| (name.trim().to_owned(), value.into()))
    };
    text.trim_start_matches('\u{FEFF}').lines().filter_map(setting).collect()
}

/// A value that is only a reference stays one, so that what it refers to is not copied.
fn variable_value(
    name: &str,
    text: &str,
    workspace: &Path,
    notes: &mut Vec<String>,
) -> Result<Variable> {
    let whole = PLACEHOLDER.captures(text).filter(|found| found[0].len() == text.len());
    if let Some(inner) = whole.as_ref().map(|found| &found[1]) {
        if inner.starts_with("input:") {
            notes.push(format!(
                "the client asked you for {name}; now it comes from our environment"
            ));
            return Ok(Variable::Inherited(name.to_owned()));
        }
        let (source, default) = variable_reference(inner);
        if clients_own(inner, workspace).is_none()
            && (default.is_none() || variable(source).is_some())
        {
            return Ok(Variable::Inherited(source.to_owned()));
        }
    }
    fill(text, workspace).map(Variable::Plain)
}

/// The name and the default in `env:NAME`, `NAME` or `NAME:-default`.
fn variable_reference(inner: &str) -> (&str, Option<&str>) {
    let inner = inner.strip_prefix("env:").unwrap_or(inner);
    inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)))
}

fn clients_own(inner: &str, workspace: &Path) -> Option<String> {
    match inner {
        "workspaceFolder" | "workspaceRoot" | "cwd" | "CLAUDE_PROJECT_DIR" => {
            Some(PROJECT.to_owned())
        }
        "workspaceFolderBasename" => Some(workspace.file_name()?.to_string_lossy().into_owned()),
        "userHome" => variable("HOME"),
        "pathSeparator" | "/" => Some("/".to_owned()),
        _ => None,
    }
}

/// Fills in each `${…}` as the client would.
fn fill(text: &str, workspace: &Path) -> Result<String> {
    let (mut filled, mut end) = (String::new(), 0);
    for found in PLACEHOLDER.captures_iter(text) {
        let (whole, inner) = (found.get_match(), &found[1]);
        let (name, default) = variable_reference(inner);
        let value =
            clients_own(inner, workspace).or_else(|| variable(name)).or(default.map(Into::into));
        let value =
            value.with_context(|| format!("it needs ${{{name}}}, which has no value here"))?;
        filled.extend([&text[end..whole.start()], &value]);
        end = whole.end();
    }
    Ok(filled + &text[end..])
}
