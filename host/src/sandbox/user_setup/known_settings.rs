//! Where each tool keeps its settings, and which of them are harmless. See `Keys` for the patterns.

use super::filter::Keys;
use super::formats::Format::{self, Assignments, Ini, Script, Toml, Whole, Words, Xml, Yaml};

/// npm, pnpm, both Yarns and Bun read each other's files.
pub const NODE: Keys = Keys {
    plain: "*registry *registry-server registries.* install.registry.url install.scopes.* *proxy \
        save-prefix default-semver-range-prefix version-* tag tag-version-prefix message access \
        init* scope loglevel reporter omit include before audit-level install-strategy \
        lockfile-version replace-registry-host color *-mirror *-binary-host disturl arch cpu os \
        libc node-linker install.linker install.auto nm-* pnp-* *hoist-pattern hoisting-limits \
        resolution-mode package-import-method *-workspace-packages save-workspace-protocol \
        *-built-dependencies allow-builds.* allow-scripts allow-git allow-remote \
        *release-age *release-age-exclude *release-age-excludes npm-minimal-age-gate \
        npm-preapproved-packages trust-policy trust-policy-exclude verify-deps-before-run \
        use-node-version node-version supported-architectures.* catalog-mode checksum-behavior \
        compression-level unsafe-http-whitelist default-protocol",
    commands: "node-options script-shell shell python",
    paths: "cafile *ca-file-path install.cafile nodedir",
    skipped: "*always-auth auth-type cache *cache-dir *-folder *store-dir state-dir prefix \
        global-dir global-bin-dir install.cache.* tmp editor browser yarn-path \
        yarn-offline-mirror last-update-check *global-virtual-store",
    withheld: "",
};

const PIP: Keys = Keys {
    plain: "index index-url extra-index-url trusted-host proxy only-binary no-binary format \
        progress-bar upgrade-strategy root-user-action use-feature use-deprecated exists-action \
        uploaded-prior-to",
    paths: "cert constraint build-constraint find-links",
    skipped: "cache-dir log keyring-provider",
    ..Keys::NONE
};

const UV: Keys = Keys {
    plain: "index default-index *index-url index.name index.url index.format *index-strategy \
        *insecure-host *-proxy *-mirror python python-preference python-downloads *resolution \
        *prerelease fork-strategy *exclude-newer exclude-newer-package.* *link-mode add-bounds \
        required-version no-binary-package no-build-package pip.only-binary pip.no-binary \
        *torch-backend",
    paths: "*find-links constraint build-constraint",
    skipped: "cache-dir *keyring-provider index.authenticate index.publish-url",
    ..Keys::NONE
};

const POETRY: Keys = Keys {
    plain: "repositories.*.url virtualenvs.prompt installer.no-binary installer.only-binary solver.*",
    skipped: "cache-dir data-dir virtualenvs.path python.installation-dir",
    withheld: "http-basic.* pypi-token.*",
    ..Keys::NONE
};

pub const CARGO: Keys = Keys {
    plain: "registries.*.index registries.*.protocol registry.default source.*.registry \
        source.*.replace-with source.*.git source.*.branch source.*.tag source.*.rev http.proxy \
        http.ssl-version build.target profile.* resolver.* term.* cargo-new.vcs cache.* \
        future-incompat-report.*",
    commands: "alias.* *rustflags *rustdocflags target.*.linker target.*.runner",
    paths: "source.*.directory source.*.local-registry http.cainfo",
    skipped: "*credential-provider *credential-providers *target-dir build.build-dir \
        build.*-wrapper install.root doc.browser",
    withheld: "env.* patch.* pkg.*",
};

const GO: Keys = Keys {
    plain: "GOPROXY GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOINSECURE GOVCS GOTOOLCHAIN GO111MODULE \
        GOOS GOARCH GOAMD64 GOARM GOARM64 GOEXPERIMENT GODEBUG",
    commands: "GOFLAGS CGO_*FLAGS CC CXX",
    skipped: "GOPATH GOBIN GOCACHE GOMODCACHE GOTMPDIR",
    ..Keys::NONE
};

