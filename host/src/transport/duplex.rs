//! A session whose messages share one stream each way, as over stdio and legacy SSE.
//!
//! Requests start only while the client takes its replies. Input is still read meanwhile, into a
//! bounded inbox, so that cancellations and answers to our questions get through.

use super::arrival;
use super::batch::{self, OpenBatches};
use super::handler::Handler;
use super::in_flight::InFlight;
use super::inbox::{Inbox, Received, called_tool};
use super::long_text::LongText;
use super::wire::{self, Rejection};
use crate::auth::Caller;
use crate::backpressure::{Backpressure, ReplyCharge};
use crate::blocking::blocking;
use crate::dispatch::Dispatcher;
use crate::random::short_id;
use bytes::Bytes;
use parking_lot::Mutex;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, GetExtensions, JsonRpcMessage, ProtocolVersion, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::{ErrorData, RoleServer};
use std::convert::Infallible;
use std::sync::Arc;
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Puts an encoded message in the form that the stream needs.
pub type Framing = fn(Vec<u8>) -> Bytes;
/// One message, in the pieces in which it is to be sent.
pub type Outgoing = Box<dyn Iterator<Item = Bytes> + Send>;

pub struct Duplex {
    pub backpressure: Arc<Backpressure>,
    /// Cancelled once the input has ended and every request has its reply.
    pub finished: CancellationToken,
    output: mpsc::UnboundedSender<Outgoing>,
    framing: Framing,
    state: Mutex<State>,
    arrived: Notify,
    taken: Notify,
}

#[derive(Default)]
struct State {
    inbox: Inbox,
    batches: OpenBatches,
    revision: Option<ProtocolVersion>,
    in_flight: InFlight,
    /// Our requests that the client has not answered.
    open_questions: Vec<RequestId>,
    has_started: bool,
    has_input_ended: bool,
}

impl Duplex {
    /// Also gives what is to be sent. Each message counts as unsent until it is dropped.
    pub fn new(framing: Framing) -> (Arc<Self>, mpsc::UnboundedReceiver<Outgoing>) {
        let (output, to_send) = mpsc::unbounded_channel();
        let duplex = Self {
            backpressure: Arc::default(),
            finished: CancellationToken::new(),
            output,
            framing,
            state: Mutex::default(),
            arrived: Notify::new(),
            taken: Notify::new(),
        };
        (Arc::new(duplex), to_send)
    }

    /// Answers the client until its input has ended, or until `stop`.
    pub async fn serve(
        self: Arc<Self>,
        dispatcher: Arc<Dispatcher>,
        caller: Arc<Caller>,
        stop: CancellationToken,
    ) {
        let handler = Handler::for_client(dispatcher.clone(), caller, self.backpressure.clone());
        let transport = Transport {
            duplex: self,
            dispatcher,
            name: short_id(),
            should_yield: false,
            has_backed_up: false,
        };
        // Boxed, so that the handshake's 32 KB are freed when it is over.
        let handshake = Box::pin(rmcp::service::serve_server_with_ct(handler, transport, stop));
        // Input that ends before a handshake is no fault.
        if let Ok(service) = handshake.await
            && let Err(error) = service.waiting().await
        {
            tracing::warn!("a session broke off: {error}");
        }
    }

    /// Takes a message or a batch. It waits while the inbox is full.
    pub async fn accept(
        self: &Arc<Self>,
        bytes: Bytes,
        sender: Option<&Arc<Caller>>,
    ) -> Result<(), Rejection> {
        // The errors for a batch's bad members are written from here, and must not pile up.
        if batch::is_batch(&bytes) {
            self.backpressure.room_for_reply(0).await;
        }
        let messages = if bytes.len() > wire::MOST_INLINE_BYTES {
            let duplex = self.clone();
            blocking(move || duplex.parse(bytes)).await?
        } else {
            self.parse(bytes)?
        };
        for mut received in messages {
            received.sender = sender.cloned();
            self.enqueue(received).await;
        }
        Ok(())
    }

