//! A call of a server from before 2026, which waits for the client's answer to its question.

use super::connection::Pending;
use super::routes::Route;
use rmcp::ErrorData;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

pub struct InFlight {
    pub pending: Pending,
    pub route: Route,
}

pub struct Parked {
    pub request: InFlight,
    pub answer: oneshot::Sender<Result<Value, ErrorData>>,
    /// The task that gives the call up if no answer comes.
    pub _expiry: AbortOnDropHandle<()>,
}