const MAVEN: Keys = Keys {
    plain: "mirrors.* proxies.* active-profiles.* plugin-groups.* profiles.profile.id \
        profiles.profile.repositories.* profiles.profile.plugin-repositories.* \
        profiles.profile.activation.* profiles.profile.properties.maven.compiler.* \
        profiles.profile.properties.project.build.* toolchain.type toolchain.provides.*",
    paths: "toolchain.configuration.jdk-home",
    skipped: "local-repository",
    withheld: "servers.*",
    ..Keys::NONE
};

const GRADLE: Keys = Keys {
    plain: "org.gradle.console org.gradle.logging.* org.gradle.warning.mode org.gradle.priority \
        org.gradle.configuration-cache.* systemProp.*.proxyHost systemProp.*.nonProxyHosts \
        kotlin.code.style",
    commands: "*.jvmargs org.gradle.java.installations.*",
    paths: "org.gradle.java.home",
    ..Keys::NONE
};

/// mise and asdf.
const VERSIONS: Keys = Keys {
    plain: "tools.* alias.* tool-alias.* plugins.* min-version *-version \
        *idiomatic-version-file-enable-tools *disable-tools *trusted-config-paths concurrency \
        plugin-repository-last-check-duration",
    withheld: "env.* vars.* tasks.* hooks.*",
    ..Keys::NONE
};

const COREPACK: Keys = Keys { plain: "npm pnpm yarn npm-registry", ..Keys::NONE };
const HOOK_SETUP: Keys = Keys { commands: "PATH *_DIR *_HOME *_ROOT", ..Keys::NONE };

pub const GIT: Keys = Keys {
    plain: "user.name user.email author.name author.email committer.name committer.email \
        init.default* safe.* url.*.insteadOf url.*.pushInsteadOf http.*proxy http.version \
        lfs.fetchInclude lfs.fetchExclude remote.pushDefault gpg.format gpg.minTrustLevel",
    commands: "alias.* filter.* hook.* merge.* diff.* gpg.*program gpg.ssh.defaultKeyCommand pull.* \
        push.* fetch.* rebase.* branch.* checkout.* clone.* commit.* tag.* status.* log.* pretty.* \
        format.pretty blame.* grep.* apply.* am.* stash.* submodule.* color.* column.* i18n.* \
        protocol.* trailer.* notes.* index.* pack.* gc.* versionsort.* help.autocorrect \
        core.autocrlf core.safecrlf core.eol core.whitespace core.comment* core.abbrev \
        core.sharedRepository core.checkStat core.fsync* core.bigFileThreshold",
    paths: "core.excludesFile core.attributesFile core.hooksPath commit.template mailmap.file \
        blame.ignoreRevsFile diff.orderFile gpg.ssh.allowedSignersFile gpg.ssh.revocationFile \
        http.*sslCAInfo http.*sslCAPath",
    skipped: "core.editor sequence.editor core.pager pager.* core.fsmonitor init.templateDir",
    withheld: "credential.*",
};

/// How the names of each tool's variables start, and how much of that start is not part of the key.
const VARIABLES: &[(&str, &str, &Keys)] = &[
    ("NPM_CONFIG_", "NPM_CONFIG_", &NODE),
    ("PNPM_CONFIG_", "PNPM_CONFIG_", &NODE),
    ("BUN_CONFIG_", "BUN_CONFIG_", &NODE),
    ("YARN_", "YARN_", &NODE),
    ("COREPACK_", "COREPACK_", &COREPACK),
    ("PIP_", "PIP_", &PIP),
    ("UV_", "UV_", &UV),
    ("POETRY_", "POETRY_", &POETRY),
    ("CARGO_", "CARGO_", &CARGO),
    ("RUSTFLAGS", "", &CARGO),
    ("RUSTDOCFLAGS", "", &CARGO),
    ("GO", "", &GO),
    ("CGO_", "", &GO),
    ("ASDF_", "ASDF_", &VERSIONS),
    ("MISE_", "MISE_", &VERSIONS),
];

/// The keys of the tool that a variable is for, and the key that it sets.
pub fn setting_of_variable(name: &str) -> Option<(&'static Keys, &str)> {
    let capitals = name.to_ascii_uppercase();
    let (_, prefix, keys) = VARIABLES.iter().find(|(start, ..)| capitals.starts_with(start))?;
    Some((*keys, &name[prefix.len()..]))
}

