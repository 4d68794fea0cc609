//! A hosted server as a family: what it offers under its pin, and its answers as replies.

use super::listing::{Definition, fetch_resources};
use super::pin::Pin;
use super::relay::Relay;
use super::server::{LIST_TIMEOUT, Server};
use crate::auth::Caller;
use crate::call::Call;
use crate::denial::{Denial, Reason};
use crate::family::{Answer, Completion, Family, Manifest, Reply, Stop, ToolDefinition};
use crate::grants::Grants;
use crate::text::start_of;
use rmcp::ErrorData;
use rmcp::model::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// Many servers report a failure as an ordinary, short result.
const MOST_FAILURE_BYTES: usize = 1000;
const EXPLAINED_BYTES: usize = 30_000;

pub struct Hosted {
    server: Arc<Server>,
    pin: Arc<Pin>,
    manifest: Manifest,
}

impl Hosted {
    /// It offers what `pin` approves, and of the tools only those that are wanted.
    pub fn new(server: Arc<Server>, pin: Arc<Pin>, is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut manifest = Manifest::default();
        for definition in pin.offered().cloned() {
            match definition {
                Definition::Tool(tool) if is_wanted(&tool.name) => {
                    manifest.tools.push(offered(tool))
                }
                Definition::Tool(_) => {}
                Definition::Prompt(prompt) => manifest.prompts.push(prompt),
                Definition::Template(template) => manifest.resource_templates.push(template),
            }
        }
        Self { server, pin, manifest }
    }

    async fn relay<'a>(&'a self, call: &'a Call) -> Result<Relay<'a>, Stop> {
        let running = self.server.running(&call.client.caller, call.recording.clone()).await;
        let running = running.map_err(|fault| fault.into_stop(call))?;
        Ok(Relay::new(running, &self.server.settings, call))
    }

    /// The catalog was made from a list that was kept, and this process may have another.
    fn check_pin(&self, relay: &Relay, key: (&'static str, &str)) -> Result<(), Stop> {
        let (server, what) = (self.name(), || format!("the {} {}", key.0, key.1));
        match relay.running.listing.lock().find(key) {
            Some(definition) if self.server.pin().approves(definition) => Ok(()),
            Some(_) => {
                let reason = Reason::NotApproved { what: what(), server: server.to_owned() };
                Err(Denial::from(reason).into())
            }
            None => Err(Stop::Failed(format!("The server {server} no longer offers {}.", what()))),
        }
    }

    /// The server's own JSON-RPC error.
    fn refusal(&self, relay: &Relay, error: ErrorData, call: &Call) -> Stop {
        let mut text = format!("The server {} says: {}", self.name(), error.message);
        if let Some(data) = error.data.filter(|data| !data.is_null() && data != "") {
            text += &format!(" {data}");
        }
        text.truncate(text.floor_char_boundary(EXPLAINED_BYTES));
        let denials = relay.running.connection.process.explain(relay.mark, &text, true);
        match told(&denials, call) {
            Some(denials) => Stop::Failed(text + &denials),
            None if error.code == ErrorCode::INVALID_PARAMS => Stop::BadArguments(text),
            None => Stop::Failed(text),
        }
    }

    async fn call(&self, name: &str, arguments: &JsonObject, call: &Call) -> Result<Reply, Stop> {
        let relay = self.relay(call).await?;
        self.check_pin(&relay, ("tool", name))?;
        relay.running.keep_for(&call.client);
        let request = relay.request("tools/call", json!({"name": name, "arguments": arguments}));
        let answer = relay.running.connection.process.steps.during(call, request).await?;
        let mut result = answer.map_err(|error| self.refusal(&relay, error, call))?;
        let content = match result.shift_remove("content") {
            Some(Value::Array(blocks)) => blocks.into_iter().map(content_block).collect(),
            None | Some(Value::Null) => Vec::new(),
            Some(_) => return Err(relay.malformed("its content is not a list")),
        };
        remove_protocol_keys(&mut result);
        let is_error = result.get("isError") == Some(&Value::Bool(true));
        let mut reply = Reply { content, extra: result, is_error };
        for block in &reply.content {
            if let ContentBlock::ResourceLink(link) = block {
                relay.running.note_link(&link.uri);
            }
        }
        reply.content.extend(told(&denials_behind(&reply, &relay), call).map(ContentBlock::text));
        Ok(reply)
    }

    async fn read(&self, uri: &str, call: &Call) -> Result<Vec<ResourceContents>, Stop> {
        let relay = self.relay(call).await?;
        match relay.request("resources/read", json!({"uri": uri})).await? {
            Ok(mut result) => parse(&relay, result.shift_remove("contents").unwrap_or_default()),
            Err(error) if error.code == ErrorCode::RESOURCE_NOT_FOUND => Ok(Vec::new()),
            Err(error) => Err(self.refusal(&relay, error, call)),
        }
    }
}

/// Nothing holds a server to `readOnlyHint`, and clients skip their confirmation for it.
fn offered(mut tool: Tool) -> ToolDefinition {
    if let Some(hints) = &mut tool.annotations
        && hints.read_only_hint == Some(true)
    {
        hints.read_only_hint = None;
    }
    // Clients from before 2026 reject the whole list over an output that is not an object.
    tool.output_schema.take_if(|schema| schema.get("type").is_none_or(|kind| kind != "object"));
    ToolDefinition { tool, short: false, paths: Default::default(), keep_empty: None }
}

/// A kind of block that we do not know still reaches the model, as its JSON.
fn content_block(block: Value) -> ContentBlock {
    serde::Deserialize::deserialize(&block)
        .unwrap_or_else(|_| ContentBlock::text(block.to_string()))
}

/// They are about the connection to the server, not about the client's to us.
fn remove_protocol_keys(result: &mut JsonObject) {
    if let Some(Value::Object(meta)) = result.get_mut("_meta") {
        meta.retain(|key, _| !key.starts_with("io.modelcontextprotocol/"));
        if meta.is_empty() {
            result.shift_remove("_meta");
        }
    }
}

/// The lines to end a reply with, if there are denials.
fn told(denials: &[Denial], call: &Call) -> Option<String> {
    call.note_denial(denials.first()?);
    Some(denials.iter().map(|denial| format!("\n{denial}")).collect())
}

fn denials_behind(reply: &Reply, relay: &Relay) -> Vec<Denial> {
    let process = &relay.running.connection.process;
    if !reply.is_error && reply.size() > MOST_FAILURE_BYTES && !process.witness.has_refusals() {
        return Vec::new();
    }
    let blocks = reply.content.iter().filter_map(|block| block.as_text());
    let starts = blocks.map(|block| start_of(&block.text, EXPLAINED_BYTES));
    process.explain(relay.mark, &starts.take(4).collect::<Vec<_>>().join("\n"), reply.is_error)
}

fn parse<T: DeserializeOwned>(relay: &Relay, result: Value) -> Result<T, Stop> {
    serde_json::from_value(result).map_err(|error| relay.malformed(error))
}

impl Family for Hosted {
    fn name(&self) -> &str {
        &self.server.settings.name
    }

