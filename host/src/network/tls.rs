//! Whose certificates the server trusts.

use anyhow::Result;
use std::path::PathBuf;
use std::sync::Arc;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error};
use tokio_rustls::rustls::{RootCertStore, SignatureScheme, crypto};

/// The system's, and those in the files.
pub fn read_roots(files: &[PathBuf]) -> Vec<CertificateDer<'static>> {
    let mut roots = rustls_native_certs::load_native_certs().certs;
    for file in files {
        roots.extend(CertificateDer::pem_file_iter(file).into_iter().flatten().flatten());
    }
    roots.sort_by(|one, other| one.cmp(other));
    roots.dedup();
    roots
}

pub fn client_config(roots: Vec<CertificateDer<'static>>) -> Result<ClientConfig> {
    let (provider, mut store) =
        (Arc::new(crypto::aws_lc_rs::default_provider()), RootCertStore::empty());
    store.add_parsable_certificates(roots.iter().cloned());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    // With no roots at all, plain HTTP still works.
    let Ok(usual) = WebPkiServerVerifier::builder_with_provider(store.into(), provider).build()
    else {
        return Ok(builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth());
    };
    let verifier = Arc::new(AlsoSelfSigned { usual, roots });
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// `openssl req -x509` marks a server's certificate as an authority's. curl, git and Node take such a
/// one if the user trusts that very certificate, but WebPKI does not.
#[derive(Debug)]
struct AlsoSelfSigned {
    usual: Arc<WebPkiServerVerifier>,
    roots: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for AlsoSelfSigned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // WebPKI has checked the dates by then, and they have errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.roots.contains(certificate) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verified => verified,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
