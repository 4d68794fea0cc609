//! The group `registries`: where the usual package managers download from.

use super::HostRule;
use std::sync::LazyLock;
use url::Host;

/// Hosts where anyone can also put files of their own, such as code forges and storage services, are
/// left out. The commonest come first, since a private address is looked for among them in this order.
const OVER_HTTPS: &str = "\
    registry.npmjs.org pypi.org files.pythonhosted.org index.crates.io static.crates.io \
    proxy.golang.org repo.maven.apache.org registry.yarnpkg.com \
    repo.yarnpkg.com nodejs.org jsr.io npm.jsr.io conda.anaconda.org repo.anaconda.com \
    crates.io static.rust-lang.org sum.golang.org \
    repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org \
    rubygems.org index.rubygems.org api.nuget.org repo.packagist.org repo.hex.pm pub.dev";

/// These sign their packages, and serve them over plain HTTP too.
const DISTRIBUTIONS: &str = "\
    deb.debian.org security.debian.org archive.ubuntu.com security.ubuntu.com ports.ubuntu.com \
    dl-cdn.alpinelinux.org";

pub fn public_registries() -> &'static [HostRule] {
    static RULES: LazyLock<Vec<HostRule>> = LazyLock::new(|| {
        let on_port = |names: &'static str, port| {
            let rule = move |name: &str| HostRule::named(Host::Domain(name.to_owned()), port);
            names.split_whitespace().map(rule)
        };
        let secure = on_port(OVER_HTTPS, 443).chain(on_port(DISTRIBUTIONS, 443));
        secure.chain(on_port(DISTRIBUTIONS, 80)).collect()
    });
    &RULES
}
