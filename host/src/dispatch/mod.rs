//! The one path for every call, from every transport and the command line: authorise, validate,
//! run, bound the reply, audit.

mod arguments;
mod input;
mod offerings;
mod paging;

pub use input::{InputRequest, Outcome};

use crate::audit::{self, Audit, Verdict};
use crate::auth::Caller;
use crate::config::{Config, Limits, suggestion};
use crate::family::{Call, Client, Family, Input, Reply, Stop};
use crate::grants::Denial;
use crate::registry::{Registry, Tool};
use rmcp::model::JsonObject;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

/// A fault of the request, as opposed to a tool's error result.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("{0}")]
    Invalid(String),
    #[error("Resource not found: {0}")]
    NoSuchResource(String),
    #[error("This call needs the client's {0} capability.")]
    MissingCapability(&'static str),
    #[error("{0}")]
    Failed(String),
}

pub struct Dispatcher {
    pub registry: Arc<Registry>,
    pub audit: Audit,
    /// The server is on its way out, so what has no end of its own should end.
    pub closing: CancellationToken,
    limits: Limits,
    read_only: bool,
    running: Semaphore,
    /// Those running and those waiting their turn.
    admitted: Semaphore,
    pages: paging::Pages,
    seal: input::Seal,
}

impl Dispatcher {
    pub fn new(config: &Config, registry: Arc<Registry>) -> Self {
        let limits = config.limits().clone();
        Self {
            registry,
            audit: Audit::new(config.locations.audit_log(), limits.audit_log as u64),
            closing: CancellationToken::new(),
            read_only: config.file.server.read_only,
            running: Semaphore::new(limits.calls),
            admitted: Semaphore::new(limits.calls + limits.queued_calls as usize),
            pages: paging::Pages::default(),
            seal: input::Seal::default(),
            limits,
        }
    }

    pub async fn list_tools(&self, caller: &Caller) -> Vec<rmcp::model::Tool> {
        let catalog = self.registry.loaded().await;
        let visible = catalog.tools.iter().filter(|tool| self.authorise(caller, tool).is_ok());
        visible.map(|tool| tool.listed.clone()).collect()
    }

    /// Waits for the calls that are running, but no longer than `patience`.
    pub async fn drained(&self, patience: Duration) {
        let _ = tokio::time::timeout(patience, self.running.acquire_many(self.limits.calls as u32))
            .await;
    }

    fn authorise(&self, caller: &Caller, tool: &Tool) -> Result<(), Denial> {
        let name = &tool.listed.name;
        if self.read_only && !tool.read_only {
            return Err(Denial(format!(
                "{name} changes things, and the server runs with --read-only."
            )));
        }
        match caller.missing_scope(tool.family.name(), tool.read_only) {
            Some(scope) => Err(Denial(format!("{name} needs a token with the scope {scope}."))),
            None => Ok(()),
        }
    }

    pub async fn call_tool(
        &self,
        client: Client,
        name: &str,
        arguments: JsonObject,
        input: Input,
    ) -> Result<Outcome<Reply>, RequestError> {
        let mut entry = self.audit.begin(&client.caller, name, audit::subject(&arguments));
        let Some(tool) = self.registry.tool(name).await else {
            entry.verdict = Verdict::Invalid;
            let known = self.list_tools(&client.caller).await;
            let hint = suggestion(name, known.iter().map(|tool| &*tool.name));
            return Err(RequestError::Invalid(format!(
                "There is no tool named {name:.200}.{hint}"
            )));
        };
        entry.set_family(&*tool.family);
        let outcome = self.run_tool(client, &tool, arguments, input, &mut entry).await;
        entry.conclude(&outcome);
        match outcome {
            Err(Failure::Request(error)) => Err(error),
            Err(Failure::Stopped(stop)) => {
                Ok(Outcome::Done(paging::cut(Reply::error(stop.to_string()), self.limits.reply)))
            }
            Ok(outcome) => Ok(outcome),
        }
    }

