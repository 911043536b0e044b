//! The manifests in `deploy/`.
