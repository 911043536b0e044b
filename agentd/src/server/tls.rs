//! The daemon's certificate, and the handshake that begins each TCP connection.

use std::{fmt::Display, io, sync::Arc};

use agentd_types::{ApiError, Result};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::ring,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::reload::{Reloading, Source};
use crate::config::ServeArgs;

/// The first byte of every TLS connection.
const HANDSHAKE_RECORD: u8 = 0x16;

pub struct Tls(Reloading<ServerConfig>);

impl Tls {
    pub fn open(args: &ServeArgs) -> Result<Option<Self>> {
        let paths = match (&args.tls_cert, &args.tls_key, &args.tls_client_ca) {
            (None, None, None) => return Ok(None),
            (Some(cert), Some(key), ca) => [cert, key].into_iter().chain(ca).cloned().collect(),
            _ => {
                let message = "TLS needs both a certificate and its key";
                return Err(ApiError::invalid(message, "Give --tls-cert and --tls-key."));
            }
        };
        let make = |files: &[Source], _: Option<&_>| configure(&files[0], &files[1], files.get(2));
        Ok(Some(Self(Reloading::open("TLS certificate", paths, make)?)))
    }

    /// Gives the stream back if the client does not begin with TLS.
    pub async fn accept(
        &self,
        stream: TcpStream,
    ) -> io::Result<Result<TlsStream<TcpStream>, TcpStream>> {
        let mut first = [0];
        if stream.peek(&mut first).await? == 0 || first != [HANDSHAKE_RECORD] {
            return Ok(Err(stream));
        }
        TlsAcceptor::from(self.0.current().await).accept(stream).await.map(Ok)
    }
}

fn configure(cert: &Source, key: &Source, client_ca: Option<&Source>) -> Result<ServerConfig> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller")]
    let provider = Arc::new(ring::default_provider());
    let verifier = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(ca) => {
            let mut roots = RootCertStore::empty();
            for root in certificates(ca)? {
                roots.add(root).map_err(unusable(ca, "certificate"))?;
            }
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            verifier.build().map_err(unusable(ca, "certificate"))?
        }
    };
    let chain = certificates(cert)?;
    let secret = PrivateKeyDer::from_pem_slice(&key.bytes)
        .map_err(|_| unusable(key, "private key")("it must be PEM, with no passphrase"))?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|it| it.with_client_cert_verifier(verifier).with_single_cert(chain, secret))
        .map_err(|error| {
            let (cert, key) = (cert.path.display(), key.path.display());
            let message = match error {
                rustls::Error::InconsistentKeys(_) => format!("{key} is not the key of {cert}"),
                error => format!("cannot use {cert} with {key}: {error}"),
            };
            let fix = "Give an X.509 v3 certificate, before its issuers, and its RSA, ECDSA or Ed25519 key.";
            ApiError::invalid(message, fix)
        })?;
    config.alpn_protocols = vec![b"h2".into()];
    // A resumed connection would skip the check of a client certificate that has since expired.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config)
}

fn certificates(file: &Source) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&file.bytes).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unusable(file, "certificate")("it must be PEM, and whole")),
    }
}

fn unusable<E: Display>(file: &Source, what: &str) -> impl FnOnce(E) -> ApiError {
    move |cause| {
        let message = format!("{} holds no usable {what}: {cause}", file.path.display());
        ApiError::invalid(message, format!("Give a file with a PEM {what}."))
    }
}
