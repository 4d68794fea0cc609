"""A small network of real servers, in the namespaces that `run` makes: nothing in it leads out.

10.0.0.0/8 is its LAN, and 11.0.0.0/8 stands for the internet.
"""

import getpass
import hashlib
import io
import json
import socket
import tarfile
import zipfile
from pathlib import Path

from harness import listens, run, write_files

RESOLVER, PRIVATE, PUBLIC, ELSEWHERE = "10.0.0.53", "10.0.0.5", "11.0.0.1", "11.0.0.2"
NAMES = {
    PUBLIC: ["listed.example", "unlisted.example", "api.example", "public.wild.example"],
    PRIVATE: [
        "registry.npmjs.org",
        "packages.corp.example",
        "git.corp.example",
        "proxy.corp.example",
        "wiki.corp.example",
        "private.wild.example",
    ],
}
PASSWORD = "real-password-0123456789"

NGINX = """
daemon off; master_process off; pid {root}/nginx.pid; error_log stderr; events {{}}
http {{
  log_format seen '$request_method $host $uri $http_authorization';
  access_log {root}/requests.log seen; client_max_body_size 0; gzip on; gzip_min_length 1;
  client_body_temp_path {root}/temp; fastcgi_temp_path {root}/temp; proxy_temp_path {root}/temp;
  uwsgi_temp_path {root}/temp; scgi_temp_path {root}/temp;
  server {{
    listen 80; listen 443 ssl; ssl_certificate {root}/site.pem; ssl_certificate_key {root}/site.key;
    root {root}/site; default_type text/html; auth_basic_user_file {root}/users;
    location / {{ return 200 "served $host $http_authorization\\n"; }}
    location /python/ {{ auth_basic private; autoindex on; }}
    location ~ ^/(npm|cargo)/ {{
      if ($http_authorization !~ "^(Bearer )?{password}$") {{ return 401; }}
      if ($request_method = PUT) {{ return 200 "{{}}"; }}
    }}
    location ~ ^/git(/.*) {{
      auth_basic private; include /etc/nginx/fastcgi_params; fastcgi_pass unix:{root}/cgi;
      fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend; fastcgi_param PATH_INFO $1;
      fastcgi_param GIT_HTTP_EXPORT_ALL 1; fastcgi_param GIT_PROJECT_ROOT {root}/git;
      fastcgi_param REMOTE_USER $remote_user;
    }}
  }}
}}
"""


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def publish_packages(site):
    """One for each of pip, npm and Cargo."""
    for folder in "python/simple/own", "npm/@own", "cargo/index/3/o", "cargo/files/own/1.0.0":
        (site / folder).mkdir(parents=True)
    with zipfile.ZipFile(site / "python/simple/own/own-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("own.py", "print('from the private index')")
        wheel.writestr(
            "own-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: own\nVersion: 1.0"
        )
        wheel.writestr("own-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("own-1.0.dist-info/RECORD", "")

    base, manifest = "https://packages.corp.example", {"name": "@own/a", "version": "1.0.0"}
    sources = {"package.json": json.dumps(manifest), "index.js": "console.log('from private npm')"}
    package = archive({f"package/{name}": text for name, text in sources.items()})
    (site / "npm/a.tgz").write_bytes(package)
    dist = {"tarball": f"{base}/npm/a.tgz", "shasum": hashlib.sha1(package).hexdigest()}
    versions = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest | {"dist": dist}}}
    (site / "npm/@own/a").write_text(json.dumps({"name": "@own/a"} | versions))

    crate_manifest = '[package]\nname = "own"\nversion = "1.0.0"'
    crate = archive({"own-1.0.0/Cargo.toml": crate_manifest, "own-1.0.0/src/lib.rs": ""})
    (site / "cargo/files/own/1.0.0/download").write_bytes(crate)
    entry = {"name": "own", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    config = {"dl": f"{base}/cargo/files", "auth-required": True}
    write_files(
        site / "cargo/index", {"3/o/own": json.dumps(entry), "config.json": json.dumps(config)}
    )


def accepts(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


class SmallNetwork:
    def __init__(self, scratch):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "start it through `run`"
        self.scratch, self.root = scratch, scratch.root
        run("ip", "link", "set", "lo", "up")
        for address in RESOLVER, PRIVATE, PUBLIC, ELSEWHERE:
            run("ip", "address", "add", f"{address}/32", "dev", "lo")
        self.start_dns()
        self.start_web()
        self.start_ssh()
        self.start_proxies()

    def take(self, log):
        """What a server has logged since the last look."""
        text = (self.root / log).read_text()
        (self.root / log).write_text("")
        return text

    def start_dns(self):
        write_files(self.root, {"resolv.conf": f"nameserver {RESOLVER}\nsearch corp.example\n"})
        run("mount", "--bind", self.root / "resolv.conf", "/etc/resolv.conf")
        records = [f"--host-record={name},{at}" for at, names in NAMES.items() for name in names]
        self.scratch.start(
            *["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"],
            *["--local=/#/", "--bind-interfaces", f"--listen-address={RESOLVER}", *records],
            *["--log-queries", f"--log-facility={self.root}/queries.log"],
            ready=lambda _: accepts(RESOLVER, 53),
        )

    def start_web(self):
        root, names = self.root, ",".join(f"DNS:{name}" for all in NAMES.values() for name in all)
        new = ["openssl", "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "group:P-256"]
        run(*new, "-subj", "/CN=authority", "-keyout", "ca.key", "-out", "ca.pem", cwd=root)
        run(
            *[*new, "-subj", "/CN=site", "-keyout", "site.key", "-out", "site.pem"],
            *["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", f"subjectAltName={names}"],
            *["-addext", "basicConstraints=CA:FALSE"],
            cwd=root,
        )
        publish_packages(root / "site")
        config = NGINX.format(root=root, password=PASSWORD)
        write_files(root, {"nginx.conf": config, "users": f"me:{{PLAIN}}{PASSWORD}\n"})
        self.scratch.start(
            "fcgiwrap", "-s", f"unix:{root}/cgi", ready=lambda _: (root / "cgi").exists()
        )
        self.scratch.start("nginx", "-c", root / "nginx.conf", ready=lambda _: listens(443))

    def start_ssh(self):
        root, keys = self.root, self.scratch.home / ".ssh"
        keys.mkdir()
        for key in root / "host_key", keys / "id":
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        client = (
            f"IdentityFile {keys}/id\nUserKnownHostsFile {keys}/known\nUser {getpass.getuser()}"
        )
        write_files(keys, {"config": client, "known": f"* {(root / 'host_key.pub').read_text()}"})
        Path("/run/sshd").mkdir(exist_ok=True)
        options = {
            "HostKey": root / "host_key",
            "AuthorizedKeysFile": keys / "id.pub",
            "PidFile": "none",
            "StrictModes": "no",
            "AcceptEnv": "GIT_PROTOCOL",
        }
        self.scratch.start(
            *["/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null"],
            *[f"-o{name}={value}" for name, value in options.items()],
            ready=lambda _: listens(22),
        )

    def start_proxies(self):
        log = self.root / "proxy.log"
        config = f'Port 3128\nListen {PRIVATE}\nBasicAuth me {PASSWORD}\nLogFile "{log}"\n'
        write_files(self.root, {"proxy.conf": config})
        self.scratch.start(
            *["tinyproxy", "-d", "-c", self.root / "proxy.conf"],
            ready=lambda _: accepts(PRIVATE, 3128),
        )
        self.scratch.start(
            *["ssh", "-F", self.scratch.home / ".ssh/config", "-N", "-D", "1080", PRIVATE],
            ready=lambda _: listens(1080),
        )
