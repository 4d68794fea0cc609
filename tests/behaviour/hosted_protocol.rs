//! All of MCP passes through to a hosted server, whichever revisions the two sides speak.

use crate::harness::*;

const STATELESS: &str = "2026-07-28";
const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", STATELESS];

/// A client of one revision, which can answer every kind of question.
struct Peer {
    client: Client,
    revision: &'static str,
}

impl Peer {
    fn new(world: &World, revision: &'static str) -> Self {
        let mut client = Client::spawn(world.command(&[]));
        if revision != STATELESS {
            client.handshake(revision, Self::capabilities());
        }
        Self { client, revision }
    }

    fn capabilities() -> Value {
        json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}})
    }

    fn start(&mut self, method: &str, mut params: Value) -> u64 {
        if self.revision == STATELESS {
            params = stateless(params, Self::capabilities());
            params["_meta"]["io.modelcontextprotocol/logLevel"] = "info".into();
        }
        self.client.start_request(method, params)
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.start(method, params);
        self.client.response(id)
    }

    fn call(&mut self, tool: &str) -> Reply {
        Reply(self.request("tools/call", json!({"name": tool})))
    }

    /// Calls a tool that asks one question. Returns that question, and the reply.
    fn call_and_answer(&mut self, tool: &str, method: &str, answer: Value) -> (Value, Reply) {
        if self.revision != STATELESS {
            let id = self.start("tools/call", json!({"name": tool}));
            return (self.client.answer(method, answer), self.client.finish(id));
        }
        let first = self.call(tool).0["result"].take();
        let (key, asked) = first["inputRequests"].as_object().unwrap().iter().next().unwrap();
        assert_eq!(asked["method"], method);
        let again = json!({"name": tool, "requestState": first["requestState"], "inputResponses": {key: answer}});
        (asked["params"].clone(), Reply(self.request("tools/call", again)))
    }
}

fn between(servers: &[&str], clients: &[&'static str], test: impl Fn(&mut Peer)) {
    for server in servers {
        let world = World::new();
        world.hosting_with(&[server], "").pinned();
        for client in clients {
            println!("a client of {client}, and a server of {server}");
            test(&mut Peer::new(&world, client));
        }
    }
}

fn between_both_eras(test: impl Fn(&mut Peer)) {
    between(&REVISIONS[3..], &REVISIONS[3..], test);
}

#[test]
fn tools_prompts_resources_and_completion_pass_between_any_two_revisions() {
    between(&REVISIONS, &REVISIONS, |peer| {
        has(peer.request("tools/list", json!({})).to_string(), "Repeats its arguments.");
        let arguments = json!({"empty": "", "none": null, "number": "1", "text": "語\n"});
        let echoed = peer.request("tools/call", json!({"name": "echo", "arguments": arguments}));
        assert_eq!(echoed["result"]["resultType"].is_null(), peer.revision != STATELESS);
        assert_eq!(Reply(echoed).ok(), arguments.to_string());

        has(peer.request("prompts/list", json!({})).to_string(), "Says hello.");
        let prompt =
            peer.request("prompts/get", json!({"name": "greet", "arguments": {"who": "you"}}));
        assert_eq!(prompt["result"]["description"], "A greeting");
        assert_eq!(prompt["result"]["messages"][0]["content"]["text"], "Hello you");

        has(peer.request("resources/list", json!({})).to_string(), "fixed://readme");
        has(peer.request("resources/templates/list", json!({})).to_string(), "item://{id}");
        for uri in ["fixed://readme", "item://7"] {
            let read = peer.request("resources/read", json!({"uri": uri}));
            assert_eq!(read["result"]["contents"][0]["text"], format!("text of {uri}"));
        }
        has(peer.request("resources/read", json!({"uri": "item://none"})).to_string(), "not found");

        let targets = [
            json!({"type": "ref/prompt", "name": "greet"}),
            json!({"type": "ref/resource", "uri": "item://{id}"}),
        ];
        for target in targets {
            let params = json!({"ref": target, "argument": {"name": "who", "value": "y"}});
            let value = format!("{} y", target["type"].as_str().unwrap());
            assert_eq!(
                peer.request("completion/complete", params)["result"]["completion"],
                json!({"values": [value], "total": 7, "hasMore": true})
            );
        }
    });
}

#[test]
fn progress_and_logs_come_before_the_reply_and_at_the_clients_level() {
    between_both_eras(|peer| {
        let params = json!({"name": "progress", "_meta": {"progressToken": "mine"}});
        assert_eq!(Reply(peer.request("tools/call", params)).ok(), "done");
        let of = |method: &str| -> Vec<_> {
            let all = peer.client.unread.iter().filter(|message| message["method"] == method);
            all.map(|message| message["params"].clone()).collect()
        };
        let step = |done: f64| json!({"progressToken": "mine", "progress": done, "total": 3.0});
        assert_eq!(of("notifications/progress"), [1.0, 2.0, 3.0].map(step));
        let log = json!({"level": "error", "logger": "demo/own", "data": {"at": "error"}});
        assert_eq!(of("notifications/message"), [log]);
    });
}

#[test]
fn a_log_from_between_calls_reaches_the_session() {
    let world = World::new();
    let mut client = world.hosting("").pinned().client();
    client.ok("afterwards", json!({}));
    assert_eq!(client.incoming("notifications/message")["params"]["data"], "later");
}

#[test]
fn questions_and_their_answers_pass_between_both_eras() {
    between_both_eras(|peer| {
        let answer = json!({"action": "accept", "content": {"name": "x"}});
        let (asked, reply) = peer.call_and_answer("form", "elicitation/create", answer.clone());
        assert_eq!((&asked["message"], reply.ok()), (&json!("Name?"), answer.to_string()));

        let declined = json!({"action": "decline"});
        let (asked, reply) = peer.call_and_answer("url", "elicitation/create", declined.clone());
        assert_eq!(
            (&asked["url"], reply.ok()),
            (&json!("https://example.com/"), declined.to_string())
        );
        assert!(peer.revision == STATELESS || asked["elicitationId"].is_string());

        let sampled =
            json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "hi"}});
        has(peer.call_and_answer("sample", "sampling/createMessage", sampled).1.ok(), "\"hi\"");
    });
}

