//! Checking a call's arguments against the tool's schema, after undoing what clients do to them:
//! numbers and lists sent as strings, and null or an empty value for absent.

use crate::json_size::{MOST_VALUES, TooManyValues, count_values};
use crate::registry::Tool;
use crate::suggest::suggestion;
use rmcp::model::JsonObject;
use serde_json::Value;

const MOST_REPORTED: usize = 5;
/// With any of these, a schema may allow members that `properties` does not list.
const OPENS_OBJECT: [&str; 7] =
    ["patternProperties", "anyOf", "oneOf", "allOf", "$ref", "if", "dependentSchemas"];

struct Coercion<'a> {
    tool: &'a Tool,
    /// JSON inside strings was not counted when the request was.
    parsed_values: usize,
}

impl Coercion<'_> {
    fn parse(&mut self, text: &str) -> Result<Option<Value>, TooManyValues> {
        if !text.trim_start().starts_with(['[', '{']) {
            return Ok(None);
        }
        self.parsed_values += count_values(text.as_bytes())?;
        if self.parsed_values > MOST_VALUES {
            return Err(TooManyValues);
        }
        Ok(serde_json::from_str(text).ok())
    }
}

pub fn check(tool: &Tool, arguments: &mut JsonObject) -> Result<(), String> {
    let mut coercion = Coercion { tool, parsed_values: 0 };
    if tool.family.is_hosted() {
        return check_added(&mut coercion, arguments);
    }
    coerce_members(&mut coercion, arguments, &tool.listed.input_schema, "")?;
    let validator = tool.validator()?;
    let object = Value::Object(std::mem::take(arguments));
    if !validator.is_valid(&object) {
        let problems = validator.iter_errors(&object).take(MOST_REPORTED).map(|error| {
            // A value can be huge, so the message leaves it out.
            let problem = error.masked_with("the value");
            match error.instance_path().as_str().trim_start_matches('/') {
                "" => problem.to_string(),
                location => format!("{}: {problem}", location.replace('/', ".")),
            }
        });
        return Err(problems.collect::<Vec<_>>().join("; "));
    }
    let Value::Object(checked) = object else { unreachable!("it was made from an object") };
    *arguments = checked;
    Ok(())
}

/// A hosted server gets its own arguments as they were sent, so only those that we add are checked.
fn check_added(coercion: &mut Coercion, arguments: &mut JsonObject) -> Result<(), String> {
    let tool = coercion.tool;
    let added = [
        ("maxBytes", tool.adds_max_bytes, Value::is_u64 as fn(&Value) -> bool),
        ("cursor", tool.adds_cursor, Value::is_string),
    ];
    for (name, _, has_its_type) in added.into_iter().filter(|(_, is_added, _)| *is_added) {
        let Some(value) = arguments.get_mut(name) else { continue };
        let schema = &tool.listed.input_schema["properties"][name];
        coerce(coercion, value, schema, &|| name.to_owned())?;
        if means_absent(tool, name, value, schema) {
            arguments.shift_remove(name);
        } else if !has_its_type(value) {
            return Err(format!("{name}: the value is not of type {}", schema["type"]));
        }
    }
    Ok(())
}

/// Whether an optional argument's value is only a way to leave it out.
fn means_absent(tool: &Tool, name: &str, value: &Value, schema: &Value) -> bool {
    if value.is_null() {
        return true;
    }
    // An argument of no one type takes any value, the empty ones too.
    let Some(wanted) = schema["type"].as_str() else { return false };
    if !is_empty(value) {
        return false;
    }
    let is_the_hosts =
        name == "cursor" && tool.adds_cursor || name == "maxBytes" && tool.adds_max_bytes;
    match &tool.keep_empty {
        _ if is_the_hosts => true,
        Some(kept) => !kept.iter().any(|kept| kept == name),
        // The tool has not said, and absent may mean "all". So it loses only what it could never
        // have been given, and only if it changes nothing.
        None => tool.read_only && ["integer", "number", "boolean"].contains(&wanted),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().all(|item| item == ""),
        Value::Object(members) => members.is_empty(),
        _ => false,
    }
}

/// `location` is that of the object, with a dot at its end.
fn coerce_members(
    coercion: &mut Coercion,
    members: &mut JsonObject,
    schema: &JsonObject,
    location: &str,
) -> Result<(), String> {
    let properties = schema.get("properties").and_then(Value::as_object);
    let others = schema.get("additionalProperties");
    let property = |name: &str| properties.and_then(|properties| properties.get(name));
    let is_closed = (properties.is_some() || location.is_empty())
        && others.is_none_or(|others| others == false)
        && !OPENS_OBJECT.iter().any(|keyword| schema.contains_key(*keyword));
    for (name, value) in members.iter_mut() {
        match property(name).or(others.filter(|others| others.is_object())) {
            Some(schema) => coerce(coercion, value, schema, &|| format!("{location}{name}"))?,
            None if is_closed => {
                let known: Vec<_> =
                    properties.into_iter().flatten().map(|(name, _)| name.as_str()).collect();
                let hint = suggestion(name, known.iter().copied());
                let name = &name[..name.floor_char_boundary(100)];
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                return Err(format!("{location}{name} is unknown.{hint} Known: {known}."));
            }
            None => {}
        }
    }
    let required = schema.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    members.retain(|name, value| match property(name) {
        Some(schema) if !required.iter().any(|one| one == name) => {
            !means_absent(coercion.tool, name, value, schema)
        }
        _ => true,
    });
    Ok(())
}

fn coerce(
    coercion: &mut Coercion,
    value: &mut Value,
    schema: &Value,
    location: &dyn Fn() -> String,
) -> Result<(), String> {
    let wanted = schema["type"].as_str().unwrap_or_default();
    let mut parse = |text: &str, fits: fn(&Value) -> bool| match coercion.parse(text) {
        Ok(parsed) => Ok(parsed.filter(fits)),
        Err(cause) => Err(format!("{}: {cause}", location())),
    };
    let coerced = match (wanted, &*value) {
        ("integer" | "number", Value::String(text)) => text.trim().parse().ok().map(Value::Number),
        ("boolean", Value::String(text)) => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
        ("object", Value::String(text)) => parse(text, Value::is_object)?,
        ("array", Value::String(text)) if text.is_empty() => Some(Value::Array(Vec::new())),
        ("array", Value::String(text)) => {
            parse(text, Value::is_array)?.or_else(|| Some([value.take()].into()))
        }
        ("array", Value::Object(_)) => Some([value.take()].into()),
        // Not a fraction, whose spelling is lost by now.
        ("string", Value::Number(number)) if !number.is_f64() => Some(number.to_string().into()),
        ("string", Value::Bool(flag)) => Some(flag.to_string().into()),
        _ => None,
    };
    if let Some(coerced) = coerced {
        *value = coerced;
    }
    match (value, schema.as_object()) {
        (Value::Number(number), _) if wanted == "integer" && number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && float.abs() < 9e15
            {
                *number = (float as i64).into();
            }
        }
        (Value::Object(members), Some(schema)) => {
            coerce_members(coercion, members, schema, &format!("{}.", location()))?
        }
        (Value::Array(items), _) => {
            for (index, item) in items.iter_mut().enumerate() {
                coerce(coercion, item, &schema["items"], &|| format!("{}.{index}", location()))?;
            }
        }
        _ => {}
    }
    Ok(())
}
