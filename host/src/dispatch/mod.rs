//! The one path for every call, from every transport and the command line: authorise, validate,
//! run, bound the reply, audit.

mod arguments;
mod input;
mod paging;
mod prompts_and_resources;
mod tidy;

pub use input::{InputRequest, Outcome};

use crate::audit::{self, Audit, Verdict};
use crate::auth::Caller;
use crate::call::{Call, Client, Input};
use crate::config::{Config, Limits};
use crate::denial::{Denial, Reason};
use crate::family::{Family, Reply, Stop};
use crate::grants::FileAccess;
use crate::journal::Recording;
use crate::ordering::{Ordering, Place, Waiting};
use crate::registry::{Registry, Tool};
use crate::sandbox::end_background_steps;
use crate::share::Shares;
use crate::suggest::suggestion;
use rmcp::model::JsonObject;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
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
    pub limits: Limits,
    read_only: bool,
    /// The calls that are running or waiting. Each family limits how many of its own run at once.
    admitted: Arc<Shares>,
    ordering: Ordering,
    pages: paging::Pages,
    seal: input::Seal,
    call_ended: Arc<Notify>,
}

impl Dispatcher {
    pub fn new(config: &Config, registry: Arc<Registry>) -> Self {
        let limits = config.limits().clone();
        let call_ended = Arc::new(Notify::new());
        tokio::spawn(tidy::release_memory_when_quiet(call_ended.clone()));
        Self {
            registry,
            audit: Audit::new(config.locations.audit_log(), limits.audit_log as u64),
            closing: CancellationToken::new(),
            read_only: config.file.server.read_only,
            admitted: Shares::new(limits.admitted_calls()),
            ordering: Ordering::new(config.locations.turns()),
            pages: paging::Pages::default(),
            call_ended,
            seal: input::Seal::new(config.state_key()),
            limits,
        }
    }

    pub async fn list_tools(&self, caller: &Caller) -> Vec<rmcp::model::Tool> {
        let catalog = self.registry.loaded().await;
        let visible = catalog.tools.iter().filter(|tool| self.authorise(caller, tool).is_ok());
        visible.map(|tool| tool.listed.clone()).collect()
    }

    /// Takes back what a server that died had done of an edit to several files.
    pub async fn recover_edits(&self) {
        for family in self.registry.current().families.iter().filter(|one| one.digest().is_some()) {
            let files = FileAccess::new(family.grants().clone(), self.read_only);
            crate::capability::files::recover_edits(&files).await;
        }
    }

    pub fn active_calls(&self) -> usize {
        self.admitted.held()
    }

    /// Waits for the calls that are running, but no longer than `timeout`.
    pub async fn drained(&self, timeout: Duration) {
        let _ = tokio::time::timeout(timeout, self.admitted.idle()).await;
    }

    fn authorise(&self, caller: &Caller, tool: &Tool) -> Result<(), Denial> {
        let name = &tool.listed.name;
        if self.read_only && !tool.read_only {
            return Err(Reason::ReadOnlyServer(name.to_string()).into());
        }
        match tool.family.missing_scope(caller, tool.read_only) {
            Some(scope) => Err(Reason::MissingScope { tool: name.to_string(), scope }.into()),
            None => Ok(()),
        }
    }

    /// A place in the order of calls, if the tool uses paths. A transport takes it as it reads a call.
    pub fn place_for(&self, client: &str, tool: &str) -> Option<Place> {
        let catalog = self.registry.current();
        let tool = catalog.tool(tool).filter(|tool| !tool.paths.is_empty())?;
        Some(self.ordering.join(client, tool.read_only))
    }

    pub async fn call_tool(
        &self,
        client: Client,
        name: &str,
        mut arguments: JsonObject,
        input: Input,
        place: Option<Place>,
    ) -> Result<Outcome<Reply>, RequestError> {
        let catalog = self.registry.with_tool(name).await;
        let mut call = Call::new(client, catalog.project.clone());
        let mut entry = self.audit.begin(&call, name, audit::subject(&arguments));
        let Some(tool) = catalog.tool(name) else {
            let server = catalog.withheld.get(name);
            if let Some(server) = server.filter(|server| call.client.caller.may_read(server)) {
                let (what, server) = (format!("the tool {name:.200}"), server.clone());
                let denial = Denial::from(Reason::NotApproved { what, server });
                entry.set_denial(&denial);
                entry.verdict = Verdict::Denied;
                return Ok(Outcome::Done(Reply::error(denial.to_string())));
            }
            entry.verdict = Verdict::Invalid;
            let known = self.list_tools(&call.client.caller).await;
            let hint = suggestion(name, known.iter().map(|tool| &*tool.name));
            return Err(RequestError::Invalid(format!(
                "There is no tool named {name:.200}.{hint}"
            )));
        };
        entry.set_family(&*tool.family);
        if let Some(history) = &catalog.history {
            call.recording = history.begin(
                &call,
                &*tool.family,
                name,
                tool.read_only,
                entry.record.subject.as_deref(),
            );
        }
        let outcome = self.run_tool(call, tool, &mut arguments, input, place, &mut entry).await;
        entry.conclude(&outcome);
        match outcome {
            Err(Failure::Request(error)) => Err(error),
            Err(Failure::Stopped(stop)) => {
                Ok(Outcome::Done(paging::cut(Reply::error(stop.to_string()), self.limits.reply)))
            }
            Ok(Outcome::NeedsInput(request)) => {
                Ok(Outcome::NeedsInput(InputRequest { arguments, ..request }))
            }
            Ok(done) => Ok(done),
        }
    }

