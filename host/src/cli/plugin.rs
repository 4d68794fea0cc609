//! `plugin`.

use super::{call, download, printable, say, scaffold};
use crate::config::ownership::{create_private_folder, write_private_file};
use crate::config::{Config, Flags, PluginTable};
use crate::dispatch::Dispatcher;
use crate::registry::{BUILT_IN_NAMES, built_ins, check_plugin_name, plugin_files};
use crate::wasm::{Code, Host};
use anyhow::{Context, Result, bail};
use std::path::Path;
use std::sync::Arc;
use toml_edit::{DocumentMut, Item};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a Rust project for a new plugin, in the folder NAME
    New { name: String },
    /// Install a plugin and pin its digest. This grants it nothing
    #[command(
        after_help = "Examples:\n  combined-mcp plugin add ./notes.wasm\n  combined-mcp plugin add oci://registry.example.com/team/notes:1.0"
    )]
    Add {
        /// A file, an https:// URL or an oci:// reference
        source: String,
        /// [default: from SOURCE]
        #[arg(long)]
        name: Option<String>,
        /// Refuse any other bytes
        #[arg(long, value_name = "DIGEST")]
        sha256: Option<String>,
        /// Replace a plugin of that name; the new one gets its grants
        #[arg(long)]
        replace: bool,
    },
    /// List the plugins, with their digests and grants
    List,
    /// Show a plugin's tools, imports and digest, and the TOML to paste
    Inspect {
        #[arg(value_name = "FILE_OR_NAME")]
        which: String,
    },
    /// Delete a plugin's file and its pin
    Remove { name: String },
}

impl Command {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        match self {
            Self::New { name } => scaffold::write(&name, flags),
            Self::Add { source, name, sha256, replace } => {
                add(&Config::load(flags)?, &source, name, sha256.as_deref(), replace).await
            }
            Self::Inspect { which } => inspect(&Config::load(flags)?, &which).await,
            Self::Remove { name } => remove(&Config::load(flags)?, &name),
            Self::List => unreachable!("it runs with the tools loaded"),
        }
    }
}

pub async fn list(config: &Config, dispatcher: &Dispatcher) -> Result<bool> {
    let (catalog, files) =
        (dispatcher.registry.complete().await, plugin_files(&config.locations.plugins));
    let built_in = BUILT_IN_NAMES
        .into_iter()
        .filter(|name| !files.contains_key(*name))
        .map(|name| (name, "built-in"));
    for (name, origin) in built_in.chain(files.keys().map(|name| (name.as_str(), "file"))) {
        let state = match catalog.families.iter().find(|family| family.name() == name) {
            Some(family) => {
                let (digest, tools) =
                    (family.digest().unwrap_or_default(), family.manifest().tools.len());
                format!("{digest:.12}  {tools:>2} tools  {}", family.grants().summary().join("; "))
            }
            None if config.file.plugins.get(name).is_some_and(|table| !table.enabled) => {
                "disabled".to_owned()
            }
            None => "refused".to_owned(),
        };
        say!("{}", printable(format!("{name:<20} {origin:<9} {state}").trim_end()))?;
    }
    catalog.complaints().iter().for_each(|complaint| tracing::warn!("{complaint}"));
    Ok(true)
}

async fn add(
    config: &Config,
    source: &str,
    name: Option<String>,
    pin: Option<&str>,
    replace: bool,
) -> Result<()> {
    let name = name.unwrap_or_else(|| download::default_name(source));
    check_plugin_name(&name).context("give --name")?;
    let folder = &config.locations.plugins;
    let target = folder.join(format!("{name}.wasm"));
    // Either way, the newcomer would take over grants.
    if !replace && (target.exists() || BUILT_IN_NAMES.contains(&name.as_str())) {
        bail!(
            "there is a plugin named {name}; give another --name, or --replace to let this one have its grants"
        );
    }
    create_private_folder(folder).with_context(|| folder.display().to_string())?;
    // Hidden until it is whole, checked and pinned.
    let incoming = tempfile::Builder::new().prefix(".incoming-").tempfile_in(folder)?;
    download::fetch(source, incoming.as_file()).await?;
    let host = Host::new(config);
    let code = Arc::new(
        Code::from_file(incoming.path(), pin, &host).await.context("nothing was installed")?,
    );
    incoming.as_file().sync_all()?;
    set_pin(config, &name, Some(&code.description.digest))?;
    incoming.persist(&target)?;
    say!(
        "Installed {}, and pinned it in {}.",
        target.display(),
        config.locations.config.display()
    )?;
    describe(&name, &code, &host).await
}