#[test]
fn a_client_that_cannot_be_asked_does_not_leave_the_server_waiting() {
    let world = World::new();
    let mut client = world.hosting("").pinned().client();
    has(client.ok("form", json!({})), "does not support elicitation");
    world.hosting_with(&[STATELESS], "");
    has(client.err("form", json!({})), "elicitation");
}

#[test]
fn a_cancellation_reaches_the_server() {
    between_both_eras(|peer| {
        let id = peer.start("tools/call", json!({"name": "wait", "_meta": {"progressToken": 1}}));
        peer.client.incoming("notifications/progress");
        peer.client.cancel(id);
        eventually("it was told", || peer.call("seen").ok().contains("notifications/cancelled"));
    });
}

#[test]
fn cancelling_a_call_ends_its_open_question() {
    between(&["2025-11-25"], &["2025-11-25"], |peer| {
        let id = peer.start("tools/call", json!({"name": "form"}));
        peer.client.incoming("elicitation/create");
        peer.client.cancel(id);
        eventually("it was told", || peer.call("seen").ok().contains("notifications/cancelled"));
    });
}

#[test]
fn a_subscription_passes_through_outlasts_a_crash_and_ends() {
    between_both_eras(|peer| {
        let uri = json!({"uri": "item://1"});
        let id = if peer.revision == STATELESS {
            let wanted = json!({"notifications": {"resourceSubscriptions": ["item://1"]}});
            peer.start("subscriptions/listen", wanted)
        } else {
            peer.start("resources/subscribe", uri.clone())
        };
        eventually("it was subscribed to", || peer.call("touch").ok() == "item://1");
        assert_eq!(
            peer.client.incoming("notifications/resources/updated")["params"]["uri"],
            uri["uri"]
        );
        peer.call("crash").err();
        assert_eq!(peer.call("touch").ok(), "item://1");
        if peer.revision == STATELESS {
            peer.client.cancel(id);
        } else {
            peer.request("resources/unsubscribe", uri);
        }
        eventually("it was unsubscribed from", || peer.call("touch").ok().is_empty());
    });
}

#[test]
fn content_that_a_client_cannot_know_becomes_text() {
    between(&[STATELESS], &REVISIONS, |peer| {
        let result = peer.call("media").0["result"].take();
        let audio = if peer.revision < "2025-03-26" { "text" } else { "audio" };
        let link = if peer.revision < "2025-06-18" { "text" } else { "resource_link" };
        assert_eq!([&result["content"][0]["type"], &result["content"][1]["type"]], [audio, link]);
        assert_eq!(result["structuredContent"], json!({"a": 1}));
        has(peer.request("resources/read", json!({"uri": "linked://note"})).to_string(), "text of");
    });
}

#[test]
fn replies_are_paged_calls_are_confirmed_and_all_is_audited() {
    let world = World::new();
    world
        .hosting("prefix = 'd_'\nask = ['count']\ntools = ['lines', 'd_count', 'refuse']")
        .pinned();
    let mut peer = Peer::new(&world, "2025-11-25");
    let names = peer.client.tool_names();
    assert_eq!(names[names.len() - 3..], ["d_count", "d_lines", "d_refuse"]);
    let pages = peer.client.pages("d_lines", json!({"lines": 10_000}));
    assert!(pages.len() > 1 && pages.concat().lines().count() == 10_000);
    has(peer.client.err("d_lines", json!({"maxBytes": "many"})), "maxBytes");
    has(peer.call("d_refuse").err(), "The server demo says: the database is locked");

    peer.call_and_answer("d_count", "elicitation/create", json!({"action": "decline"})).1.err();
    let (_, reply) =
        peer.call_and_answer("d_count", "elicitation/create", json!({"action": "accept"}));
    assert_eq!(reply.ok(), "1");
    peer.client.close();
    has(world.read(World::AUDIT), r#""tool":"d_count","plugin":"demo","outcome":"denied""#);

    world.hosting("ask = ['cuont']");
    has(world.fail(&["check"]), "ask names cuont");
    assert!(!world.client().has_tool("count"));
}

#[test]
fn no_page_of_a_cut_structured_result_passes_for_the_whole() {
    let world = World::new();
    let mut client = world.hosting("").pinned().client();
    let cursor = client.call("structured", json!({"maxBytes": 700})).cursor().unwrap();
    has(client.err("structured", json!({"maxBytes": 700, "cursor": cursor})), "xxx");
}

#[test]
fn what_one_callers_process_says_reaches_no_other_caller() {
    let world = World::new();
    let [first, second] = ["first", "second"].map(|name| world.token(&[name]));
    let daemon = world.hosting("").pinned().daemon();
    let [mut own, mut other] =
        [&first, &second].map(|token| daemon.events(&format!("?token={token}")));
    for session in [&own, &other] {
        session.post(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    }
    daemon.call(&first, "afterwards", json!({})).ok();
    while own.stream.message()["method"] != "notifications/message" {}
    // All callers hear of this change, so whatever came before it has come by then.
    world.hosting("enabled = false");
    assert_eq!(other.stream.message()["method"], "notifications/tools/list_changed");
}
