//! Server reflection, built for each call. Its index takes 1 MiB, and few clients ever ask for it.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use http::Request;
use tonic::{body::Body, server::NamedService};
use tonic_reflection::server::{Builder, v1, v1alpha};
use tower::Service;

const VALID: &str = "the descriptors are compiled in, and a test reads them";

pub struct OnDemand<S>(fn() -> S);

pub fn v1() -> OnDemand<v1::ServerReflectionServer<impl v1::ServerReflection>> {
    OnDemand(|| builder().build_v1().expect(VALID))
}

pub fn v1alpha() -> OnDemand<v1alpha::ServerReflectionServer<impl v1alpha::ServerReflection>> {
    OnDemand(|| builder().build_v1alpha().expect(VALID))
}

fn builder() -> Builder<'static> {
    Builder::configure()
        .register_encoded_file_descriptor_set(agentd_proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        // So that a client such as grpcurl can show the ErrorInfo of a failure.
        .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
}

impl<S> Clone for OnDemand<S> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<S: NamedService> NamedService for OnDemand<S> {
    const NAME: &str = S::NAME;
}

/// A generated service is always ready.
impl<S: Service<Request<Body>, Error = Infallible>> Service<Request<Body>> for OnDemand<S> {
    type Response = S::Response;
    type Error = Infallible;
    type Future = S::Future;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.0().call(request)
    }
}
