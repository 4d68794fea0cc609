//! A component with its config: the `Family` that dispatch calls.

use super::code::{Code, Compiled};
use super::engine::PluginHost;
use super::instance::Instances;
use super::setup::Setup;
use super::{convert, foreign};
use crate::call::Call;
use crate::family::{Answer, Completion, Family, Manifest, Reply, Stop, all_completions};
use crate::grants::Grants;
use rmcp::model::{CompletionInfo, GetPromptResult, JsonObject, Resource, ResourceContents};
use std::sync::Arc;

#[derive(Clone)]
pub struct Plugin {
    code: Arc<Code>,
    instances: Arc<Instances>,
    /// Replaces the code's own manifest.
    dynamic: Option<Arc<Manifest>>,
}

/// Calls one function of an exported interface on a fresh instance.
macro_rules! call_export {
    ($instances:expr, $compiled:expr, $call:expr, $interface:ident.$function:ident($($argument:ident),*)) => {
        $instances.run($compiled, $call, move |compiled, store, instance| {
            Box::pin(async move {
                let Some(exports) = &compiled.$interface else {
                    wasmtime::bail!("it does not export {}", stringify!($interface));
                };
                exports.load(&mut *store, &instance)?.$function(store, $(&$argument),*).await
            })
        })
    };
}

impl Plugin {
    pub fn new(code: Arc<Code>, setup: Setup, host: Arc<PluginHost>) -> Self {
        Self { code, instances: Instances::new(setup, host), dynamic: None }
    }

    pub fn runs(&self, code: &Arc<Code>, setup: &Setup) -> bool {
        Arc::ptr_eq(&self.code, code) && self.instances.setup.is_same_as(setup)
    }

    /// Asks the plugin what it offers now, with its grants read-only.
    pub async fn describe(&self) -> Result<Manifest, Stop> {
        describe(&self.instances, self.compiled().await?).await
    }

    /// The same plugin, listed with what `describe` gave.
    pub fn with_manifest(&self, manifest: Arc<Manifest>) -> Self {
        Self { dynamic: Some(manifest), ..self.clone() }
    }

    async fn compiled(&self) -> Result<Arc<Compiled>, Stop> {
        let compiled = self.code.compiled(&self.instances.host).await;
        compiled.map_err(|error| {
            Stop::Failed(format!("The plugin {} cannot run: {error:#}", self.name()))
        })
    }
}

pub async fn describe(
    instances: &Arc<Instances>,
    compiled: Arc<Compiled>,
) -> Result<Manifest, Stop> {
    let json = call_export!(instances, compiled, &Call::internal(), tools.call_describe()).await?;
    convert::parse("manifest", &json)
}

impl Family for Plugin {
    fn name(&self) -> &str {
        &self.grants().grantee.family
    }

    fn grants(&self) -> &Arc<Grants> {
        &self.instances.setup.grants
    }

    fn digest(&self) -> Option<&str> {
        Some(&self.code.description.digest)
    }

    fn manifest(&self) -> &Manifest {
        self.dynamic.as_deref().unwrap_or(&self.code.description.manifest)
    }

    fn call_tool<'a>(
        &'a self,
        name: &'a str,
        arguments: &'a JsonObject,
        call: &'a Arc<Call>,
    ) -> Answer<'a, Reply> {
        Box::pin(async move {
            let compiled = self.compiled().await?;
            let mut functions = self.code.description.functions.iter().flatten();
            if let Some(function) = functions.find(|function| function.tool == name).cloned() {
                let arguments = arguments.clone();
                let work = self.instances.run(compiled, call, move |_, store, instance| {
                    Box::pin(foreign::call(function, arguments, store, instance))
                });
                return work.await?;
            }
            let (name, arguments) = (name.to_owned(), json(arguments));
            let work = self.instances.run(compiled, call, move |compiled, store, instance| {
                Box::pin(async move {
                    let tools = compiled.tools.as_ref();
                    let Some(tools) = tools else { wasmtime::bail!("it does not export tools") };
                    let tools = tools.load(&mut *store, &instance)?;
                    let mut reply = tools.call_call(&mut *store, &name, &arguments).await?;
                    if let Ok(reply) = &mut reply {
                        convert::fill_in_quotations(reply, &mut store.data_mut().reading);
                    }
                    Ok(reply)
                })
            });
            let reply = work.await?;
            convert::reply(reply.map_err(convert::stop)?)
        })
    }

    fn get_prompt<'a>(
        &'a self,
        name: &'a str,
        arguments: JsonObject,
        call: &'a Arc<Call>,
    ) -> Answer<'a, GetPromptResult> {
        Box::pin(async move {
            let (compiled, name, arguments) =
                (self.compiled().await?, name.to_owned(), json(&arguments));
            let messages =
                call_export!(self.instances, compiled, call, prompts.call_get(name, arguments))
                    .await?;
            let messages = messages.map_err(convert::stop)?.into_iter().map(convert::message);
            messages.collect::<Result<_, _>>().map(GetPromptResult::new)
        })
    }

    fn has_remote_folder(&self) -> bool {
        *self.instances.has_remote_folder
    }

    fn has_resources(&self) -> bool {
        self.code.description.has_resources
    }

    fn list_resources<'a>(&'a self, call: &'a Arc<Call>) -> Answer<'a, Vec<Resource>> {
        Box::pin(async move {
            let json =
                call_export!(self.instances, self.compiled().await?, call, resources.call_list())
                    .await?;
            convert::parse("resources", &json.map_err(Stop::Failed)?)
        })
    }

    fn read_resource<'a>(
        &'a self,
        uri: &'a str,
        call: &'a Arc<Call>,
    ) -> Answer<'a, Vec<ResourceContents>> {
        Box::pin(async move {
            let (compiled, uri) = (self.compiled().await?, uri.to_owned());
            let contents =
                call_export!(self.instances, compiled, call, resources.call_read(uri)).await?;
            Ok(contents.map_err(convert::stop)?.into_iter().map(convert::contents).collect())
        })
    }

    fn complete<'a>(
        &'a self,
        request: Completion,
        call: &'a Arc<Call>,
    ) -> Answer<'a, CompletionInfo> {
        Box::pin(async move {
            let compiled = self.compiled().await?;
            if compiled.completion.is_none() {
                return Ok(all_completions(Vec::new()));
            }
            let Completion { target, argument, value, filled, .. } = request;
            let filled = filled.to_string();
            call_export!(
                self.instances,
                compiled,
                call,
                completion.call_complete(target, argument, value, filled)
            )
            .await
            .map(all_completions)
        })
    }
}

fn json(arguments: &JsonObject) -> String {
    String::from_utf8(crate::json_text::encode(arguments)).expect("JSON is UTF-8")
}
