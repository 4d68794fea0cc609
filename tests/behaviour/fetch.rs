use crate::harness::*;
use std::io::Write;

pub const HTML: &str = "200 OK\ncontent-type: text/html";

pub fn allowing(mock: &Mock) -> World {
    let world = World::new();
    world.config(&format!("[plugins.web]\nhosts = [\"{}\"]", mock.address));
    world
}

pub fn fetch(head: &str, body: impl Into<Vec<u8>>, fragment: &str) -> Reply {
    let (head, body) = (head.to_owned(), body.into());
    let mock = Mock::new(move |_, to| respond(to, &head, &body));
    let reply = allowing(&mock)
        .client()
        .call("fetchUrl", json!({"url": format!("{}/docs/page{fragment}", mock.url)}));
    Reply(serde_json::from_str(&reply.0.to_string().replace(&mock.url, "http://mock")).unwrap())
}

#[track_caller]
pub fn markdown(html: &str) -> String {
    fetch(HTML, html, "").ok()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn a_page_keeps_its_content_and_loses_its_furniture() {
    let page = "<title>Guide</title><style>p{}</style><nav><a href=/>Home</a></nav><h1>Start <a href='#s'>¶</a></h1>\
        <p>See <a href='../api?x=1'>the <code>API</code></a>.<img src='i.png' alt='A chart'><script>x()</script><ul><li>one<li>two</ul>";
    assert_eq!(
        markdown(page),
        "Title: Guide\n\n# Start\n\nSee [the `API`](http://mock/api?x=1).![A chart](http://mock/docs/i.png)\n\n- one\n- two"
    );
    has(markdown("<h1>Contents</h1><nav><a href=a>Chapter</a></nav>"), "[Chapter]");
}

#[test]
fn tables_stay_tables() {
    assert_eq!(
        markdown("<table><tr><td>a|b<td>c<tr><td>d<td>e</table>"),
        "| a\\|b | c |\n| --- | --- |\n| d | e |"
    );
    let spanned = "<table><thead><tr><th colspan=2>h<th>i<tr><th>j<th>k<th>l<tbody><tr><th rowspan=2>r<td>1<td>2<tr><td>3<td>4</table>";
    assert_eq!(
        markdown(spanned),
        "| h |  | i |\n| --- | --- | --- |\n| j | k | l |\n| r | 1 | 2 |\n|  | 3 | 4 |"
    );
}

#[test]
fn code_keeps_its_fence_language_and_indent() {
    assert_eq!(markdown("<pre>if a_b &lt; 2:\n  go()</pre>"), "```\nif a_b < 2:\n  go()\n```");
    assert_eq!(
        markdown("<pre><code class='language-md'>```<br><a href=x>a</a></code></pre>"),
        "````md\n```\na\n````"
    );
}

#[test]
fn reference_pages_and_hidden_prose_are_not_lost() {
    let item = |n| {
        format!(
            "<details><summary><section><h4 class=code-header>pub fn <a href=#f>f{n}</a>() -&gt; Vec&lt;T&gt;</h4></section></summary><div>Doc {n}.</div></details>"
        )
    };
    let text = markdown(&(0..200).map(item).collect::<String>());
    assert!(
        (0..200).all(|n| text.contains(&format!("#### `pub fn f{n}() -> Vec<T>`\n\nDoc {n}."))),
        "{text:.300}"
    );
    let prose = "Words of prose. ".repeat(200);
    has(markdown(&format!("<p>Wait</p><div style=\"visibility:hidden\">{prose}")), prose.trim());
}

#[test]
fn a_fragment_starts_at_its_section() {
    let page = "<p>before<h2 id='é'>Two</h2><p>text<section id=s><h2>Three</h2></section><a name=old></a><h2>Four</h2>";
    assert_eq!(fetch(HTML, page, "#é").ok(), "## Two\n\ntext\n\n## Three\n\n## Four");
    assert_eq!(fetch(HTML, page, "#s").ok(), "## Three\n\n## Four");
    assert_eq!(fetch(HTML, page, "#old").ok(), "## Four");
    has(fetch(HTML, page, "#none").ok(), "no section #none; this is all of it.]\n\nbefore");
}

#[test]
fn a_declared_charset_is_honoured() {
    assert_eq!(fetch(&format!("{HTML}; charset=\"ISO-8859-1\""), *b"gr\xFCn", "").ok(), "grün");
    assert_eq!(fetch(HTML, *b"<meta charset=latin1>gr\xFCn", "").ok(), "grün");
    assert_eq!(
        fetch(
            HTML,
            *b"<meta http-equiv=Content-Type content='text/html; charset=windows-1252'>gr\xFCn",
            ""
        )
        .ok(),
        "grün"
    );
    assert_eq!(fetch("200 OK\ncontent-type: text/plain", *b"\xFF\xFEo\0k\0", "").ok(), "ok");
}

#[test]
fn a_charset_is_decided_as_a_browser_decides_it() {
    let late = [
        format!("<style>{}</style>", " ".repeat(9000)).as_bytes(),
        b"<meta charset=koi8-r>\xC4\xC1",
    ]
    .concat();
    let cases: [(&[u8], &str); 11] = [
        (b"<p>caf\xE9", "café"),
        (b"<p>\x93Quoted\x94 for 5 \x80", "“Quoted” for 5 €"),
        (b"<p>\xCF\xF0\xE8\xE2\xE5\xF2, \xEC\xE8\xF0", "Привет, мир"),
(b"<p>\xA35, na\xEFve", "£5, naïve"),
        (b"\xC3\xA9\xC3\xA9\xC3\xA9 \xFF", "ééé \u{FFFD}"),
        (b"<!-- <meta charset=koi8-r> --><meta charset=utf-8>\xC3\xA9", "é"),
        (b"<script>'<meta charset=koi8-r>'</script><meta name=a content='charset=koi8-r'>\xC3\xA9", "é"),
        (b"<meta charset=unknown><meta charset=koi8-r>\xC4\xC1", "да"),
        (b"<meta charset=utf-16>\xC3\xA9", "é"),
        (b"<?xml version='1.0' encoding='koi8-r'?>\xC4\xC1", "да"),
        (&late, "да"),
    ];
    for (body, text) in cases {
        assert_eq!(fetch(HTML, body, "").ok(), text);
    }
    let latin1 = format!("{HTML}; charset=latin1");
    assert_eq!(fetch(&latin1, *b"<meta charset=koi8-r>\xE9", "").ok(), "é");
    assert_eq!(fetch(&latin1, "\u{FEFF}é", "").ok(), "é");
}

#[test]
fn an_error_page_says_where_it_was_cut() {
    let failed = |body: String| fetch("500 Broken\ncontent-type: text/html", body, "#part").err();
    has(failed("word ".repeat(200)), "[The rest of the body is cut.]");
    has(failed("<div>".repeat(1000)), "[The body is not shown: the HTML is nested");
    let after_styles = failed(format!("<style>{}</style>The reason", " ".repeat(20_000)));
    assert!(after_styles.ends_with("HTTP status 500\nThe reason"), "{after_styles}");
}

#[test]
fn other_types_come_as_they_are_or_are_named() {
    assert_eq!(
        fetch("200 OK\ncontent-type: application/json", "{\"a\": \"<b>\"}", "").ok(),
        "{\"a\": \"<b>\"}"
    );
    assert_eq!(
        fetch("200 OK", include_bytes!("../fixtures/pixel.png"), "").0["result"]["content"][0]["mimeType"],
        "image/png"
    );
    has(
        fetch("200 OK\ncontent-type: application/zip", "PK\x03\x04\0\0\0\0\0", "").ok(),
        "application/zip, 9 bytes",
    );
    has(
        fetch("404 Not Found\ncontent-type: text/html", "<h1>Gone away</h1>", "").err(),
        "HTTP status 404\n# Gone away",
    );
}

#[test]
fn compression_is_undone_and_the_limit_counts_what_comes_out() {
    let bomb = gzip(&vec![0; 50_000_000]);
    for coding in ["gzip", "x-gzip", "X-GZip", "identity, gzip"] {
        let head = &format!("200 OK\ncontent-encoding: {coding}");
        assert_eq!(fetch(head, gzip(b"text"), "").ok(), "text");
        has(fetch(head, "plain, whatever the label says", "").err(), "decompress");
        has(fetch(head, bomb.clone(), "").err(), "server.limits.fetch_body");
        has(fetch(head, &gzip(b"text")[..16], "").err(), "decompress");
    }
    assert_eq!(
        fetch("200 OK\ncontent-encoding: gzip, gzip", gzip(&gzip(b"text")), "").ok(),
        "text"
    );
    assert_eq!(fetch("200 OK\ncontent-encoding: none", "text", "").ok(), "text");
    has(fetch("200 OK\ncontent-encoding: zstd", "text", "").err(), "compressed with zstd");
    has(
        fetch("200 OK\ncontent-encoding: gzip, gzip, gzip, gzip", "text", "").err(),
        "more than 3 times",
    );
    has(fetch("404 Gone\ncontent-encoding: x-gzip", gzip(b"Moved away"), "").err(), "Moved away");
}

#[test]
fn a_private_address_is_reached_neither_directly_nor_by_redirect() {
    let other = Mock::new(|_, to| respond(to, "200 OK", "SECRET"));
    let target = other.url.clone();
    let mock = Mock::new(move |path, to| match path {
        "/out" => respond(to, &format!("302 Found\nlocation: {target}"), ""),
        "/file" => respond(to, "302 Found\nlocation: file:///x", ""),
        _ => respond(to, "307 Again\nlocation: /loop", ""),
    });
    has(
        World::new().client().err("fetchUrl", json!({"url": other.url})),
        format!(" web hosts {}", other.address),
    );
    let world = allowing(&mock);
    let mut client = world.client();
    has(client.err("fetchUrl", json!({"url": format!("{}/out", mock.url)})), "Denied");
    has(client.err("fetchUrl", json!({"url": format!("{}/file", mock.url)})), "not file:");
    has(
        client.err("fetchUrl", json!({"url": format!("{}/loop", mock.url)})),
        "more than 10 redirects",
    );
    assert_eq!((other.requests().len(), mock.requests().len()), (0, 13));
}

#[test]
fn a_plugin_has_no_network_without_hosts_and_never_a_raw_socket() {
    let (world, mock) = (World::new(), Mock::new(|_, to| respond(to, "200 OK", "hi")));
    has(
        world.plugin("unruly").client().act("post", &mock.url, "").err(),
        " unruly hosts 127.0.0.1:",
    );
    let mut client = world.config("[plugins.unruly]\nhosts = [\"127.0.0.1\"]").client();
    client.act("connect", &mock.address, "").err();
    assert!(mock.requests().is_empty());
    assert_eq!(client.act("post", &mock.url, "").ok(), "200 hi");
}

#[test]
fn https_needs_a_trusted_certificate() {
    let certificates = Certificates::new();
    let mock = Mock::with_tls(&certificates, |_, to| respond(to, "200 OK", "secure"));
    let mut world = allowing(&mock);
    world
        .write("right.pem", &certificates.authority)
        .write("wrong.pem", Certificates::new().authority);
    assert_eq!(
        world
            .env("SSL_CERT_FILE", world.text("right.pem"))
            .client()
            .ok("fetchUrl", json!({"url": mock.url})),
        "secure"
    );
    has(
        world
            .env("SSL_CERT_FILE", world.text("wrong.pem"))
            .client()
            .err("fetchUrl", json!({"url": mock.url})),
        "certificate",
    );
}

#[test]
fn proxy_variables_are_honoured_after_the_name_is_checked() {
    let (proxy, mock) = (
        Mock::new(|_, to| respond(to, "200 OK", "proxied")),
        Mock::new(|_, to| respond(to, "200 OK", "direct")),
    );
    let (mut world, url) = (allowing(&mock), json!({"url": mock.url}));
    let mut client = world.env("HTTP_PROXY", &proxy.url).client();
    assert_eq!(client.ok("fetchUrl", url.clone()), "proxied");
    has(client.err("fetchUrl", json!({"url": proxy.url})), "Denied");
    assert_eq!(world.env("NO_PROXY", "127.0.0.1").client().ok("fetchUrl", url.clone()), "direct");
    let mut client =
        world.env("NO_PROXY", "").env("HTTP_PROXY", format!("gopher://{}", proxy.address)).client();
    has(client.err("fetchUrl", url), "HTTP_PROXY");
    client.ok("listDirectory", json!({}));
    assert_eq!(proxy.requests().len(), 1);
}

#[test]
fn later_pages_need_no_download_and_the_last_offers_no_cursor() {
    let document = "é".repeat(950);
    let body = document.clone();
    let mock = Mock::new(move |_, to| respond(to, "200 OK", &body));
    let pages =
        allowing(&mock).client().pages("fetchUrl", json!({"url": mock.url, "maxBytes": 1000}));
    assert_eq!((pages.len(), pages.concat(), mock.requests().len()), (2, document, 1));
}

#[test]
fn bad_urls_and_bad_servers_get_a_clear_error() {
    let mock = Mock::new(|path, to| {
        let _ = to.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        let (chunk, pause) = if path == "/slow" { (1, 100) } else { (1 << 20, 0) };
        for _ in 0..500 {
            std::thread::sleep(Duration::from_millis(pause));
            if to.write_all(&vec![b'x'; chunk]).is_err() {
                break;
            }
        }
    });
    let world = allowing(&mock);
    let mut client = world.client();
    has(
        client.err("fetchUrl", json!({"url": format!("{}/slow", mock.url), "timeout": 0.5})),
        "timed out after 0.5 s",
    );
    has(
        client.err("fetchUrl", json!({"url": format!("{}/endless", mock.url)})),
        "server.limits.fetch_body",
    );
    assert!(peak_memory(&client.process) < 200 << 20);
    has(client.err("fetchUrl", json!({"url": "no scheme"})), "https://");
    has(client.err("fetchUrl", json!({"url": "file:///x"})), "not file:");
    has(client.err("fetchUrl", json!({"url": "localhost:3000/x"})), "must start with https://");
    for depth in [1000, 200_000] {
        has(fetch(HTML, "<div>".repeat(depth), "").err(), "nested");
    }
    has(markdown(&format!("{}deep", "<div><b>".repeat(190))), "deep");
}
