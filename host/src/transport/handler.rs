//! MCP's requests as calls to the dispatcher. There is one handler for each session, or for each
//! request of a stateless client.

#![expect(
    deprecated,
    reason = "logging and resources/subscribe are deprecated, but older clients use them"
)]

use super::changes::next_change;
use super::exchange::Exchange;
use super::{arrival, revisions};
use crate::auth::Caller;
use crate::backpressure::Backpressure;
use crate::call::{Client, STATELESS};
use crate::dispatch::{Dispatcher, RequestError};
use crate::family::{Completion, Reply};
use crate::random::short_id;
use parking_lot::Mutex;
use rmcp::model::*;
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};
use serde_json::json;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

const MOST_SUBSCRIPTIONS: usize = 1000;
const MOST_URI_BYTES: usize = 8000;

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

pub struct Handler {
    dispatcher: Arc<Dispatcher>,
    /// These two are None where each HTTP request carries its own.
    caller: Option<Arc<Caller>>,
    backpressure: Option<Arc<Backpressure>>,
    session: Arc<str>,
    session_end: CancellationToken,
    _ends_session: DropGuard,
    log_level: Arc<Mutex<LoggingLevel>>,
    /// Dropping a value ends that subscription at its hosted server.
    subscribed: Arc<Mutex<HashMap<String, DropGuard>>>,
    announcer: OnceLock<AbortOnDropHandle<()>>,
}

impl Handler {
    pub fn for_client(
        dispatcher: Arc<Dispatcher>,
        caller: Arc<Caller>,
        backpressure: Arc<Backpressure>,
    ) -> Self {
        Self { caller: Some(caller), backpressure: Some(backpressure), ..Self::new(dispatcher) }
    }

    pub fn new(dispatcher: Arc<Dispatcher>) -> Self {
        let session_end = CancellationToken::new();
        Self {
            dispatcher,
            caller: None,
            backpressure: None,
            session: short_id().into(),
            _ends_session: session_end.clone().drop_guard(),
            session_end,
            log_level: Arc::new(Mutex::new(LoggingLevel::Info)),
            subscribed: Arc::default(),
            announcer: OnceLock::new(),
        }
    }

    fn caller(&self, extensions: &Extensions) -> Answer<Arc<Caller>> {
        let sender = extensions.get::<Arc<Caller>>();
        sender
            .or(self.caller.as_ref())
            .cloned()
            .or_else(|| from_http_request(extensions))
            .ok_or_else(|| ErrorData::internal_error("The request has no caller.", None))
    }

    fn exchange(&self, context: Context) -> Answer<Exchange> {
        let caller = self.caller(&context.extensions)?;
        let request = context.extensions.get::<http::request::Parts>();
        let has_no_session =
            request.is_some_and(|request| !request.headers.contains_key("mcp-session-id"));
        let session = if has_no_session { STATELESS.into() } else { self.session.clone() };
        let backpressure =
            self.backpressure.clone().or_else(|| from_http_request(&context.extensions));
        let client = Client {
            caller,
            session,
            capabilities: context.client_capabilities().unwrap_or_default(),
            notices: None,
            backpressure: backpressure.unwrap_or_default(),
            session_end: self.session_end.clone(),
            request_end: None,
        };
        Ok(Exchange::new(context, client, *self.log_level.lock()))
    }
}

fn from_http_request<T: Clone + Send + Sync + 'static>(extensions: &Extensions) -> Option<T> {
    extensions.get::<http::request::Parts>()?.extensions.get().cloned()
}

