//! MCP with one process, through rmcp's client. Results and questions stay plain JSON, so that they
//! pass through as the server wrote them.

use super::fault::Fault;
use super::process::Process;
use super::routes::{Route, Routes};
use super::wire::Message;
use rmcp::model::*;
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, NotificationContext, PeerRequestOptions,
    RequestContext, RequestHandle, RunningService, Service, ServiceError,
    serve_client_with_lifecycle,
};
use rmcp::{ErrorData, Peer, RoleClient};
use serde::Deserialize;
use serde_json::{Value, json};
use std::convert::Infallible;
use std::sync::Arc;
use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::DropGuard;

/// Dropping it stops the process.
pub struct Connection {
    pub process: Arc<Process>,
    pub routes: Arc<Routes>,
    pub capabilities: ServerCapabilities,
    /// It speaks 2026-07-28.
    pub is_stateless: bool,
    service: RunningService<RoleClient, Questions>,
    _stops_process: DropGuard,
}

impl Connection {
    /// `initialize` comes first, since a server from before 2026 may exit at any other first request.
    /// One that has only the stateless revision refuses it, and is then asked its own way.
    pub async fn open(
        process: Arc<Process>,
        messages: mpsc::Receiver<Message>,
        routes: Arc<Routes>,
    ) -> Result<Self, Fault> {
        let stops_process = process.stop_when_dropped();
        let messages = Arc::new(Mutex::new(messages));
        let connect = |lifecycle| {
            let transport = Transport {
                process: process.clone(),
                routes: routes.clone(),
                messages: messages.clone(),
                is_connected: false,
            };
            Box::pin(serve_client_with_lifecycle(Questions(routes.clone()), transport, lifecycle))
        };
        let connected = match connect(ClientLifecycleMode::Initialize).await {
            Err(refusal @ ClientInitializeError::JsonRpcError(_)) => {
                let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
                connect(ClientLifecycleMode::Discover { preferred_versions }).await.or(Err(refusal))
            }
            other => other,
        };
        let service = match connected {
            Ok(service) => service,
            Err(ClientInitializeError::ConnectionClosed(_)) => return Err(process.death(0).await),
            Err(error) => {
                let error = error.to_string();
                return Err(process.fault(&format!("failed the handshake: {error:.500}"), 0));
            }
        };
        let info = service.peer().peer_info().expect("the handshake has given it");
        Ok(Self {
            process,
            routes,
            capabilities: info.capabilities.clone(),
            is_stateless: !info.protocol_version.has_initialize(),
            service,
            _stops_process: stops_process,
        })
    }

    /// With `route`, the request's progress goes there.
    pub async fn send(
        &self,
        method: &str,
        params: Value,
        meta: Option<RequestMetaObject>,
        route: Option<&Route>,
    ) -> Result<Pending, ServiceError> {
        let mut request = CustomRequest::new(method, Some(params));
        if let Some(route) = route {
            request.extensions.insert(ProgressToken(NumberOrString::Number(route.number)));
        }
        let options = meta.map(|meta| PeerRequestOptions::no_options().with_meta(meta));
        self.process.unsent.room().await;
        let request = ClientRequest::CustomRequest(request);
        let handle =
            self.service.send_cancellable_request(request, options.unwrap_or_default()).await?;
        Ok(Pending { handle, is_answered: false })
    }

    /// For a request of our own.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, ServiceError> {
        self.send(method, params, None, None).await?.answer().await
    }
}

/// A request that is on its way. Dropping it tells the server to stop work on it.
pub struct Pending {
    handle: RequestHandle<RoleClient>,
    is_answered: bool,
}

impl Pending {
    /// Dropping this future loses nothing.
    pub async fn answer(&mut self) -> Result<Value, ServiceError> {
        let answer = (&mut self.handle.rx).await;
        self.is_answered = true;
        match answer.unwrap_or(Err(ServiceError::TransportClosed))? {
            ServerResult::CustomResult(CustomResult(result)) => Ok(result),
            _ => Err(ServiceError::UnexpectedResponse),
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.is_answered
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(cancel(self.handle.peer.clone(), self.handle.id.clone()));
        }
    }
}

async fn cancel(peer: Peer<RoleClient>, id: RequestId) {
    let _ = peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await;
}

/// Answers the server's own requests.
struct Questions(Arc<Routes>);

impl Service<RoleClient> for Questions {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let ServerRequest::CustomRequest(CustomRequest { method, params, .. }) = request else {
            return Ok(ClientResult::empty(()));
        };
        if !["elicitation/create", "sampling/createMessage"].contains(&method.as_str()) {
            return Err(ErrorData::new(
                ErrorCode::METHOD_NOT_FOUND,
                format!("{method:.100}"),
                None,
            ));
        }
        let asking = self.0.ask(json!({"method": method, "params": params}));
        let answer = context.ct.run_until_cancelled(asking).await.unwrap_or(Ok(Value::Null))?;
        Ok(ClientResult::CustomResult(CustomResult(answer)))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    /// The same for every client, since a server may choose its tools by it. There are no roots:
    /// servers take those for grants, in the place of their own arguments.
    fn get_info(&self) -> ClientConfig {
        let capabilities = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}});
        let capabilities = serde_json::from_value(capabilities).expect("they are capabilities");
        let us = Implementation::new("combined-mcp", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(capabilities, us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}

struct Transport {
    process: Arc<Process>,
    routes: Arc<Routes>,
    /// Shared, since a second handshake may follow the first.
    messages: Arc<Mutex<mpsc::Receiver<Message>>>,
    is_connected: bool,
}

impl Transport {
    /// rmcp hands each notification to a task of its own, where it could fall behind the answer
    /// that it came before. So it gets only those that it needs itself.
    fn for_rmcp(&mut self, message: Message) -> Option<ServerJsonRpcMessage> {
        Some(match message {
            Message::Response { id, result } => {
                // The first answer is the handshake's, which rmcp itself must read.
                let typed =
                    if self.is_connected { None } else { ServerResult::deserialize(&result).ok() };
                self.is_connected = true;
                let result = typed.unwrap_or(ServerResult::CustomResult(CustomResult(result)));
                JsonRpcMessage::response(result, id)
            }
            Message::Error { id, error } => JsonRpcMessage::error(error, id),
            Message::Request { id, method, .. } if method == "ping" => {
                JsonRpcMessage::request(ServerRequest::PingRequest(PingRequest::default()), id)
            }
            Message::Request { id, method, params } => {
                let request = ServerRequest::CustomRequest(CustomRequest::new(method, params));
                JsonRpcMessage::request(request, id)
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let cancelled = CancelledNotification::new(serde_json::from_value(params).ok()?);
                JsonRpcMessage::notification(cancelled.into())
            }
            Message::Notification { method, params } => {
                self.routes.deliver(&method, params);
                return None;
            }
        })
    }
}

impl rmcp::transport::Transport<RoleClient> for Transport {
    type Error = Infallible;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        if let JsonRpcMessage::Request(JsonRpcRequest { request, .. }) = &mut message {
            self.process.expect_answer();
            // rmcp tells its own token only after sending, when progress may have come already.
            match request.extensions_mut().remove::<ProgressToken>() {
                Some(token) => request.get_meta_mut().set_progress_token(token),
                None if self.is_connected => drop(request.get_meta_mut().remove("progressToken")),
                None => {}
            }
        }
        self.process.send(sonic_rs::to_vec(&message).expect("a message is plain data"));
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let message = self.messages.lock().await.recv().await?;
            if let Some(message) = self.for_rmcp(message) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
