//! Servers on loopback that answer as a test says. They end with the test process.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ServerConfig, ServerConnection, StreamOwned};

pub struct Mock {
    pub address: String,
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

/// In PEM: an authority, and a certificate from it for 127.0.0.1, with its key.
pub struct Certificates {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Certificates {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        Self {
            authority: authority.pem(),
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        }
    }
}

/// `head` is the status, then any header lines.
pub fn respond(to: &mut dyn Write, head: &str, body: impl AsRef<[u8]>) {
    let head = format!(
        "HTTP/1.1 {}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        head.replace('\n', "\r\n"),
        body.as_ref().len()
    );
    let _ = to.write_all(&[head.as_bytes(), body.as_ref()].concat());
}

fn with_lowercase_name(line: String) -> String {
    match line.split_once(": ") {
        Some((name, value)) => format!("{}: {value}", name.to_ascii_lowercase()),
        None => line,
    }
}

impl Mock {
    /// `answer` gets the request's target.
    pub fn new(answer: impl Fn(&str, &mut dyn Write) + Send + Sync + 'static) -> Self {
        Self::start(None, answer)
    }

    pub fn with_tls(
        certificates: &Certificates,
        answer: impl Fn(&str, &mut dyn Write) + Send + Sync + 'static,
    ) -> Self {
        let chain =
            vec![CertificateDer::from_pem_slice(certificates.certificate.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(certificates.key.as_bytes()).unwrap();
        let builder = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        Self::start(Some(config.into()), answer)
    }

    fn start(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&str, &mut dyn Write) + Send + Sync + 'static,
    ) -> Self {
        trait Stream: Read + Write + Send {}
        impl<T: Read + Write + Send> Stream for T {}

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let (requests, answer) = (Arc::<Mutex<Vec<String>>>::default(), Arc::new(answer));
        let seen = requests.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut stream: Box<dyn Stream> = match &tls {
                    Some(config) => Box::new(StreamOwned::new(
                        ServerConnection::new(config.clone()).unwrap(),
                        socket,
                    )),
                    None => Box::new(socket),
                };
                let (seen, answer) = (seen.clone(), answer.clone());
                std::thread::spawn(move || {
                    let head: Vec<_> = BufReader::new(&mut stream)
                        .lines()
                        .map_while(Result::ok)
                        .take_while(|line| !line.is_empty())
                        .map(with_lowercase_name)
                        .collect();
                    seen.lock().unwrap().push(head.join("\n"));
                    if let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) {
                        answer(target, &mut stream);
                        let _ = stream.flush();
                    }
                });
            }
        });
        Self { address, url, requests }
    }

    pub fn port(&self) -> &str {
        self.address.rsplit(':').next().unwrap()
    }

    /// Without the connections that sent nothing. The relay makes one for a client that is slow to speak.
    pub fn heads(&self) -> Vec<String> {
        self.requests().into_iter().filter(|head| !head.is_empty()).collect()
    }

    /// The head of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
