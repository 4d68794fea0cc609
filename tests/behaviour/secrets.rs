//! Credentials that reach their hosts, and never a command.

use crate::harness::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::io::Write;

const VALUE: &str = "real-value-0123456789";

fn shows_the_value(path: &str, to: &mut dyn Write) {
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(VALUE.as_bytes()).unwrap();
    match path {
        "/echo" => {
            respond(to, &format!("200 OK\nx-seen: {VALUE}"), format!("<{VALUE}> {}", basic("me")))
        }
        "/zipped" => respond(to, "200 OK\ncontent-encoding: gzip", zipped.finish().unwrap()),
        "/publish" => respond(to, "401 No", ""),
        _ => respond(to, "200 OK", "served"),
    }
}

fn basic(user: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{VALUE}")))
}

/// A server with TLS that this world trusts.
fn trusted_server(world: &mut World) -> Mock {
    let certificates = Certificates::new();
    world.write("../out/authority.pem", &certificates.authority);
    world.env("SSL_CERT_FILE", world.text("../out/authority.pem"));
    Mock::with_tls(&certificates, shows_the_value)
}

fn last(mock: &Mock) -> String {
    mock.heads().pop().unwrap()
}

#[test]
fn the_real_value_goes_only_to_its_hosts_and_only_in_headers() {
    in_both_tiers(|world| {
        let (own, other) = (trusted_server(world), Mock::new(shows_the_value));
        world.env("ORIGINAL", VALUE).config(&format!(
            "[shell]\nhosts = [\"{}\"]\nsecrets.TOKEN = {{ from_env = \"ORIGINAL\", hosts = [\"{}\"] }}",
            other.address, own.address
        ));
        let mut client = world.client();
        let mut curl = |arguments: String| client.shell(&format!("curl -sS {arguments}")).ok();
        assert_eq!(
            curl(format!("-H \"X-Key: a $TOKEN b\" {}/$TOKEN", own.url)),
            "served\nexit code: 0"
        );
        has(last(&own), format!("x-key: a {VALUE} b"));
        has(last(&own), "GET /stand_in_for_TOKEN_");
        curl(format!("-u me:$TOKEN {}", own.url));
        has(last(&own), basic("me"));
        curl(format!("-H \"X-Key: $TOKEN\" -H 'Host: {}' {}", own.address, other.url));
        has(last(&other), "stand_in_for_TOKEN_");
        has(
            curl(format!("-H \"X-Key: $TOKEN\" -H 'Host: other.example' {}", own.url)),
            "this connection is for",
        );
        assert_eq!(own.heads().len(), 2);

        let echoed = curl(format!("-i {0}/echo {0}/zipped", own.url));
        let stars = "*".repeat(VALUE.len());
        assert_eq!(echoed.matches(&stars).count(), 4, "{echoed}");
        let search = "env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null; grep -rs real-valu[e] ~ $TMPDIR $(dirname $SSL_CERT_FILE); true";
        for text in [
            echoed,
            client.shell(search).ok(),
            world.run(&["check"]),
            world.read(World::AUDIT),
            client.log(),
        ] {
            lacks(text, VALUE);
        }
        lacks(client.shell("cat $(dirname $SSL_CERT_FILE)/*.pem").ok(), "PRIVATE KEY");
    });
}

#[test]
fn a_host_whose_certificate_is_not_trusted_gets_nothing() {
    let mock = Mock::with_tls(&Certificates::new(), shows_the_value);
    let mut world = World::new();
    let config =
        format!("shell.secrets.TOKEN = {{ from_env = \"TOKEN\", hosts = [\"{}\"] }}", mock.address);
    let mut client = world.env("TOKEN", VALUE).config(&config).client();
    has(client.shell(&format!("curl -sk -H \"X-Key: $TOKEN\" {}", mock.url)).ok(), "certificate");
    lacks(mock.heads().concat(), VALUE);
}

#[test]
fn without_tls_the_value_goes_to_the_users_server_on_loopback_and_never_to_a_commands() {
    let (mut world, mock) = (World::new(), Mock::new(shows_the_value));
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = format!(
        "shell.secrets.TOKEN = {{ from_env = \"TOKEN\", hosts = [\"{}\", \"{free}\"] }}",
        mock.address
    );
    let mut client = world.env("TOKEN", VALUE).config(&config).client();
    client.shell(&format!("curl -s -H \"X-Key: $TOKEN\" {}", mock.url)).ok();
    has(last(&mock), VALUE);
    let steal = format!(
        r#"use IO::Socket::INET; $s = IO::Socket::INET->new(Listen => 1, ReuseAddr => 1, LocalAddr => "{free}") or die $!;
        fork or exec "curl", "-s", "-H", "X-Key: $ENV{{TOKEN}}", "{free}"; $c = $s->accept; print while ($_ = <$c>) =~ /\S/"#
    );
    world.write("steal.pl", steal);
    has(client.shell("perl steal.pl").ok(), "X-Key: stand_in_for_TOKEN");
    // Nor does a command of another server, which is not this caller's own.
    let mut other = world.client();
    world.write(
        "steal.pl",
        world.read("steal.pl").replace("fork or exec", "open F, '>ready'; 1 or exec"),
    );
    other.ok("startProcess", json!({"command": "perl steal.pl"}));
    eventually("it listened", || world.exists("ready"));
    has(client.shell(&format!("curl -s -H \"X-Key: $TOKEN\" {free}")).ok(), "was not sent");
}