pub fn tool_result(mut reply: Reply) -> CallToolResult {
    let mut result = if reply.is_error {
        CallToolResult::error(reply.content)
    } else {
        CallToolResult::success(reply.content)
    };
    result.structured_content = reply.extra.shift_remove("structuredContent");
    result.meta =
        reply.extra.shift_remove("_meta").and_then(|meta| serde_json::from_value(meta).ok());
    result
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        // All of them always, since a plugin that brings prompts or resources may come later.
        let capabilities = ServerCapabilities::builder()
            .enable_logging()
            .enable_completions()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_resources_subscribe()
            .enable_tools()
            .enable_tool_list_changed();
        let mut info = ServerConfig::new(capabilities.build());
        info.server_info = Implementation::new("combined-mcp", env!("CARGO_PKG_VERSION"));
        let catalog = self.dispatcher.registry.current();
        let folder =
            catalog.families.iter().find_map(|family| family.grants().working_directory.as_ref());
        info.instructions = folder
            .map(|folder| format!("Relative paths and commands start in {}.", folder.display()));
        info
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.dispatcher.registry.current().tool(name).map(|tool| tool.listed.clone())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(
            self.dispatcher.list_tools(&*self.caller(&context.extensions)?).await,
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Answer<CallToolResponse> {
        let revision = context.protocol_version().unwrap_or_default();
        let place = Mutex::new(arrival::take_place(&context.extensions));
        let (exchange, name) = (self.exchange(context)?, &request.name);
        let call = |client, arguments, input| {
            self.dispatcher.call_tool(client, name, arguments, input, place.lock().take())
        };
        let input = (request.input_responses, request.request_state);
        match exchange.run_rounds(request.arguments.unwrap_or_default(), input, call).await {
            Ok(Ok(reply)) => {
                exchange.count_as_unsent(reply.size());
                let mut result = tool_result(reply);
                revisions::fit_result(&mut result, &revision);
                Ok(result.into())
            }
            Ok(Err(input_required)) => Ok(input_required.into()),
            // Older revisions have no error code for this, and a model can act on a tool error.
            Err(error @ (RequestError::MissingCapability(_) | RequestError::Failed(_)))
                if !exchange.is_stateless =>
            {
                Ok(tool_result(Reply::error(error.to_string())).into())
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListPromptsResult> {
        let prompts = self.dispatcher.list_prompts(&*self.caller(&context.extensions)?).await;
        Ok(ListPromptsResult::with_all_items(
            prompts.into_iter().map(|prompt| prompt.listed).collect(),
        ))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Answer<GetPromptResponse> {
        let get = |client, arguments, input| {
            self.dispatcher.get_prompt(client, &request.name, arguments, input)
        };
        let input = (request.input_responses, request.request_state);
        let revision = context.protocol_version().unwrap_or_default();
        let mut outcome = self
            .exchange(context)?
            .run_rounds(request.arguments.unwrap_or_default(), input, get)
            .await?;
        for message in outcome.iter_mut().flat_map(|prompt| &mut prompt.messages) {
            revisions::fit_block(&mut message.content, &revision);
        }
        Ok(outcome.map_or_else(Into::into, Into::into))
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListResourcesResult> {
        let list = |client| async move { Ok(self.dispatcher.list_resources(&client).await) };
        Ok(ListResourcesResult::with_all_items(self.exchange(context)?.run(list).await?))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListResourceTemplatesResult> {
        let templates =
            self.dispatcher.list_resource_templates(&*self.caller(&context.extensions)?).await;
        Ok(ListResourceTemplatesResult::with_all_items(templates))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Answer<ReadResourceResponse> {
        let read = |client, _, input| self.dispatcher.read_resource(client, &request.uri, input);
        let outcome = self
            .exchange(context)?
            .run_rounds(JsonObject::new(), (request.input_responses, request.request_state), read)
            .await?;
        Ok(outcome.map_or_else(Into::into, |contents| ReadResourceResult::new(contents).into()))
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        context: Context,
    ) -> Answer<CompleteResult> {
        let (is_prompt, target) = match request.r#ref {
            Reference::Prompt(prompt) => (true, prompt.name),
            Reference::Resource(template) => (false, template.uri),
            _ => {
                return Err(ErrorData::invalid_params(
                    "ref is neither a prompt nor a resource.",
                    None,
                ));
            }
        };
        let filled =
            json!(request.context.and_then(|context| context.arguments).unwrap_or_default());
        let completion = Completion {
            is_prompt,
            target,
            argument: request.argument.name,
            value: request.argument.value,
            filled,
        };
        let mut found = self
            .exchange(context)?
            .run(|client| self.dispatcher.complete(client, completion))
            .await?;
        if found.values.len() > CompletionInfo::MAX_VALUES {
            found.values.truncate(CompletionInfo::MAX_VALUES);
            found.has_more = Some(true);
        }
        Ok(CompleteResult::new(found))
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Context) -> Answer<()> {
        *self.log_level.lock() = request.level;
        Ok(())
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> Answer<()> {
        if self.subscribed.lock().len() >= MOST_SUBSCRIPTIONS || request.uri.len() > MOST_URI_BYTES
        {
            let message = format!(
                "A session may subscribe to {MOST_SUBSCRIPTIONS} URIs of up to {MOST_URI_BYTES} bytes."
            );
            return Err(ErrorData::invalid_params(message, None));
        }
        let end = self.session_end.child_token();
        self.subscribed.lock().insert(request.uri.clone(), end.clone().drop_guard());
        let subscribe = |client| self.dispatcher.subscribe(client, &request.uri, end);
        Ok(self.exchange(context)?.run(subscribe).await?)
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> Answer<()> {
        self.subscribed.lock().remove(&request.uri);
        Ok(())
    }

    /// A client from before 2026 hears of changes for as long as its session lasts.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Ok(caller) = self.caller(&context.extensions) else { return };
        let (mut changes, subscribed) =
            (self.dispatcher.registry.changes(), self.subscribed.clone());
        let least = self.log_level.clone();
        let announce = async move {
            let is_subscribed = |uri: &str| subscribed.lock().contains_key(uri);
            let wants_log = |level| level as u8 >= *least.lock() as u8;
            loop {
                let notification =
                    next_change(&mut changes, &caller, is_subscribed, wants_log).await;
                let _ = context.peer.send_notification(notification).await;
            }
        };
        self.announcer.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(announce)));
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let caller = self.caller(&context.request_context().extensions)?;
        let mut changes = self.dispatcher.registry.changes();
        let end = CancellationToken::new();
        let _ends_subscriptions = end.clone().drop_guard();
        let (exchange, dispatcher) =
            (self.exchange(context.request_context().clone())?, self.dispatcher.clone());
        let uris = context.accepted().resource_subscriptions.clone().unwrap_or_default();
        let _subscribing = AbortOnDropHandle::new(tokio::spawn(async move {
            for uri in uris.iter().take(MOST_SUBSCRIPTIONS) {
                // The request has been acknowledged, so there is nobody to tell of a failure.
                let _ = exchange.run(|client| dispatcher.subscribe(client, uri, end.clone())).await;
            }
        }));
        loop {
            tokio::select! {
                // The sink turns away what was not asked for.
                notification = next_change(&mut changes, &caller, |_| true, |_| false) => {
                    let _ = context.sink().send(notification).await;
                }
                () = context.cancelled() => return Ok(()),
                () = self.dispatcher.closing.cancelled() => return Ok(()),
            }
        }
    }
}
