//! `sslmode` and its files, as libpq means them:
//! <https://www.postgresql.org/docs/current/libpq-ssl.html>.

use super::verifier::Verifier;
use crate::config::Locations;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_postgres::config::SslMode;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, crypto};

/// As `sslrootcert`, it stands for the system's authorities.
const SYSTEM: &str = "system";
const USUAL_ROOTS: &str = ".postgresql/root.crt";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Default)]
pub struct TlsSettings {
    mode: Option<Mode>,
    roots: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl TlsSettings {
    /// False if the parameter is not one of these.
    pub fn take(&mut self, name: &str, value: &str) -> Result<bool> {
        match (name, value) {
            ("sslmode", "disable") => self.mode = Some(Mode::Disable),
            ("sslmode", "allow") => self.mode = Some(Mode::Allow),
            ("sslmode", "prefer") => self.mode = Some(Mode::Prefer),
            ("sslmode", "require") => self.mode = Some(Mode::Require),
            ("sslmode", "verify-ca") => self.mode = Some(Mode::VerifyCa),
            ("sslmode", "verify-full") => self.mode = Some(Mode::VerifyFull),
            ("sslmode", _) => {
                bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")
            }
            ("sslrootcert", _) => self.roots = Some(value.into()),
            ("sslcert", _) => self.certificate = Some(value.into()),
            ("sslkey", _) => self.key = Some(value.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn trusts_system(&self) -> bool {
        self.roots.as_deref() == Some(Path::new(SYSTEM))
    }

    fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.trusts_system() { Mode::VerifyFull } else { Mode::Prefer })
    }

    /// How to connect, and how to try again if the server refuses that.
    pub fn attempts(&self) -> (SslMode, Option<SslMode>) {
        match self.mode() {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        }
    }

    pub fn client_config(&self, at: &Locations) -> Result<ClientConfig> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            roots: self.read_roots(at)?,
            checks_name: self.mode() == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let chain = read_certificates(&at.expand_in_config(certificate))?;
                let key = at.expand_in_config(key);
                let key = PrivateKeyDer::from_pem_file(&key)
                    .with_context(|| format!("cannot read a key from {}", key.display()))?;
                builder.with_client_auth_cert(chain, key)?
            }
            _ => bail!("sslcert and sslkey must be given together"),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(config)
    }

    /// None if any certificate will do. Where there is a file of roots, every mode checks by it.
    fn read_roots(&self, at: &Locations) -> Result<Option<Vec<CertificateDer<'static>>>> {
        let mode = self.mode();
        if self.trusts_system() {
            if mode != Mode::VerifyFull {
                bail!("sslrootcert=system needs sslmode=verify-full");
            }
            return Ok(Some(rustls_native_certs::load_native_certs().certs));
        }
        let file = match &self.roots {
            Some(named) => at.expand_in_config(named),
            None => at.home.join(USUAL_ROOTS),
        };
        let must_verify = matches!(mode, Mode::VerifyCa | Mode::VerifyFull);
        if must_verify && !file.exists() {
            bail!(
                "{} does not exist; name the authority's certificate in sslrootcert, or give sslrootcert=system",
                file.display()
            );
        }
        if mode == Mode::Disable || !file.exists() {
            return Ok(None);
        }
        read_certificates(&file).map(Some)
    }
}

fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let failed = || format!("cannot read a certificate from {}", file.display());
    let all = CertificateDer::pem_file_iter(file).with_context(failed)?;
    let certificates = all.collect::<Result<Vec<_>, _>>().with_context(failed)?;
    if certificates.is_empty() {
        bail!(failed());
    }
    Ok(certificates)
}