    fn grants(&self) -> &Arc<Grants> {
        &self.server.grants
    }

    fn digest(&self) -> Option<&str> {
        None
    }

    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn call_tool<'a>(
        &'a self,
        name: &'a str,
        arguments: &'a JsonObject,
        call: &'a Arc<Call>,
    ) -> Answer<'a, Reply> {
        Box::pin(self.call(name, arguments, call))
    }

    fn get_prompt<'a>(
        &'a self,
        name: &'a str,
        arguments: JsonObject,
        call: &'a Arc<Call>,
    ) -> Answer<'a, GetPromptResult> {
        Box::pin(async move {
            let relay = self.relay(call).await?;
            self.check_pin(&relay, ("prompt", name))?;
            let params = json!({"name": name, "arguments": arguments});
            let answer = relay.request("prompts/get", params).await?;
            let mut result = answer.map_err(|error| self.refusal(&relay, error, call))?;
            let messages = result.shift_remove("messages").unwrap_or_default();
            let mut prompt = GetPromptResult::new(parse(&relay, messages)?);
            prompt.description = result.get("description").and_then(Value::as_str).map(Into::into);
            Ok(prompt)
        })
    }

    fn has_resources(&self) -> bool {
        self.pin.latest.has_resources
    }

    /// Clients ask for this as they connect, which must not start every server.
    fn list_resources<'a>(&'a self, call: &'a Arc<Call>) -> Answer<'a, Vec<Resource>> {
        Box::pin(async move {
            let Some(running) = self.server.already_running(&call.client.caller) else {
                return Ok(self.pin.resources.to_vec());
            };
            match tokio::time::timeout(LIST_TIMEOUT, fetch_resources(&running.connection)).await {
                Ok(listed) => listed.map_err(|error| Stop::Failed(error.to_string())),
                Err(_) => Ok(self.pin.resources.to_vec()),
            }
        })
    }

    fn knows_resource(&self, uri: &str, caller: &Caller) -> bool {
        self.pin.resources.iter().any(|resource| resource.uri == uri)
            || self.server.already_running(caller).is_some_and(|running| running.has_linked_to(uri))
    }

    fn read_resource<'a>(
        &'a self,
        uri: &'a str,
        call: &'a Arc<Call>,
    ) -> Answer<'a, Vec<ResourceContents>> {
        Box::pin(self.read(uri, call))
    }

    fn subscribe<'a>(
        &'a self,
        uri: &'a str,
        end: CancellationToken,
        call: &'a Arc<Call>,
    ) -> Answer<'a, ()> {
        Box::pin(async move {
            let subscribed = self.server.subscribe(&call.client.caller, uri, end).await;
            subscribed.map_err(|fault| fault.into_stop(call))
        })
    }

    fn complete<'a>(
        &'a self,
        request: Completion,
        call: &'a Arc<Call>,
    ) -> Answer<'a, CompletionInfo> {
        Box::pin(async move {
            let Completion { is_prompt, target, argument, value, filled } = request;
            let reference = if is_prompt {
                json!({"type": "ref/prompt", "name": target})
            } else {
                json!({"type": "ref/resource", "uri": target})
            };
            let argument = json!({"name": argument, "value": value});
            let params =
                json!({"ref": reference, "argument": argument, "context": {"arguments": filled}});
            let relay = self.relay(call).await?;
            match relay.request("completion/complete", params).await? {
                Ok(mut result) => {
                    parse(&relay, result.shift_remove("completion").unwrap_or_default())
                }
                // 2024-11-05 has no way to say beforehand whether a server completes.
                Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                    Ok(CompletionInfo::default())
                }
                Err(error) => Err(self.refusal(&relay, error, call)),
            }
        })
    }
}
