//! Calls that take several rounds: a plugin's requests for input, and `ask`. The server keeps
//! nothing between rounds; the state travels with the client, sealed.

use super::{Failure, RequestError};
use crate::call::{Client, Input};
use crate::config::OwnSecret;
use crate::denial::Reason;
use crate::family::{Stop, can_show_form, missing_capability};
use rmcp::model::{ClientCapabilities, JsonObject, RequestStateCodec, SealOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::OnceLock;
use std::time::Duration;

const STATE_LIFETIME: Duration = Duration::from_secs(3600);
const CONFIRMATION: &str = "confirm-call";
const INPUT_METHODS: [&str; 3] = ["elicitation/create", "sampling/createMessage", "roots/list"];
const MOST_SHOWN_BYTES: usize = 4000;

pub enum Outcome<T> {
    Done(T),
    NeedsInput(InputRequest),
}

pub struct InputRequest {
    /// MCP requests, under the keys that their answers must come back with.
    pub requests: JsonObject,
    pub state: String,
    /// The call's own, handed back for its next round, so that no call has to copy them.
    pub arguments: JsonObject,
}

pub struct Seal {
    /// Without one, each run of the server has a key of its own.
    shared_key: Option<OwnSecret>,
    codec: OnceLock<RequestStateCodec>,
}

impl Seal {
    pub fn new(shared_key: Option<OwnSecret>) -> Self {
        Self { shared_key, codec: OnceLock::new() }
    }

    fn codec(&self) -> Result<&RequestStateCodec, Stop> {
        if let Some(codec) = self.codec.get() {
            return Ok(codec);
        }
        let key = match &self.shared_key {
            Some(key) => key.read_key().map_err(|error| Stop::Failed(format!("{error:#}")))?,
            None => crate::random::random_hex(),
        };
        Ok(self.codec.get_or_init(|| RequestStateCodec::new_unchecked(key)))
    }
}

#[derive(Default, Deserialize, Serialize)]
struct SealedState {
    /// The person has said yes to these arguments.
    confirmed: bool,
    plugin: Option<String>,
}

pub struct Round<'a> {
    seal: &'a Seal,
    capabilities: ClientCapabilities,
    caller: String,
    target: String,
    /// The arguments, if the person must confirm them.
    to_confirm: Option<&'a JsonObject>,
}

impl<'a> Round<'a> {
    pub fn new(
        seal: &'a Seal,
        client: &Client,
        target: String,
        to_confirm: Option<&'a JsonObject>,
    ) -> Self {
        Self {
            seal,
            capabilities: client.capabilities.clone(),
            caller: client.caller.id.clone(),
            target,
            to_confirm,
        }
    }

    /// A state opens only for the caller and target that it was made for.
    fn binding(&self) -> Vec<u8> {
        sonic_rs::to_vec(&(&self.caller, &self.target, self.to_confirm)).expect("it is plain data")
    }

    fn unseal(&self, sealed: &str) -> Result<SealedState, Failure> {
        let refusal = "requestState was altered, has expired, belongs to another call, \
            or came from a host with another server.state_key.";
        let opened = self.seal.codec()?.open_json_with(sealed, &self.binding());
        Ok(opened.map_err(|_| RequestError::Invalid(refusal.to_owned()))?)
    }

    /// The input for the plugin, unless the person must be asked first.
    pub(super) fn open(&self, input: Input) -> Result<Outcome<Input>, Failure> {
        let state = input.state.as_deref().map(|sealed| self.unseal(sealed)).transpose()?;
        if input.responses.iter().flatten().any(|(_, answer)| !answer.is_object()) {
            return Err(RequestError::Invalid(
                "Each of inputResponses must be an object.".to_owned(),
            )
            .into());
        }
        let is_confirmed = state.as_ref().is_some_and(|state| state.confirmed);
        let Some(arguments) = self.to_confirm.filter(|_| !is_confirmed) else {
            return Ok(Outcome::Done(Input {
                state: state.and_then(|state| state.plugin),
                ..input
            }));
        };

        let target = &self.target;
        let answer =
            state.and(input.responses).and_then(|mut answers| answers.shift_remove(CONFIRMATION));
        let refuse = |reason: Reason| Err(Stop::Denied(reason.into()).into());
        match answer {
            Some(answer) if answer["action"] == "accept" => Ok(Outcome::Done(Input::default())),
            Some(_) => refuse(Reason::NotConfirmed(target.clone())),
            None if !can_show_form(&self.capabilities) => {
                refuse(Reason::CannotConfirm(target.clone()))
            }
            None => {
                let message =
                    format!("Allow the {target} with these arguments?{}", shown(arguments));
                let params = json!({"message": message, "requestedSchema": {"type": "object", "properties": {}}});
                let request = json!({"method": "elicitation/create", "params": params});
                self.request(
                    [(CONFIRMATION.to_owned(), request)].into_iter().collect(),
                    &SealedState::default(),
                )
            }
        }
    }

    /// Seals a plugin's request for input.
    pub(super) fn close<T>(&self, result: Result<T, Stop>) -> Result<Outcome<T>, Failure> {
        match result {
            Err(Stop::NeedsInput { requests, state }) => {
                for request in requests.values() {
                    self.check_supported(request)?;
                }
                self.request(requests, &SealedState { confirmed: true, plugin: state })
            }
            other => Ok(Outcome::Done(other?)),
        }
    }

    fn check_supported(&self, request: &Value) -> Result<(), Failure> {
        if !INPUT_METHODS.iter().any(|method| request["method"] == *method) {
            let why = "it may ask only for elicitation, sampling or roots";
            return Err(Stop::Crashed(why.to_owned()).into());
        }
        match missing_capability(&self.capabilities, request) {
            Some(capability) => Err(RequestError::MissingCapability(capability).into()),
            None => Ok(()),
        }
    }

    fn request<T>(&self, requests: JsonObject, state: &SealedState) -> Result<Outcome<T>, Failure> {
        let binding = self.binding();
        let options = SealOptions::new().associated_data(&binding).ttl(STATE_LIFETIME);
        let state = self
            .seal
            .codec()?
            .seal_json_with(state, &options)
            .map_err(|error| Stop::Failed(error.to_string()))?;
        Ok(Outcome::NeedsInput(InputRequest { requests, state, arguments: JsonObject::new() }))
    }
}

/// Each value is cut alone, so that a long one cannot push another out of sight.
fn shown(arguments: &JsonObject) -> String {
    let line = |(name, value): (&String, &Value)| {
        let json = value.to_string();
        let head = json.floor_char_boundary(MOST_SHOWN_BYTES / 2);
        let tail = json.ceil_char_boundary(json.len().saturating_sub(MOST_SHOWN_BYTES / 2));
        match tail.saturating_sub(head) {
            0 => format!("\n{name:?}: {json}"),
            hidden => format!(
                "\n{name:?}: {} [{hidden} BYTES NOT SHOWN] {}",
                &json[..head],
                &json[tail..]
            ),
        }
    };
    arguments.iter().map(line).collect()
}
