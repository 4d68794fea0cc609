use crate::harness::*;
use std::fmt::Write;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tools.md");
const MARKER: &str =
    "<!-- Generated from the tools' schemas. Update with: UPDATE_DOCS=1 cargo test tool_list -->\n";

/// What clients are known to reject.
fn check_schema(schema: &Value, place: &str) {
    for keyword in ["$schema", "$ref", "$defs", "format", "oneOf", "allOf"] {
        assert!(schema.get(keyword).is_none(), "{place} has {keyword}");
    }
    assert!(schema["type"].is_string() != schema["anyOf"].is_array(), "{place} has no single type");
    assert_eq!(schema["type"] == "array", schema["items"].is_object(), "{place}");
    let properties =
        schema["properties"].as_object().into_iter().flatten().map(|(_, schema)| schema);
    let items = schema.get("items").filter(|items| **items != json!({}));
    properties
        .chain(items)
        .chain(schema["anyOf"].as_array().into_iter().flatten())
        .for_each(|inner| check_schema(inner, place));
}

#[test]
fn the_list_is_small_and_suits_strict_clients() {
    let world = World::new();
    let mut client = world.client();
    assert!(client.request("tools/list", json!({})).to_string().len() <= 20_000);
    let tools = client.tools();
    assert_eq!(tools.len(), BUILT_IN_TOOLS);
    for tool in tools {
        let name = tool["name"].as_str().unwrap();
        assert_eq!(tool["inputSchema"]["type"], "object");
        check_schema(&tool["inputSchema"], name);
        assert!(
            tool["description"].as_str().unwrap().ends_with('.')
                && tool.get("outputSchema").is_none(),
            "{name}"
        );
        for hint in ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"] {
            assert!(tool["annotations"][hint].is_boolean(), "{name} lacks {hint}");
        }
    }
}

#[test]
fn arguments_are_coerced_by_their_schema_and_bad_ones_are_named() {
    let world = World::new();
    let mut client = world.write("7", "a\nb\n").client();
    assert_eq!(
        client.ok(
            "readFile",
            json!({"path": 7, "offset": "2", "limit": 1.0, "lineNumbers": "true", "paths": null})
        ),
        "2\tb\n"
    );
    has(client.ok("readFile", json!({"paths": "[\"7\"]"})), "a\nb\n");
    client.ok("editFile", json!({"path": "7", "edits": r#"[{"oldString": "a", "newString": "c", "replaceAll": null}]"#}));
    has(
        client.err("readFile", json!({"path": "7", "ofset": 1})),
        "ofset is unknown. Did you mean offset?",
    );
    has(client.err("readFile", json!({"path": "7", "limit": "many"})), "limit: ");
    has(client.err("writeFile", json!({"path": "7"})), "\"content\" is a required");
    has(
        client.err("editFile", json!({"path": "7", "edits": [{"old": "c", "newString": ""}]})),
        "edits.0.old is unknown",
    );
    has(client.err("gitBranch", json!({"action": "delete"})), "action: ");
    assert_eq!(world.read("7"), "c\nb\n");
}

fn type_name(schema: &Value) -> String {
    let names = |values: Vec<&str>| {
        values.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
    };
    match (schema["type"].as_str(), schema["enum"].as_array(), schema["properties"].as_object()) {
        (_, Some(cases), _) => names(cases.iter().filter_map(Value::as_str).collect()),
        (_, _, Some(properties)) => {
            format!("{{{}}}", names(properties.keys().map(String::as_str).collect()))
        }
        (Some("array"), ..) => format!("list of {}", type_name(&schema["items"])),
        (name, ..) => name.unwrap_or("any").to_owned(),
    }
}

#[test]
fn the_tools_page_matches_the_real_schemas() {
    let page = fs::read_to_string(PAGE).unwrap();
    let mut generated = format!("{}{MARKER}", page.split_once(MARKER).unwrap().0);
    let text = |value: &Value| {
        value.as_str().unwrap_or_default().replace('\\', "\\\\").replace('*', "\\*")
    };
    for tool in World::new().client().tools() {
        let read_only =
            if tool["annotations"]["readOnlyHint"] == true { " Read-only." } else { "" };
        write!(
            generated,
            "\n### {}\n\n{}{read_only}\n\n| Argument | Type | Notes |\n|---|---|---|\n",
            text(&tool["name"]),
            text(&tool["description"])
        )
        .unwrap();
        let schema = &tool["inputSchema"];
        for (name, property) in schema["properties"].as_object().unwrap() {
            let optional = if schema["required"]
                .as_array()
                .is_some_and(|names| names.contains(&json!(name)))
            {
                ""
            } else {
                "?"
            };
            writeln!(
                generated,
                "| `{name}`{optional} | {} | {} |",
                type_name(property),
                text(&property["description"])
            )
            .unwrap();
        }
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == generated,
        "docs/tools.md is out of date. {MARKER}"
    );
}