    async fn run_tool(
        &self,
        call: Call,
        tool: &Tool,
        arguments: &mut JsonObject,
        input: Input,
        place: Option<Place>,
        entry: &mut audit::Entry<'_>,
    ) -> Result<Outcome<Reply>, Failure> {
        let caller = call.client.caller.clone();
        self.authorise(&caller, tool).map_err(Stop::Denied)?;
        arguments::check(tool, arguments).map_err(Stop::BadArguments)?;
        let page = paging::Request::take(tool, arguments, &self.limits)?;
        call.client.backpressure.room_for_reply(page.bytes).await;
        if let Some(reply) = self.pages.resume(&caller, tool, &page)? {
            // Clients reject a success that lacks the structured result which the tool declares.
            let is_error = tool.listed.output_schema.is_some();
            return Ok(Outcome::Done(Reply { is_error, ..reply }));
        }

        let to_confirm = if tool.ask { Some(&*arguments) } else { None };
        let target = tool.listed.name.to_string();
        let round =
            input::Round::new(&self.seal, &call.client, format!("tool {target}"), to_confirm);
        let input = match round.open(input)? {
            Outcome::Done(input) => input,
            Outcome::NeedsInput(request) => {
                page.put_back(arguments);
                return Ok(Outcome::NeedsInput(request));
            }
        };
        let (read_only, reply_bytes) = (tool.read_only, page.bytes);
        let call = Arc::new(Call { target, input, read_only, reply_bytes, ..call });
        let waiting = place
            .or_else(|| self.place_for(&call.client.session, &tool.listed.name))
            .map(|place| Waiting::new(place, &*tool.family, &tool.paths, arguments));
        let run = tool.family.call_tool(&tool.own_name, arguments, &call);
        let result = self.run_admitted(&call, waiting, run).await;
        let mut reply = match round.close(result) {
            Ok(Outcome::Done(reply)) => reply,
            Ok(needs_input) => {
                page.put_back(arguments);
                return Ok(needs_input);
            }
            Err(Failure::Stopped(Stop::Failed(message))) => Reply::error(message),
            Err(other) => return Err(other),
        };
        if reply.is_error {
            entry.verdict = Verdict::Error;
        }
        reply.content.extend(call.trail.lock().note.take().map(rmcp::model::ContentBlock::text));
        let note = self.registry.current().history.as_ref().and_then(|history| history.note(&call));
        reply.content.extend(note.map(rmcp::model::ContentBlock::text));
        paging::check_media(&mut reply, self.limits.image)?;
        Ok(Outcome::Done(self.pages.first(&caller, tool, &page, reply)?))
    }

    /// Runs a family's work, if its caller has a share left, once its paths are free. Adds the
    /// cause of a denial to its failure.
    async fn run_admitted<T>(
        &self,
        call: &Call,
        waiting: Option<Waiting>,
        work: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        let _cancels_when_dropped = call.cancel.clone().drop_guard();
        // This must refuse, not wait: an admitted call may be waiting for this one's place.
        let Some(_admitted) = self.admitted.try_acquire(&call.client.caller.id, &call.lane())
        else {
            let (running, queued) = (self.limits.calls, self.limits.queued_calls as usize);
            return Err(Denial::from(Reason::TooManyCalls { running, queued }).into());
        };
        // The family takes a slot only after this, so a call that waits for a path holds none.
        if let Some(waiting) = waiting {
            let turn = self.ordering.turn(waiting).await?;
            *call.turn.lock() = Some(Box::new(turn));
        }
        end_background_steps();
        let step = call.recording.as_deref().map(Recording::until_dropped);
        let mut result = work.await;
        drop(step);
        self.call_ended.notify_one();
        if !matches!(result, Err(Stop::TimedOut { .. })) {
            call.turn.lock().take();
        }
        if let Err(Stop::Failed(message) | Stop::Crashed(message)) = &mut result
            && let Some(denial) = call.trail.lock().last_denial.as_ref().map(Denial::to_string)
            && !message.contains(&denial)
        {
            *message = format!("{message}\n{denial}");
        }
        result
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
            Err(Failure::Stopped(Stop::TimedOut { .. } | Stop::ServerTimedOut(_))) => {
                Verdict::Timeout
            }
            Err(Failure::Stopped(Stop::Crashed(_) | Stop::ServerCrashed(_))) => Verdict::Crash,
            Err(Failure::Stopped(_)) => Verdict::Error,
        };
    }
}
