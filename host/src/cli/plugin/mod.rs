//! `plugin`.

mod needs;

use super::{call, download, say, scaffold};
use crate::config::{Config, Flags, edit};

use crate::dispatch::Dispatcher;

use crate::private_files::create_private_folder;
use crate::registry::{BUILT_IN_NAMES, built_ins, check_plugin_name, plugin_files};
use crate::text::printable;
use crate::wasm::{Code, PluginHost};
use anyhow::{Context, Result, bail};
use std::path::Path;
use std::sync::Arc;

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
    /// Show a plugin's tools, imports and digest, and the grants that it asks for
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
                format!("{digest:.12}  {tools:>2} tools  {}", family.grants().summary())
            }
            None if !config.family(name).is_enabled() => "disabled".to_owned(),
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
    let host = PluginHost::new(config);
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
    describe(config, &name, &code, &host).await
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

/// Returns whether the plugin's table remains.
fn set_pin(config: &Config, name: &str, digest: Option<&str>) -> Result<bool> {
    let path = edit::table_path(None, name);
    edit::edit(&config.locations.config, |document| {
        let table = edit::table_at(document, &path)?;
        match digest {
            Some(digest) => edit::set_value(table, "sha256", digest.into()),
            None => drop(table.remove("sha256")),
        }
        edit::remove_if_empty(document, &path);
        Ok(edit::item_at(document, &path).is_some())
    })
}

async fn inspect(config: &Config, which: &str) -> Result<()> {
    let host = PluginHost::new(config);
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
            let (_, code) = built_ins()
                .find(|(name, _)| *name == which)
                .with_context(|| format!("there is no plugin named {which}"))?;
            code
        }
    };
    let name = Path::new(which).file_stem().unwrap_or_default().to_string_lossy();
    describe(config, &name, &Arc::new(code), &host).await
}

async fn describe(
    config: &Config,
    name: &str,
    code: &Arc<Code>,
    host: &Arc<PluginHost>,
) -> Result<()> {
    let (manifest, digest, imports) =
        (&code.description.manifest, &code.description.digest, code.imports(host).await?);
    say!("sha256: {digest}")?;
    let tools = manifest.tools.iter().map(|definition| call::tool_line(&definition.tool));
    let prompts = manifest.prompts.iter().map(|prompt| prompt.name.clone());
    let templates =
        manifest.resource_templates.iter().map(|template| template.uri_template.clone());
    let sections = [
        ("Tools", tools.collect()),
        ("Prompts", prompts.collect()),
        ("Resource templates", templates.collect()),
        ("Imports", imports.clone()),
    ];
    for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        say!("\n{title}:")?;
        lines.iter().try_for_each(|line| say!("  {}", printable(line)))?;
    }

    needs::suggest_grants(config, name, &manifest.needs, &imports)
}
