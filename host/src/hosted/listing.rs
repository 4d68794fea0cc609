//! What a server says that it offers.

use super::connection::Connection;
use rmcp::ErrorData;
use rmcp::model::{ErrorCode, Prompt, Resource, ResourceTemplate, Tool};
use rmcp::service::ServiceError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MOST_PAGES: usize = 1000;
const MOST_LIST_BYTES: usize = 4 << 20;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Listing {
    pub definitions: Vec<Definition>,
    pub has_resources: bool,
}

/// Something whose text a model reads as guidance, so that it is pinned.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    Tool(Tool),
    Prompt(Prompt),
    Template(ResourceTemplate),
}

impl Definition {
    /// Its kind and its name.
    pub fn key(&self) -> (&'static str, &str) {
        match self {
            Self::Tool(tool) => ("tool", &tool.name),
            Self::Prompt(prompt) => ("prompt", &prompt.name),
            Self::Template(template) => ("resource template", &template.uri_template),
        }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Tool(tool) => json!(tool),
            Self::Prompt(prompt) => json!(prompt),
            Self::Template(template) => json!(template),
        }
    }
}

impl Listing {
    pub fn find(&self, key: (&str, &str)) -> Option<&Definition> {
        self.definitions.iter().find(|definition| definition.key() == key)
    }

    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.definitions.iter().filter_map(|definition| match definition {
            Definition::Tool(tool) => Some(tool),
            _ => None,
        })
    }

    pub(super) async fn fetch(connection: &Connection) -> Result<Self, ServiceError> {
        let has = &connection.capabilities;
        let mut all = Vec::new();
        // Some servers have tools without saying so.
        match items(connection, "tools/list", "tools").await {
            Err(ServiceError::McpError(_)) if has.tools.is_none() => {}
            tools => all.extend(tools?.into_iter().map(Definition::Tool)),
        }
        if has.prompts.is_some() {
            let prompts = unless_refused(items(connection, "prompts/list", "prompts").await)?;
            all.extend(prompts.into_iter().map(Definition::Prompt));
        }
        if has.resources.is_some() {
            let templates =
                items(connection, "resources/templates/list", "resourceTemplates").await;
            all.extend(unless_refused(templates)?.into_iter().map(Definition::Template));
        }
        // A second of one name could hide behind the approval of the first.
        let mut keys = std::collections::HashSet::new();
        all.retain(|definition| keys.insert((definition.key().0, definition.key().1.to_owned())));
        Ok(Self { definitions: all, has_resources: has.resources.is_some() })
    }
}

pub(super) async fn fetch_resources(
    connection: &Connection,
) -> Result<Vec<Resource>, ServiceError> {
    match items(connection, "resources/list", "resources").await {
        Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
            Ok(Vec::new())
        }
        other => other,
    }
}

/// A list that needs a grant or a login must not keep the server's tools away.
fn unless_refused<T>(list: Result<Vec<T>, ServiceError>) -> Result<Vec<T>, ServiceError> {
    match list {
        Err(ServiceError::McpError(_)) => Ok(Vec::new()),
        other => other,
    }
}

/// All pages of a list. An item that is malformed costs only itself.
async fn items<T: DeserializeOwned>(
    connection: &Connection,
    method: &str,
    key: &str,
) -> Result<Vec<T>, ServiceError> {
    let (mut all, mut bytes, mut params) = (Vec::new(), 0, json!({}));
    for _ in 0..MOST_PAGES {
        let page = connection.request(method, params).await?;
        bytes += page.to_string().len();
        if bytes > MOST_LIST_BYTES {
            break;
        }
        for item in page[key].as_array().into_iter().flatten() {
            match T::deserialize(item) {
                Ok(item) => all.push(item),
                Err(error) => {
                    let (server, name) = (&connection.routes.server, item["name"].to_string());
                    tracing::warn!(
                        "{name:.100} in {server}'s {method} is malformed: {:.200?}",
                        error.to_string()
                    );
                }
            }
        }
        match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
            Some(cursor) => params = json!({"cursor": cursor}),
            None => return Ok(all),
        }
    }
    let why = format!("its {method} has over {MOST_PAGES} pages or {MOST_LIST_BYTES} bytes");
    Err(ServiceError::McpError(ErrorData::internal_error(why, None)))
}
