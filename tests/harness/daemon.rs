//! The daemon on a free port, and raw HTTP clients for it.

use super::{PATIENCE, Reply, initialize, request, stateless};
use serde_json::{Value, json};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::process::{Child, Command, Stdio};

/// One handle to append with and one to read with.
pub fn log_file() -> (File, File) {
    let file = tempfile::NamedTempFile::new().unwrap();
    (File::options().append(true).open(file.path()).unwrap(), file.reopen().unwrap())
}

pub fn read_log(mut file: &File) -> String {
    file.rewind().and_then(|()| std::io::read_to_string(file)).unwrap()
}

pub struct Daemon {
    pub process: Child,
    pub url: String,
    output: File,
}

pub struct Response {
    pub status: u16,
    headers: http::HeaderMap,
    body: BufReader<ureq::BodyReader<'static>>,
}

/// A legacy SSE session.
pub struct Events {
    pub stream: Response,
    pub endpoint: String,
}

impl Daemon {
    pub fn spawn(mut command: Command) -> Self {
        let (writer, output) = log_file();
        let process = command
            .args(["--port", "0"])
            .stdin(Stdio::null())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let mut daemon = Self { process, url: String::new(), output };
        super::eventually("the daemon listened", || {
            assert!(daemon.process.try_wait().unwrap().is_none(), "it exited: {}", daemon.log());
            daemon.log().contains("Auth: ")
        });
        daemon.url = daemon
            .log()
            .split("Listening: ")
            .nth(1)
            .unwrap()
            .split("/mcp")
            .next()
            .unwrap()
            .to_owned();
        daemon
    }

    pub fn address(&self) -> &str {
        self.url.split("://").nth(1).unwrap()
    }

    pub fn log(&mut self) -> String {
        read_log(&self.output)
    }

    pub fn get(&self, path: &str, headers: &[(&str, &str)]) -> Response {
        Response::to("GET", &format!("{}{path}", self.url), headers, "")
    }

    pub fn post(&self, headers: &[(&str, &str)], body: impl ToString) -> Response {
        Response::to("POST", &format!("{}/mcp", self.url), headers, &body.to_string())
    }

    /// A request of 2026-07-28. An empty token is none.
    pub fn stateless(&self, token: &str, method: &str, params: Value) -> Response {
        let (name, bearer) =
            (params["name"].as_str().unwrap_or_default().to_owned(), format!("Bearer {token}"));
        let mut headers = vec![("mcp-protocol-version", "2026-07-28"), ("mcp-method", method)];
        headers.extend((!name.is_empty()).then_some(("mcp-name", &*name)));
        headers.extend((!token.is_empty()).then_some(("authorization", &*bearer)));
        self.post(&headers, request(1, method, stateless(params, json!({}))))
    }

    pub fn status(&self, token: &str) -> u16 {
        self.stateless(token, "tools/list", json!({})).status
    }

    pub fn call(&self, token: &str, tool: &str, arguments: Value) -> Reply {
        Reply(
            self.stateless(token, "tools/call", json!({"name": tool, "arguments": arguments}))
                .message(),
        )
    }

    /// Returns the id of a 2025-11-25 session.
    pub fn session(&self, headers: &[(&str, &str)]) -> String {
        self.session_of("2025-11-25", headers)
    }

    pub fn session_of(&self, revision: &str, headers: &[(&str, &str)]) -> String {
        let id = self.post(headers, initialize(revision, json!({}))).header("mcp-session-id");
        let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        assert_eq!(
            self.post(&[headers, &[("mcp-session-id", &id)]].concat(), initialized).status,
            202
        );
        id
    }

    pub fn events(&self, query: &str) -> Events {
        Events::open(&format!("{}/sse{query}", self.url))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Response {
    pub fn to(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(PATIENCE));
        let usual = [
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        let request = http::Request::builder().method(method).uri(url);
        let request = usual
            .iter()
            .chain(headers)
            .fold(request, |request, (name, value)| request.header(*name, *value));
        let agent = config.build().new_agent();
        let sent = if body.is_empty() {
            agent.run(request.body(()).unwrap())
        } else {
            agent.run(request.body(body).unwrap())
        };
        let (parts, body) = sent.unwrap().into_parts();
        Self {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: BufReader::new(body.into_reader()),
        }
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> String {
        self.headers
            .get(name)
            .unwrap_or_else(|| panic!("a {} has no {name}", self.status))
            .to_str()
            .unwrap()
            .to_owned()
    }

    /// A parameter of `WWW-Authenticate`.
    #[track_caller]
    pub fn challenge(&self, name: &str) -> String {
        let header = self.header("www-authenticate");
        let (_, rest) = header.split_once(&format!(" {name}=\"")).expect(&header);
        rest.split('"').next().unwrap().to_owned()
    }

    /// None at the end. A timeout is a failure.
    #[track_caller]
    pub fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        (self.body.read_line(&mut line).unwrap() > 0).then(|| line.trim_end().to_owned())
    }

    /// The next JSON message, of a plain body or of an event stream.
    #[track_caller]
    pub fn message(&mut self) -> Value {
        loop {
            let line = self.line().expect("the body ended without a message");
            if let Ok(message) = serde_json::from_str(line.trim_start_matches("data:")) {
                return message;
            }
        }
    }

    /// Reads to the end, so it returns only if the server ends the stream.
    #[track_caller]
    pub fn text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        text
    }
}

impl Events {
    pub fn open(url: &str) -> Self {
        Self::of_revision(url, "2024-11-05")
    }

    pub fn of_revision(url: &str, revision: &str) -> Self {
        let mut stream = Response::to("GET", url, &[], "");
        assert_eq!((stream.status, stream.line().as_deref()), (200, Some("event: endpoint")));
        let endpoint = url::Url::parse(url)
            .unwrap()
            .join(&stream.line().unwrap()["data: ".len()..])
            .unwrap()
            .into();
        let mut events = Self { stream, endpoint };
        assert_eq!(events.post(initialize(revision, json!({}))), 202);
        assert_eq!(events.stream.message()["result"]["protocolVersion"], revision);
        events
    }

    pub fn post(&self, body: impl ToString) -> u16 {
        Response::to("POST", &self.endpoint, &[], &body.to_string()).status
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        assert_eq!(
            self.post(request(1, "tools/call", json!({"name": tool, "arguments": arguments}))),
            202
        );
        Reply(self.stream.message())
    }
}
