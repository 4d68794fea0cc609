//! `wasi:http` under `hosts`. The host never follows a redirect, so each hop is checked here.

use super::Context;
use crate::denial::Denial;
use crate::network::{Access, Encoding, Proxy, RouteError, Services, endpoint};
use crate::rules::HostRule;
use crate::sandbox::Sandbox;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::header::{HOST, HeaderValue};
use http_body_util::{BodyExt, StreamBody};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

/// On every request of a plugin, so that no combined-mcp daemon takes it for its own user's.
pub const PLUGIN_HEADER: &str = "x-combined-mcp-plugin";
const MOST_HOSTS_RECORDED: usize = 20;

#[derive(Clone)]
pub struct HttpCapability {
    context: Arc<Context>,
    /// For a plugin that needs nothing of the user's settings.
    services: Arc<Services>,
    sandbox: Arc<Sandbox>,
    /// The bytes of all request bodies so far.
    sent: Arc<AtomicUsize>,
}

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for HttpCapability {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        let hooks = self.clone();
        let timeout = options.and_then(|options| {
            Some(options.connect_timeout.unwrap_or_default() + options.first_byte_timeout?)
        });
        Box::new(async move {
            let sent = tokio::time::timeout(
                timeout.unwrap_or(hooks.context.timeout * 2),
                hooks.send(request),
            )
            .await;
            let response = sent.map_err(|_| Error::ConnectionReadTimeout)??;
            Ok((response, Box::new(async { Ok(()) }) as Pending<()>))
        })
    }
}

impl HttpCapability {
    pub fn new(context: Arc<Context>, services: Arc<Services>, sandbox: Arc<Sandbox>) -> Self {
        Self { context, services, sandbox, sent: Arc::default() }
    }

    async fn send(
        &self,
        request: http::Request<WasiBody>,
    ) -> Result<http::Response<WasiBody>, Error> {
        let (mut parts, body) = request.into_parts();
        // The name that is checked comes from the same parser as the name that is dialled.
        let url =
            url::Url::parse(&parts.uri.to_string()).map_err(|_| Error::HttpRequestUriInvalid)?;
        let (host, port) = endpoint(&url).ok_or(Error::HttpRequestUriInvalid)?;
        self.record(format!("{host}:{port}"));
        let failed = |error| failure(format!("{error:#}"));
        let access = self.access().await;
        let route = match access.route(&host, port, Proxy::for_url(&url).map_err(failed)?).await {
            Ok(route) => route,
            Err(RouteError::Denied(denial)) => return Err(self.refuse(&denial)),
            Err(other) => return Err(failure(other.to_string())),
        };
        // A tunnel would carry bytes that nothing here has seen.
        if parts.method == http::Method::CONNECT {
            return Err(Error::HttpRequestMethodInvalid);
        }
        parts.headers.remove(HOST);
        parts.headers.insert(PLUGIN_HEADER, HeaderValue::from_static("1"));

        let limits = &self.context.limits;
        let body = self.collect(body).await?;
        let client =
            access.services.clients.get(&route, Encoding::Decompressed).await.map_err(failed)?;
        let mut request = client.request(parts.method, url).headers(parts.headers);
        if !body.is_empty() {
            request = request.body(body);
        }
        let response = request.send().await.map_err(explain)?;
        Ok(bounded(response, limits.fetch_body))
    }

    async fn access(&self) -> Access {
        let grants = self.context.files.grants.clone();
        let services = if grants.hosts.contains(&HostRule::registries()) {
            self.sandbox.services().await
        } else {
            self.services.clone()
        };
        Access::of_plugin(grants, services, &self.context.call.client.caller.id)
    }

    /// The host holds a request's body, so all those of a call count against the plugin's memory.
    async fn collect(&self, mut body: WasiBody) -> Result<Vec<u8>, Error> {
        let (limit, mut bytes) = (self.context.limits.request, Vec::new());
        while let Some(frame) = body.frame().await {
            let chunk = frame?.into_data().unwrap_or_default();
            if bytes.len() + chunk.len() > limit {
                return Err(failure(format!(
                    "the request is over {limit} bytes (server.limits.request)"
                )));
            }
            if self.sent.fetch_add(chunk.len(), Ordering::Relaxed) > self.context.memory {
                return Err(failure(
                    "this call has sent more than the plugin's memory limit".to_owned(),
                ));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    fn record(&self, host: String) {
        let hosts = &mut self.context.call.trail.lock().hosts;
        if hosts.len() < MOST_HOSTS_RECORDED && !hosts.contains(&host) {
            hosts.push(host);
        }
    }

    fn refuse(&self, denial: &Denial) -> Error {
        self.context.call.note_denial(denial);
        Error::HttpRequestDenied
    }
}

/// The limit counts the bytes after decompression.
fn bounded(response: reqwest::Response, limit: usize) -> http::Response<WasiBody> {
    let (parts, body) = http::Response::from(response).into_parts();
    let mut size = 0;
    let chunks =
        body.into_data_stream().map_err(explain).map(move |chunk: Result<Bytes, Error>| {
            let chunk = chunk?;
            size += chunk.len();
            if size > limit {
                Err(Error::HttpResponseBodySize(Some(limit as u64)))
            } else {
                Ok(http_body::Frame::data(chunk))
            }
        });
    http::Response::from_parts(parts, StreamBody::new(chunks).boxed_unsync())
}

fn failure(message: String) -> Error {
    Error::InternalError(Some(message))
}

fn explain(error: reqwest::Error) -> Error {
    let stage = if error.is_connect() {
        "cannot connect"
    } else if error.is_decode() || error.is_body() {
        "cannot read or decompress the body"
    } else {
        "the request failed"
    };
    failure(format!("{stage}: {}", anyhow::Error::from(error.without_url()).root_cause()))
}