    pub async fn reject(&self, rejection: &Rejection) {
        self.backpressure.room_for_reply(0).await;
        self.write(wire::encode(rejection));
    }

    pub fn end_input(&self) {
        self.state.lock().has_input_ended = true;
        self.arrived.notify_one();
    }

    pub async fn room_in_inbox(&self, is_urgent: bool) {
        loop {
            let taken = self.taken.notified();
            if self.state.lock().inbox.has_room(is_urgent) {
                return;
            }
            taken.await;
        }
    }

    fn parse(&self, bytes: Bytes) -> Result<Vec<Received>, Rejection> {
        if !batch::is_batch(&bytes) {
            return Ok(vec![Received::new(wire::parse(&bytes)?, bytes)]);
        }
        let revision = self.state.lock().revision.clone();
        let members = batch::parse(&bytes, revision.as_ref())?;
        if let Some(array) = self.state.lock().batches.open(&members) {
            self.write(array);
        }
        let valid = members.into_iter().flatten();
        Ok(valid.map(|member| Received::new(member.message, member.bytes)).collect())
    }

    async fn enqueue(&self, received: Received) {
        let may_overtake = received.is_ping()
            && self.state.lock().has_started
            && self.backpressure.has_room_for_small_reply();
        let is_urgent = may_overtake || received.concerns_running_call();
        self.room_in_inbox(is_urgent).await;
        let mut state = self.state.lock();
        if state.revision.is_none() {
            state.revision = wire::requested_revision(&received.message);
        }
        if let Some(id) = received.cancelled_request() {
            if !state.in_flight.remove(id) {
                state.inbox.remove(id);
            }
            if let Some(array) = state.batches.settle(id, None) {
                self.write(array);
            }
        }
        if is_urgent {
            state.inbox.push_urgent(received);
        } else {
            state.inbox.push(received);
        }
        self.arrived.notify_one();
    }

    fn write(&self, encoded: Vec<u8>) {
        self.write_with(encoded, None);
    }

    /// `long_text` was taken out of the message before that was encoded.
    fn write_with(&self, encoded: Vec<u8>, long_text: Option<LongText>) {
        let framed = (self.framing)(encoded);
        let pieces: Outgoing = match long_text {
            Some(text) => Box::new(text.put_into(framed, &self.backpressure)),
            None => Box::new(std::iter::once(self.backpressure.track(framed))),
        };
        // A client that has gone is noticed by whoever held the other end.
        let _ = self.output.send(pieces);
    }
}

enum Next {
    Message(Box<ClientJsonRpcMessage>),
    WaitForInput,
    WaitForRoom,
    WaitForReply(Instant),
    End,
}

impl State {
    fn next(&mut self, has_room: bool, calls_per_tool: usize) -> Next {
        if let Some(message) = self.inbox.pop_urgent() {
            return self.start(message);
        }
        if self.inbox.has_waiting() && !has_room {
            self.in_flight.stop_holding();
            return Next::WaitForRoom;
        }
        if let Some(deadline) = self.in_flight.hold_until(self.inbox.next_tool(), calls_per_tool) {
            return Next::WaitForReply(deadline);
        }
        if let Some(message) = self.inbox.pop() {
            return self.start(message);
        }
        self.in_flight.end_burst();
        if !self.has_input_ended {
            return Next::WaitForInput;
        }
        match self.abandon_question() {
            Some(failure) => Next::Message(Box::new(failure)),
            None if self.in_flight.is_empty() => Next::End,
            None => Next::WaitForInput,
        }
    }