    async fn run_tool(
        &self,
        client: Client,
        tool: &Tool,
        mut arguments: JsonObject,
        input: Input,
        entry: &mut audit::Entry<'_>,
    ) -> Result<Outcome<Reply>, Failure> {
        self.authorise(&client.caller, tool).map_err(Stop::Denied)?;
        arguments = arguments::check(tool, arguments).map_err(Stop::BadArguments)?;
        let page = paging::Request::take(tool, &mut arguments, &self.limits)?;
        let caller = client.caller.clone();
        if let Some(reply) = self.pages.resume(&caller, tool, &page)? {
            return Ok(Outcome::Done(reply));
        }

        let confirmed = tool.ask.then(|| arguments.clone());
        let round =
            input::Round::new(&self.seal, &client, format!("tool {}", tool.listed.name), confirmed);
        let input = match round.open(input)? {
            Outcome::Done(input) => input,
            Outcome::NeedsInput(request) => return Ok(Outcome::NeedsInput(request)),
        };
        let call = self.call(client, input, tool.read_only, page.bytes);
        let run = tool.family.call_tool(&tool.own_name, arguments, &call);
        let result = self.in_turn(&call, entry, run).await;
        let mut reply = match round.close(result) {
            Ok(Outcome::Done(reply)) => reply,
            Ok(needs_input) => return Ok(needs_input),
            Err(Failure::Stopped(Stop::Failed(message))) => Reply::error(message),
            Err(other) => return Err(other),
        };
        if reply.is_error {
            entry.verdict = Verdict::Error;
        }
        paging::check_media(&mut reply, self.limits.image)?;
        Ok(Outcome::Done(self.pages.first(&caller, tool, &page, reply)?))
    }

    fn call(&self, client: Client, input: Input, read_only: bool, reply_bytes: usize) -> Arc<Call> {
        Arc::new(Call { client, input, read_only, reply_bytes, trail: Default::default() })
    }

    /// Runs a family's work when there is room, and adds the cause of a denial to its failure.
    async fn in_turn<T>(
        &self,
        call: &Call,
        entry: &mut audit::Entry<'_>,
        work: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        let _turn = self.wait_for_turn().await?;
        let mut result = work.await;
        let trail = std::mem::take(&mut *call.trail.lock());
        if let (Some(denial), Err(Stop::Failed(message) | Stop::Crashed(message))) =
            (&trail.last_denial, &mut result)
            && !message.contains(&denial.0)
        {
            *message = format!("{message}\n{denial}");
        }
        entry.add_trail(trail);
        result
    }

    async fn wait_for_turn(&self) -> Result<[SemaphorePermit<'_>; 2], Denial> {
        let Limits { calls, queued_calls, .. } = self.limits;
        let busy = || {
            Denial(format!(
                "{calls} calls are running and {queued_calls} waiting (server.limits.calls and queued_calls). Try again."
            ))
        };
        let admitted = self.admitted.try_acquire().map_err(|_| busy())?;
        Ok([admitted, self.running.acquire().await.map_err(|_| busy())?])
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Stopped(#[from] Stop),
}

impl audit::Entry<'_> {
    fn set_family(&mut self, family: &dyn Family) {
        self.record.plugin = Some(family.name().to_owned());
        self.record.digest = family.digest().map(str::to_owned);
    }

    fn conclude<T>(&mut self, outcome: &Result<Outcome<T>, Failure>) {
        self.verdict = match outcome {
            Ok(Outcome::Done(_)) if self.verdict == Verdict::Error => Verdict::Error,
            Ok(Outcome::Done(_)) => Verdict::Ok,
            Ok(Outcome::NeedsInput(_)) => Verdict::InputRequired,
            Err(Failure::Request(_) | Failure::Stopped(Stop::BadArguments(_))) => Verdict::Invalid,
            Err(Failure::Stopped(Stop::Denied(denial))) => {
                self.set_denial(denial);
                Verdict::Denied
            }
            Err(Failure::Stopped(Stop::TimedOut { .. })) => Verdict::Timeout,
            Err(Failure::Stopped(Stop::Crashed(_))) => Verdict::Crash,
            Err(Failure::Stopped(_)) => Verdict::Error,
        };
    }
}