#[derive(Clone, Copy)]
pub struct SettingsFile {
    /// In the home folder.
    pub name: &'static str,
    pub format: Format,
    pub keys: &'static Keys,
}

const fn file(name: &'static str, format: Format, keys: &'static Keys) -> SettingsFile {
    SettingsFile { name, format, keys }
}

/// Tools read these in the home folder, and also look for them in each folder above the project.
pub const IN_HOME_AND_ABOVE: &[SettingsFile] = &[
    file(".npmrc", Assignments, &NODE),
    file(".yarnrc", Words, &NODE),
    file(".yarnrc.yml", Yaml, &NODE),
    file(".cargo/config", Toml, &CARGO),
    file(".cargo/config.toml", Toml, &CARGO),
    file(".asdfrc", Assignments, &VERSIONS),
];

pub const IN_HOME: &[SettingsFile] = &[
    file(".config/pnpm/rc", Assignments, &NODE),
    file(".config/pnpm/auth.ini", Assignments, &NODE),
    file(".config/pnpm/config.yaml", Yaml, &NODE),
    file(".bunfig.toml", Toml, &NODE),
    file(".cache/node/corepack/lastKnownGood.json", Yaml, &COREPACK),
    file(".config/husky/init.sh", Script, &HOOK_SETUP),
    file(".pip/pip.conf", Ini, &PIP),
    file(".config/pip/pip.conf", Ini, &PIP),
    file(".config/uv/uv.toml", Toml, &UV),
    file(".config/uv/.python-version", Whole, &Keys::NONE),
    file(".config/pypoetry/config.toml", Toml, &POETRY),
    file(".config/go/env", Assignments, &GO),
    file(".m2/settings.xml", Xml, &MAVEN),
    file(".m2/toolchains.xml", Xml, &MAVEN),
    file(".gradle/gradle.properties", Assignments, &GRADLE),
    file(".config/mise/config.toml", Toml, &VERSIONS),
    file(".tool-versions", Whole, &Keys::NONE),
];

/// Commands get no copy of these.
pub const WITH_LOGINS: &[SettingsFile] = &[
    file(".cargo/credentials", Toml, &CARGO),
    file(".cargo/credentials.toml", Toml, &CARGO),
    file(".config/pypoetry/auth.toml", Toml, &POETRY),
];

/// Tools find these only by looking in the project and in each folder above it.
pub fn above() -> impl Iterator<Item = SettingsFile> {
    let whole = WHOLE_ABOVE.split_whitespace().map(|name| file(name, Whole, &Keys::NONE));
    whole.chain(MISE_ABOVE.map(|name| file(name, Toml, &VERSIONS)))
}

pub const MISE_ABOVE: [&str; 2] = ["mise.toml", ".mise.toml"];
const WHOLE_ABOVE: &str = ".tool-versions .nvmrc .node-version .python-version .python-versions .ruby-version \
    .java-version .go-version .terraform-version rust-toolchain rust-toolchain.toml rustfmt.toml \
    .rustfmt.toml clippy.toml .clippy.toml .editorconfig .clang-format .prettierrc .browserslistrc \
    .ignore .gitignore package.json";

/// The whole machine's settings, each with the name of its copy under `$XDG_CONFIG_DIRS`.
pub const IN_SYSTEM: &[(&str, SettingsFile)] = &[
    ("/etc/xdg/pip/pip.conf", file("pip/pip.conf", Ini, &PIP)),
    ("/etc/pip.conf", file("pip/pip.conf", Ini, &PIP)),
    ("/etc/uv/uv.toml", file("uv/uv.toml", Toml, &UV)),
    ("/etc/xdg/uv/uv.toml", file("uv/uv.toml", Toml, &UV)),
];

/// Where administrators put a proxy's password.
pub const PROXY_SETTINGS: [&str; 5] = [
    "/etc/environment",
    "/etc/profile.d",
    "/etc/apt/apt.conf",
    "/etc/apt/apt.conf.d",
    "/etc/wgetrc",
];

pub const GLOBAL_NPMRC: SettingsFile = file("npmrc", Assignments, &NODE);