    fn start(&mut self, mut message: ClientJsonRpcMessage) -> Next {
        self.has_started = true;
        let tool = called_tool(&message);
        match &mut message {
            // It lasts until the client ends it.
            JsonRpcMessage::Request(request)
                if matches!(request.request, ClientRequest::SubscriptionsListenRequest(_)) => {}
            JsonRpcMessage::Request(request) => {
                let charge = ReplyCharge::default();
                request.request.extensions_mut().insert(charge.clone());
                self.in_flight.insert(request.id.clone(), tool, charge);
            }
            JsonRpcMessage::Response(answer) => self.open_questions.retain(|id| *id != answer.id),
            // Failing a question twice does no harm.
            JsonRpcMessage::Error(_) | JsonRpcMessage::Notification(_) => {}
        }
        Next::Message(Box::new(message))
    }

    /// Fails a question that the client can no longer answer.
    fn abandon_question(&mut self) -> Option<ClientJsonRpcMessage> {
        let error = ErrorData::internal_error("its input has ended", None);
        Some(JsonRpcMessage::error(error, Some(self.open_questions.pop()?)))
    }
}

/// rmcp's end of the session.
struct Transport {
    duplex: Arc<Duplex>,
    dispatcher: Arc<Dispatcher>,
    /// Tells this client's order of calls from others'.
    name: String,
    should_yield: bool,
    has_backed_up: bool,
}

/// Replies and requests that piled up were freed among blocks in use, where malloc keeps them.
async fn release_memory_once_sent(backpressure: Arc<Backpressure>) {
    backpressure.all_sent().await;
    blocking(crate::platform::release_free_pages).await;
}

impl rmcp::transport::Transport<RoleServer> for Transport {
    type Error = Infallible;

    fn send(
        &mut self,
        mut message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        let long_text = LongText::take_from(&mut message);
        let encoded = wire::encode(&message);
        let mut state = self.duplex.state.lock();
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            JsonRpcMessage::Request(question) => {
                state.open_questions.push(question.id.clone());
                None
            }
            JsonRpcMessage::Notification(_) => None,
        };
        match answered {
            Some(id) if state.batches.awaits(id) => {
                let whole = match long_text {
                    Some(text) => text.joined_with(encoded, &self.duplex.backpressure),
                    None => encoded,
                };
                if let Some(array) = state.batches.settle(id, Some(whole)) {
                    self.duplex.write(array);
                }
            }
            _ => self.duplex.write_with(encoded, long_text),
        }
        if let Some(id) = answered {
            state.in_flight.remove(id);
        }
        // A call can send any number of these, so it has to wait for them to be taken.
        let is_notification = matches!(message, JsonRpcMessage::Notification(_));
        let backpressure = self.duplex.backpressure.clone();
        async move {
            if is_notification {
                backpressure.room().await;
            }
            Ok(())
        }
    }

    /// rmcp drops this future whenever something else happens, and then calls it again.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        // The previous call gets to run, and its reply to be counted, before the next one starts.
        if std::mem::take(&mut self.should_yield) {
            tokio::task::yield_now().await;
        }
        let duplex = &self.duplex;
        let calls_per_tool = self.dispatcher.limits.admitted_calls();
        loop {
            let next = duplex.state.lock().next(duplex.backpressure.has_room(), calls_per_tool);
            let arrived = duplex.arrived.notified();
            match next {
                Next::Message(mut message) => {
                    self.should_yield = duplex.state.lock().inbox.has_waiting();
                    duplex.taken.notify_waiters();
                    arrival::mark(&self.dispatcher, &self.name, &mut message);
                    return Some(*message);
                }
                Next::WaitForInput => {
                    if std::mem::take(&mut self.has_backed_up) {
                        tokio::spawn(release_memory_once_sent(duplex.backpressure.clone()));
                    }
                    arrived.await;
                }
                Next::WaitForRoom => {
                    self.has_backed_up = true;
                    tokio::select! {
                        () = arrived => {}
                        () = duplex.backpressure.room() => {}
                    }
                }
                Next::WaitForReply(deadline) => {
                    _ = tokio::time::timeout_at(deadline, arrived).await
                }
                Next::End => {
                    duplex.finished.cancel();
                    return None;
                }
            }
        }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