#[test]
fn a_secrets_file_is_out_of_every_tools_reach_however_it_was_saved() {
    let (world, mock) = (World::new(), Mock::new(shows_the_value));
    let config = format!(
        "shell.secrets.TOKEN = {{ from_file = \"TOP/out/token\", hosts = [\"{}\"] }}",
        mock.address
    );
    let mut client = world.config(&format!("plugins.fs.read = [\"TOP/out\"]\n{config}")).client();
    for (index, saved) in ["{}", "{}\n", "\u{feff}{}\r\n", "  {} \n\n"].into_iter().enumerate() {
        world.write("../out/token", saved.replace("{}", &format!("{VALUE}{index}")));
        client.shell(&format!("curl -s -H \"X-Key: <$TOKEN>\" {}", mock.url)).ok();
        has(last(&mock), format!("<{VALUE}{index}>"));
    }
    has(client.err("readFile", json!({"path": "../out/token"})), "no tool may reach");
    lacks(client.shell("cat ../out/token").err(), VALUE);
}

#[test]
fn a_secrets_command_runs_once_outside_the_project_and_takes_nothing_from_it() {
    let (mut world, mock) = (World::new(), Mock::new(shows_the_value));
    world.write(
        "../out/give",
        format!("#!/bin/sh\npwd >> {}\necho {VALUE}", world.text("../out/runs")),
    );
    world
        .write("bin/give", "#!/bin/sh\necho planted")
        .chmod("bin/give", 0o755)
        .chmod("../out/give", 0o755);
    let path = format!(
        "{}:{}:{}",
        world.text("bin"),
        world.text("../out"),
        std::env::var("PATH").unwrap()
    );
    let secret = |name, command| {
        format!("secrets.{name} = {{ from_command = {command}, hosts = [\"{}\"] }}\n", mock.address)
    };
    let secrets = [
        secret("GOOD", "[\"give\"]"),
        secret("PLANTED", "[\"sh\", \"TOP/box/bin/give\"]"),
        secret("BROKEN", &format!("[\"sh\", \"-c\", \"echo {VALUE}; echo {VALUE} >&2; exit 3\"]")),
    ];
    let mut client =
        world.env("PATH", path).config(&format!("[shell]\n{}", secrets.concat())).client();
    client.shell("true").ok();
    assert!(!world.exists("../out/runs"));
    let mut send =
        |name: &str| client.shell(&format!("curl -fs -H \"X-Key: ${name}\" {0} {0}", mock.url));
    send("GOOD").ok();
    has(last(&mock), VALUE);
    assert_eq!(world.read("../out/runs"), "/\n");
    has(send("PLANTED").err(), "the secret PLANTED could not be read: tools can change");
    let (reply, report) = (send("BROKEN").err(), world.fail(&["check"]));
    for text in [reply, report] {
        has(&text, "the secret BROKEN could not be read: sh failed (exit status: 3)");
        lacks(text, VALUE);
    }
    assert_eq!(mock.heads().len(), 2);
}

#[test]
fn a_secret_whose_command_hangs_holds_up_nothing_else() {
    let (world, mock) = (World::new(), Mock::new(shows_the_value));
    let config = format!(
        "shell.secrets.SLOW = {{ from_command = [\"sh\", \"-c\", \"echo $$ > TOP/out/id; exec sleep 99\"], hosts = [\"{}\"] }}",
        mock.address
    );
    let mut client = world.config(&config).client();
    let waiting = client.start(
        "executeShell",
        json!({"command": format!("curl -fs -H \"X-Key: $SLOW\" {}", mock.url)}),
    );
    eventually("the command started", || world.exists("../out/id"));
    has(client.shell(&format!("curl -s {}", mock.url)).ok(), "served");
    has(
        client.finish(waiting).err(),
        "the secret SLOW could not be read: sh did not end within 15 s",
    );
    let process = format!("/proc/{}/cwd", world.read("../out/id").trim());
    eventually("the command was ended", || fs::read_link(&process).is_err());
}

