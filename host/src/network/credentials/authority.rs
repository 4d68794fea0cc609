//! The certificate authority of this run, with which the server ends a command's TLS to a host that
//! has a credential. Its key is only ever in memory, so a copy of its certificate is of no use later.

use crate::rules::bare_host;
use anyhow::Result;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rcgen::{ExtendedKeyUsagePurpose, KeyUsagePurpose, SerialNumber};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use url::Host;

const MOST_REMEMBERED: usize = 256;

static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = parameters(&format!("combined-mcp {}", crate::random::short_id()));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = KeyPair::generate().expect("the system has a random source");
    CertifiedIssuer::self_signed(params, key).expect("the parameters are valid")
});

static CONFIGS: LazyLock<Mutex<HashMap<Host, Arc<ServerConfig>>>> = LazyLock::new(Mutex::default);

fn parameters(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.serial_number = Some(SerialNumber::from_slice(crate::random::short_id().as_bytes()));
    params
}

pub fn authority_certificate() -> CertificateDer<'static> {
    AUTHORITY.der().clone()
}

pub fn server_config(host: &Host) -> Result<Arc<ServerConfig>> {
    if let Some(config) = CONFIGS.lock().get(host) {
        return Ok(config.clone());
    }

    let mut params = parameters("combined-mcp");
    params.subject_alt_names = CertificateParams::new([bare_host(host)])?.subject_alt_names;
    // Python checks for these since 3.13.
    params.use_authority_key_identifier_extension = true;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate()?;
    let chain = vec![params.signed_by(&key, &AUTHORITY)?.der().clone()];
    let mut config =
        ServerConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
    let mut configs = CONFIGS.lock();
    if configs.len() >= MOST_REMEMBERED {
        configs.clear();
    }
    Ok(configs.entry(host.clone()).or_insert(Arc::new(config)).clone())
}