fn remove(config: &Config, name: &str) -> Result<()> {
    let Some(path) = plugin_files(&config.locations.plugins).remove(name) else {
        let hint = if BUILT_IN_NAMES.contains(&name) {
            "; to turn a built-in off, set enabled = false in its table"
        } else {
            ""
        };
        bail!("there is no {name}.wasm in {}{hint}", config.locations.plugins.display());
    };
    std::fs::remove_file(&path)?;
    let has_table = config.file.plugins.contains_key(name) && set_pin(config, name, None)?;
    say!("Removed {}.", path.display())?;
    if has_table {
        say!(
            "[plugins.{name}] is still in the config, and would apply to the next plugin of that name."
        )?;
    }
    Ok(())
}

/// Keeps the rest of the file as it was written. Returns whether the plugin's table remains.
fn set_pin(config: &Config, name: &str, digest: Option<&str>) -> Result<bool> {
    let path = &config.locations.config;
    create_private_folder(path.parent().unwrap_or(path))?;
    let lock = std::fs::File::open(path.parent().unwrap_or(path))?;
    lock.lock()?;
    let mut document: DocumentMut =
        if path.exists() { std::fs::read_to_string(path)? } else { String::new() }.parse()?;
    let mut implied = toml_edit::Table::new();
    implied.set_implicit(true);
    let plugins = document.entry("plugins").or_insert(Item::Table(implied));
    let empty = if plugins.is_table() {
        toml_edit::table()
    } else {
        toml_edit::value(toml_edit::InlineTable::new())
    };
    let plugins = plugins.as_table_like_mut().context("plugins is not a table")?;
    let table = plugins
        .entry(name)
        .or_insert(empty)
        .as_table_like_mut()
        .context("the plugin's entry is not a table")?;
    match digest {
        Some(digest) => table.insert("sha256", toml_edit::value(digest)),
        None => table.remove("sha256"),
    };
    let remains = !table.is_empty();
    if !remains {
        plugins.remove(name);
    }
    write_private_file(path, document.to_string().as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(remains)
}

async fn inspect(config: &Config, which: &str) -> Result<()> {
    let host = Host::new(config);
    let is_path = which.contains('/') || which.ends_with(".wasm");
    let file = if is_path {
        Some(config.locations.current.join(which))
    } else {
        plugin_files(&config.locations.plugins).remove(which)
    };
    let code = match &file {
        Some(file) => {
            Code::from_file(file, None, &host).await.with_context(|| file.display().to_string())?
        }
        None => {
            built_ins()
                .find(|(name, _)| *name == which)
                .with_context(|| format!("there is no plugin named {which}"))?
                .1
        }
    };
    let name = Path::new(which).file_stem().unwrap_or_default().to_string_lossy();
    describe(&name, &Arc::new(code), &host).await
}

async fn describe(name: &str, code: &Arc<Code>, host: &Arc<Host>) -> Result<()> {
    let (manifest, digest, imports) =
        (&code.description.manifest, &code.description.digest, code.imports(host).await?);
    say!("sha256: {digest}")?;
    let sections: [(_, Vec<String>); 4] = [
        (
            "Tools",
            manifest.tools.iter().map(|definition| call::tool_line(&definition.tool)).collect(),
        ),
        ("Prompts", manifest.prompts.iter().map(|prompt| prompt.name.clone()).collect()),
        (
            "Resource templates",
            manifest
                .resource_templates
                .iter()
                .map(|template| template.uri_template.clone())
                .collect(),
        ),
        ("Imports", imports.clone()),
    ];
    for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        say!("\n{title}:")?;
        lines.iter().try_for_each(|line| say!("  {}", printable(line)))?;
    }

    say!(
        "\nIt gets only what its table in {} grants. Check this, then paste it:",
        host.locations.config.display()
    )?;
    say!("\n[plugins.{}]\nsha256 = \"{digest}\"", toml_edit::Key::new(name))?;
    // Parsed and written again, so that a plugin cannot slip another table into what is pasted.
    let needs = manifest
        .needs
        .parse::<toml::Table>()
        .ok()
        .filter(|needs| needs.clone().try_into::<PluginTable>().is_ok());
    let Some(needs) = needs else {
        return Ok(say!("# What it says that it needs is not a valid plugin table.")?);
    };
    for (key, value) in needs.iter().filter(|(key, _)| *key != "sha256") {
        say!("{}", printable(&format!("{key} = {value}")))?;
    }
    let hints = [
        ("wasi:filesystem/", "read = []   # or write"),
        ("wasi:http/", "hosts = []"),
        ("wasi:config/", "env = {}"),
        ("combined-mcp:plugin/run@", "run = []"),
        ("combined-mcp:plugin/store@", "store = true"),
    ];
    let usable = hints.iter().filter(|(import, _)| {
        needs.is_empty() && imports.iter().any(|name| name.starts_with(import))
    });
    Ok(usable.into_iter().try_for_each(|(_, line)| say!("# {line}"))?)
}
