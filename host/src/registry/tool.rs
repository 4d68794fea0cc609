//! A tool as clients see it: under its prefix, and with the arguments that the host adds.

use crate::family::{Family, PathArguments, ToolDefinition};
use anyhow::{Result, bail};
use jsonschema::Validator;
use serde_json::{Value, json};
use std::sync::{Arc, OnceLock};

pub struct Tool {
    pub family: Arc<dyn Family>,
    /// Without the prefix.
    pub own_name: String,
    pub listed: rmcp::model::Tool,
    pub read_only: bool,
    pub ask: bool,
    pub paths: PathArguments,
    pub keep_empty: Option<Vec<String>>,
    /// Whether these arguments are the host's rather than the tool's own.
    pub adds_max_bytes: bool,
    pub adds_cursor: bool,
    validator: OnceLock<Result<Validator, String>>,
}

impl Tool {
    pub(super) fn new(
        family: &Arc<dyn Family>,
        definition: &ToolDefinition,
        prefix: &str,
        ask: &[String],
        reply_bytes: usize,
    ) -> Result<Self> {
        let mut listed = definition.tool.clone();
        let own_name = listed.name.to_string();
        let name = format!("{prefix}{own_name}");
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        if !is_plain || !(1..=128).contains(&name.len()) {
            bail!("the tool name {name:?} is not 1 to 128 letters, digits, _, - or .");
        }
        listed.name = name.into();

        // Clients reject the whole list over one schema that is not an object's.
        let schema = Arc::make_mut(&mut listed.input_schema);
        let is_object = *schema.entry("type").or_insert("object".into()) == "object";
        let Some(properties) =
            schema.entry("properties").or_insert(json!({})).as_object_mut().filter(|_| is_object)
        else {
            bail!("the inputSchema of {own_name} does not describe an object");
        };
        for (name, property) in properties.iter_mut().filter(|(_, property)| !property.is_object())
        {
            if *property != true {
                bail!("the schema of {own_name}'s argument {name} is not an object");
            }
            *property = json!({});
        }
        let mut add = |name: &str, schema: Value| {
            let adds = !definition.short && !properties.contains_key(name);
            if adds {
                properties.insert(name.to_owned(), schema);
            }
            adds
        };
        let adds_max_bytes = add(
            "maxBytes",
            json!({"type": "integer", "description": format!("Default {reply_bytes}")}),
        );
        let adds_cursor =
            add("cursor", json!({"type": "string", "description": "From a cut reply"}));

        let read_only =
            listed.annotations.as_ref().and_then(|hints| hints.read_only_hint) == Some(true);
        let validator = OnceLock::new();
        let mut tool = Self {
            family: family.clone(),
            own_name,
            listed,
            read_only,
            ask: false,
            paths: definition.paths.clone(),
            keep_empty: definition.keep_empty.clone(),
            adds_max_bytes,
            adds_cursor,
            validator,
        };
        tool.ask = ask.iter().any(|name| tool.is_named(name));
        Ok(tool)
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.own_name == name || self.listed.name == name
    }

    pub fn validator(&self) -> Result<&Validator, String> {
        let compile = || {
            let schema = Value::Object((*self.listed.input_schema).clone());
            jsonschema::validator_for(&schema)
                .map_err(|error| format!("the tool's own schema is invalid: {error}"))
        };
        self.validator.get_or_init(compile).as_ref().map_err(Clone::clone)
    }
}
