//! Having commands trust this run's certificate authority, beside all that the user trusts.

use super::services::Found;
use crate::network::{Services, authority_certificate};
use crate::random::short_id;
use crate::sandbox::draft::Draft;
use crate::sandbox::server_temp;
use anyhow::Result;
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::path::{Path, PathBuf};
use tokio_rustls::rustls::pki_types::CertificateDer;

/// Each replaces the roots of OpenSSL, Go, curl, Python, git, Cargo or another.
const BUNDLE_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "NIX_SSL_CERT_FILE",
];

pub fn add_authority(draft: &mut Draft, found: &Found, services: &Services) -> Result<()> {
    let folder = draft.add_private_folder(&server_temp::root()?.join("trust"), false)?;
    let mut roots = services.clients.roots();
    roots.push(authority_certificate());
    let bundle = save(&folder, "pem", pem(&roots).as_bytes())?;
    BUNDLE_VARIABLES.iter().for_each(|name| draft.set(name, &bundle));
    if found.has_npm_cafile {
        draft.environment.retain(|name, _| !name.eq_ignore_ascii_case("npm_config_cafile"));
        draft.set("npm_config_cafile", &bundle);
    }

    // Node adds these to its own, and reads them at every start, so they are kept few.
    let extra = if draft.environment.contains_key("NODE_EXTRA_CA_CERTS") {
        bundle
    } else {
        save(&folder, "pem", pem(&[authority_certificate()]).as_bytes())?
    };
    draft.set("NODE_EXTRA_CA_CERTS", &extra);

    let store = save(&folder, "jks", &java_key_store(&roots))?;
    let options = draft.environment.entry("JAVA_TOOL_OPTIONS".to_owned()).or_default();
    *options += &format!(" -Djavax.net.ssl.trustStore=\"{}\"", store.display());
    Ok(())
}

/// Under a name that follows from its contents, since commands of an earlier plan still read theirs.
fn save(folder: &Path, extension: &str, contents: &[u8]) -> Result<PathBuf> {
    let path = folder.join(format!("{:.16}.{extension}", blake3::hash(contents).to_hex().as_str()));
    let unfinished = folder.join(short_id());
    std::fs::write(&unfinished, contents)?;
    std::fs::rename(unfinished, &path)?;
    Ok(path)
}

fn pem(certificates: &[CertificateDer]) -> String {
    let mut text = String::new();
    for certificate in certificates {
        text += "-----BEGIN CERTIFICATE-----\n";
        text.extend(certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n"));
        text += "-----END CERTIFICATE-----\n";
    }
    text
}

/// The JKS format, with Java's usual password. Java reads no PEM.
fn java_key_store(certificates: &[CertificateDer]) -> Vec<u8> {
    const MAGIC: u32 = 0xFEED_FEED;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    const CREATED: u64 = 0;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (index, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&index.to_string()));
        store.extend(CREATED.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate.iter());
    }
    let password: Vec<_> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let signed = [&password[..], b"Mighty Aphrodite", &store].concat();
    store.extend(digest(&SHA1_FOR_LEGACY_USE_ONLY, &signed).as_ref());
    store
}