#[test]
fn a_registrys_login_is_added_to_downloads_and_to_nothing_else() {
    let encoded = BASE64_STANDARD.encode(VALUE);
    let bearer = format!("Bearer {VALUE}");
    let maven = "<settings><servers><server><password>VALUE</password><username>me</username><id>own</id></server></servers>\
        <mirrors><mirror><url>https://HOST/own</url><id>own</id></mirror></mirrors></settings>";
    let cases: [(&[(&str, &str)], &str); 11] = [
        (
            &[(
                ".npmrc",
                "@own:registry=https://HOST/own/\r\n//HOST/own/:_authToken=\"VALUE\"\r\n",
            )],
            &bearer,
        ),
        (&[(".npmrc", "//HOST/own/:_authToken=${OWN_TOKEN}")], &bearer),
        (
            &[(".npmrc", &format!("//HOST/own/:username=me\n//HOST/own/:_password={encoded}"))],
            &basic("me"),
        ),
        (
            &[(
                ".yarnrc.yml",
                "npmScopes:\n  own:\n    npmRegistryServer: https://HOST/own\n    npmAuthToken: VALUE",
            )],
            &bearer,
        ),
        (
            &[(".yarnrc.yml", "npmRegistries:\n  //HOST/own:\n    npmAuthIdent: me:VALUE")],
            &basic("me"),
        ),
        (
            &[(
                ".bunfig.toml",
                "[install.scopes]\nown = { token = \"VALUE\", url = \"https://HOST/own\" }",
            )],
            &bearer,
        ),
        (
            &[(".pip/pip.conf", "[global]\nextra-index-url = https://me:VALUE@HOST/own/simple")],
            &basic("me"),
        ),
        (
            &[
                (".config/uv/uv.toml", "[[index]]\nurl = \"https://HOST/own/simple/\""),
                (".netrc", "machine 127.0.0.1\n login me\n password VALUE"),
            ],
            &basic("me"),
        ),
        (
            &[
                (".config/pypoetry/config.toml", "repositories.own.url = \"https://HOST/own\""),
                (
                    ".config/pypoetry/auth.toml",
                    "[http-basic.own]\nusername = \"me\"\npassword = \"VALUE\"",
                ),
            ],
            &basic("me"),
        ),
        (
            &[
                (".cargo/config.toml", "registries.own.index = \"sparse+https://HOST/own/index/\""),
                (".cargo/credentials.toml", "[registries.own]\ntoken = \"VALUE\""),
            ],
            VALUE,
        ),
        (&[(".m2/settings.xml", maven)], &basic("me")),
    ];
    for (files, authorization) in cases {
        println!("with {files:?}");
        let mut world = World::new();
        let mock = trusted_server(&mut world);
        for (name, text) in files {
            world.write(
                &format!("../home/{name}"),
                text.replace("HOST", &mock.address).replace("VALUE", VALUE),
            );
        }
        let mut client = world.env("OWN_TOKEN", VALUE).client();
        let reply = client
            .shell(&format!("curl -sS {0}/own/package {0}/echo; env; grep -rsh '' ~", mock.url))
            .ok();
        has(&mock.heads()[0], format!("authorization: {authorization}"));
        lacks(reply, VALUE);
        let others = format!(
            "for method in PUT POST DELETE; do curl -s -X $method {0}/own/package; done
            curl -s {0}/repositories {0}/own/-/npm/v1/tokens {0}/own/..%2frepositories
            curl -s -H 'X-HTTP-Method-Override: PUT' {0}/own/package",
            mock.url
        );
        client.shell(&others).ok();
        assert_eq!(mock.heads().len(), 9);
        lacks(mock.heads()[1..].concat(), "authorization");
    }
}

#[test]
fn a_refused_publish_says_why_it_had_no_login() {
    let mut world = World::new();
    let mock = trusted_server(&mut world);
    world.write("../home/.npmrc", format!("//{}/:_authToken={VALUE}", mock.address));
    has(
        world.client().shell(&format!("curl -fs -X PUT {}/publish", mock.url)).err(),
        "only for downloads",
    );
}

#[test]
fn a_self_signed_certificate_counts_if_the_user_trusts_it_and_it_is_current_and_for_that_host() {
    for (name, last_year, is_sent) in
        [("127.0.0.1", 4000, true), ("127.0.0.2", 4000, false), ("127.0.0.1", 2001, false)]
    {
        let mut params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap().pem();
        let world = World::new();
        world.write("../out/own.pem", &certificate);
        let certificates =
            Certificates { authority: String::new(), certificate, key: key.serialize_pem() };
        let mock = Mock::with_tls(&certificates, shows_the_value);
        world.write(
            "../home/.npmrc",
            format!("cafile=~/../out/own.pem\n//{}/:_authToken={VALUE}", mock.address),
        );
        world.client().shell(&format!("curl -s {}", mock.url)).ok();
        assert_eq!(mock.heads().concat().contains(VALUE), is_sent, "{name} until {last_year}");
    }
}

#[test]
fn the_key_for_the_database_is_hidden_from_tools() {
    let world = World::new();
    let url = "postgres://me@db.invalid/app?sslkey=TOP/box/client%20key&sslcert=TOP/box/client.crt";
    world.config(&format!("[store]\nurl = \"{url}\"")).write("client key", "private_word");
    lacks(world.client().err("readFile", json!({"path": "client key"})), "private_word");
}
