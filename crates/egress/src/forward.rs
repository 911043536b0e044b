//! Passes one HTTP request on to its server, and the response back.

use std::{error::Error, iter, sync::Arc};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri, Version,
    header::{
        ACCEPT_ENCODING, CONNECTION, CONTENT_TYPE, COOKIE, EXPECT, HOST, PROXY_AUTHORIZATION,
        SEC_WEBSOCKET_EXTENSIONS, UPGRADE,
    },
};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::sync::OwnedSemaphorePermit;

use crate::{
    clients::Clients,
    connect::{ConnectError, Connector, unreachable},
    host::Endpoint,
    mask::Masks,
    masked_body::mask_response,
    relay::relay_masked,
    swap,
};

/// These are about one connection, and not about the request.
const CONNECTION_HEADERS: [&str; 4] = ["connection", "keep-alive", "proxy-connection", "upgrade"];

pub(crate) type ProxyResponse = Response<BoxBody<Bytes, hyper::Error>>;

/// The server that a request is for, by a URL or by the tunnel that it came through.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) endpoint: Endpoint,
    pub(crate) is_tls: bool,
}

pub(crate) struct Forwarder {
    connector: Connector,
    clients: Clients,
}

impl Forwarder {
    pub(crate) fn new(connector: Connector) -> Self {
        Self { clients: Clients::new(&connector), connector }
    }

    /// An error means that the client's connection should be closed with no response. `permit` counts that
    /// connection, which outlives the request if it is upgraded.
    pub(crate) async fn forward(
        &self,
        mut request: Request<Incoming>,
        target: &Origin,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Result<ProxyResponse, ConnectError> {
        let Origin { endpoint, is_tls } = target;
        if let Err(error) = self.connector.check(endpoint) {
            return Ok(error_response(&error));
        }
        let rules = self.connector.rules();
        let secrets = rules.secrets_for(endpoint, *is_tls);
        // A server that hosts many sites goes by the `Host` header.
        if !secrets.is_empty() && !names_only(&request, target) {
            let reason = "a request names another host than its connection does";
            return Ok(error_response(&self.connector.refuse(endpoint, reason.into())));
        }

        let authority = request.uri().authority().map(|authority| authority.as_str().as_bytes());
        let authority = authority.or(request.headers().get(HOST).map(HeaderValue::as_bytes));
        let authority = authority
            .map_or_else(|| endpoint.to_string(), |bytes| String::from_utf8_lossy(bytes).into());
        let path = swap::in_query(
            request.uri().path_and_query().map_or("/", |path| path.as_str()),
            &secrets,
        );
        let uri = Uri::builder()
            .scheme(if *is_tls { "https" } else { "http" })
            .authority(authority)
            .path_and_query(path);
        let Ok(uri) = uri.build() else {
            return Ok(text_response(StatusCode::BAD_REQUEST, "the URL is not valid"));
        };
        *request.uri_mut() = uri;
        *request.version_mut() = Version::HTTP_11;
        prepare_headers(request.headers_mut());
        if !secrets.is_empty() {
            swap::in_headers(request.headers_mut(), &secrets);
            // A compressed echo of a secret could not be masked.
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            request.headers_mut().remove(SEC_WEBSOCKET_EXTENSIONS);
        }
        let proxy = self
            .connector
            .upstream_proxy(endpoint, *is_tls)
            .filter(|proxy| !is_tls && proxy.uri().scheme_str() == Some("http"));
        if let Some(login) = proxy.as_ref().and_then(|proxy| proxy.basic_auth()) {
            request.headers_mut().insert(PROXY_AUTHORIZATION, login.clone());
        }

        let client_upgrade = hyper::upgrade::on(&mut request);
        let mut response = match self.clients.send(request).await {
            Ok(response) => response,
            Err(error) => return respond_to_failure(&error, target),
        };
        let masks = if secrets.is_empty() { Masks::default() } else { rules.masks().clone() };
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let upgrades = [client_upgrade, hyper::upgrade::on(&mut response)];
            tokio::spawn(relay_upgraded(
                upgrades,
                masks.clone(),
                self.connector.clone(),
                endpoint.clone(),
                permit,
            ));
        } else {
            remove_connection_headers(response.headers_mut());
        }
        *response.version_mut() = Version::HTTP_11;
        Ok(if secrets.is_empty() {
            response.map(BodyExt::boxed)
        } else {
            mask_response(response, &masks).map(BodyExt::boxed)
        })
    }
}

/// Whether the request's URL and its `Host` headers all name `target`, as far as it has them.
fn names_only(request: &Request<Incoming>, target: &Origin) -> bool {
    let in_url = request.uri().authority().map(|authority| authority.as_str());
    let in_headers =
        request.headers().get_all(HOST).iter().map(|value| value.to_str().unwrap_or_default());
    in_headers.chain(in_url).all(|authority| {
        Endpoint::parse(authority, target.is_tls)
            .is_some_and(|named| named.is_same(&target.endpoint))
    })
}

fn prepare_headers(headers: &mut HeaderMap) {
    // The client would fall back to HTTP/1.1 if a server did not take up `h2c`, so it is not offered.
    let upgrade = headers.get(UPGRADE).filter(|protocol| *protocol != "h2c").cloned();
    remove_connection_headers(headers);
    if let Some(protocol) = upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, protocol);
    }
    // `Host` is set again from the URL, and this side has already answered `Expect`.
    for name in [HOST, EXPECT, PROXY_AUTHORIZATION] {
        headers.remove(name);
    }
    // HTTP/2 may split the one header that HTTP/1.1 allows.
    let cookies: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
}

fn remove_connection_headers(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let names = lists.flat_map(|list| list.split(',')).chain(CONNECTION_HEADERS);
    let names: Vec<HeaderName> = names.filter_map(|name| name.trim().parse().ok()).collect();
    for name in names {
        headers.remove(name);
    }
}

async fn relay_upgraded(
    [client, server]: [OnUpgrade; 2],
    masks: Masks,
    connector: Connector,
    endpoint: Endpoint,
    _permit: Arc<OwnedSemaphorePermit>,
) {
    let Ok((client, server)) = tokio::try_join!(client, server) else { return };
    tokio::select! {
        _ = relay_masked(TokioIo::new(client), TokioIo::new(server), masks) => {}
        () = connector.until_forbidden(&endpoint) => {}
    }
}

fn respond_to_failure(
    error: &(dyn Error + 'static),
    Origin { endpoint, is_tls }: &Origin,
) -> Result<ProxyResponse, ConnectError> {
    let mut causes = iter::successors(Some(error), |&error| error.source());
    match causes.find_map(|cause| cause.downcast_ref()) {
        Some(refused @ ConnectError::Refused(_)) => Ok(error_response(refused)),
        // A script that waits for a server must not take the proxy's response for the server's.
        _ if !is_tls || endpoint.host.is_loopback() => Err(unreachable(endpoint)(error)),
        Some(failure) => Ok(error_response(failure)),
        None => Ok(error_response(&unreachable(endpoint)(error))),
    }
}

pub(crate) fn error_response(error: &ConnectError) -> ProxyResponse {
    let status = match error {
        ConnectError::Refused(_) => StatusCode::FORBIDDEN,
        ConnectError::Unreachable(..) => StatusCode::BAD_GATEWAY,
    };
    text_response(status, &error.to_string())
}

pub(crate) fn text_response(status: StatusCode, text: &str) -> ProxyResponse {
    let mut response =
        Response::new(Full::from(format!("{text}\n")).map_err(|never| match never {}).boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}
