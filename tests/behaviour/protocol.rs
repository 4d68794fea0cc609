//! The rest of MCP from a plugin. The official conformance suite covers it further, over HTTP.

use crate::harness::*;

fn client_that_can(world: &World, capabilities: Value) -> Client {
    let mut client = Client::spawn(world.command(&[]));
    client.handshake("2025-11-25", capabilities);
    client
}

fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

#[test]
fn prompts_resources_and_completion_come_from_a_plugin() {
    let world = World::new();
    let mut client =
        world.plugin("conformance").config("[plugins.conformance]\nprefix = \"p_\"").client();
    let name = "p_test_prompt_with_arguments";
    has(
        client
            .request("prompts/get", json!({"name": name, "arguments": {"arg1": "1", "arg2": "b"}}))
            .to_string(),
        "arg1='1', arg2='b'",
    );
    has(
        client.request("prompts/get", json!({"name": name}))["error"].to_string(),
        "arg1 is required",
    );
    let completion = json!({"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "arg1", "value": "ro"}});
    assert_eq!(
        client.request("completion/complete", completion)["result"]["completion"]["values"],
        json!(["rome"])
    );
    assert_eq!(
        client.request("resources/list", json!({}))["result"]["resources"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    has(
        client.request("resources/read", json!({"uri": "test://template/7/data"})).to_string(),
        "ID: 7",
    );
    assert_eq!(
        client.request("resources/read", json!({"uri": "test://none"}))["error"]["code"],
        -32002
    );
}

#[test]
fn only_subscribers_hear_of_a_resource_and_only_wanted_levels_are_logged() {
    let world = World::new();
    let mut client = world.plugin("conformance").client();
    client.request("resources/subscribe", json!({"uri": "test://b"}));
    ["test://a", "test://b"]
        .iter()
        .for_each(|uri| _ = client.ok("touchResource", json!({"uri": uri})));
    assert_eq!(client.incoming("notifications/resources/updated")["params"]["uri"], "test://b");
    client.request("logging/setLevel", json!({"level": "warning"}));
    ["test_tool_with_logging", "test_logging_tool"]
        .iter()
        .for_each(|tool| _ = client.ok(tool, json!({})));
    assert_eq!(
        client.incoming("notifications/message")["params"],
        json!({"level": "error", "logger": "conformance", "data": "A message"})
    );
}

#[test]
fn structured_output_has_its_schema_and_is_bounded_too() {
    let world = World::new();
    let mut client = world.plugin("unruly").client();
    let tool = client.tools().into_iter().find(|tool| tool["name"] == "measure").unwrap();
    assert_eq!(tool["outputSchema"]["required"], json!(["text", "byteCount"]));
    assert_eq!(
        client.call("measure", json!({"text": "é"})).0["result"]["structuredContent"],
        json!({"text": "é", "byteCount": 2})
    );
    let large = client.call("measure", json!({"text": "x".repeat(100_000)}));
    assert!(large.cursor().is_some() && large.0.to_string().len() < 49_000);
}

#[test]
fn an_older_client_is_asked_in_the_middle_of_the_call() {
    let world = World::new();
    let mut client = client_that_can(world.plugin("conformance"), json!({"elicitation": {}}));
    let id = client.start("test_input_required_result_multi_round", json!({}));
    client.answer("elicitation/create", accept(json!({"name": "N"})));
    client.answer("elicitation/create", accept(json!({"color": "red"})));
    assert_eq!(client.finish(id).ok(), "\"N\" likes \"red\"");
    has(client.err("test_sampling", json!({"prompt": "?"})), "sampling capability");
    client.start("test_input_required_result_elicitation", json!({}));
    client.incoming("elicitation/create");
    assert!(client.close().success(), "an open question does not keep the server");
}

#[test]
fn ask_runs_a_tool_only_after_a_yes() {
    let world = World::new();
    world.write("f", "").config("[plugins.fs]\nask = [\"deleteFile\"]");
    let delete = json!({"path": "f"});
    has(world.client().err("deleteFile", delete.clone()), "cannot ask");
    let mut client = client_that_can(&world, json!({"elicitation": {}}));
    for (answer, is_kept) in [
        (json!({"action": "decline"}), true),
        (json!({"action": "cancel"}), true),
        (accept(json!({})), false),
    ] {
        let id = client.start("deleteFile", delete.clone());
        has(
            client.answer("elicitation/create", answer)["message"].as_str().unwrap(),
            "\"path\": \"f\"",
        );
        assert_eq!((client.finish(id).is_error(), world.exists("f")), (is_kept, is_kept));
    }
    has(
        world.config("[shell]\nask = [\"executeShel\"]").fail(&["check"]),
        "Did you mean executeShell?",
    );
}

#[test]
fn a_stateless_confirmation_is_good_only_for_the_arguments_that_were_shown() {
    let world = World::new();
    let mut client = Client::spawn(
        world
            .write("a", "")
            .write("b", "")
            .config("[plugins.fs]\nask = [\"deleteFile\"]")
            .command(&[]),
    );
    let mut delete = |path: &str, state: &Value| {
        let mut params = json!({"name": "deleteFile", "arguments": {"path": path}, "inputResponses": {"confirm-call": accept(json!({}))}});
        if state.is_string() {
            params["requestState"] = state.clone();
        }
        client.request("tools/call", stateless(params, json!({"elicitation": {}})))
    };
    let asked = delete("a", &Value::Null)["result"].clone();
    assert_eq!((&asked["resultType"], world.exists("a")), (&json!("input_required"), true));
    assert_eq!(delete("b", &asked["requestState"])["error"]["code"], -32602);
    Reply(delete("a", &asked["requestState"])).ok();
    assert_eq!((world.exists("a"), world.exists("b")), (false, true));
}

#[test]
fn a_long_argument_hides_no_other_and_a_cancelled_question_is_withdrawn() {
    let world = World::new();
    let mut client = client_that_can(
        world.config("[plugins.fs]\nask = [\"writeFile\"]"),
        json!({"elicitation": {}}),
    );
    let id = client.start("writeFile", json!({"content": "x".repeat(100_000), "path": "target"}));
    let asked = client.incoming("elicitation/create");
    has(asked["params"]["message"].as_str().unwrap(), "\"path\": \"target\"");
    client.cancel(id);
    assert_eq!(client.incoming("notifications/cancelled")["params"]["requestId"], asked["id"]);
}
