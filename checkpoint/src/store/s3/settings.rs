//! Turns a location and the `AWS_*` variables into a client. No error here quotes a variable.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::path::Path as ObjectPath;
use reqwest::Certificate;

use super::transport::Connector;
use crate::{Error, Result};

const INSTANCE_CREDENTIALS: &str = "AGENTD_S3_INSTANCE_CREDENTIALS";
/// Several times the size of all public authorities together.
const MAX_BUNDLE_BYTES: u64 = 4 << 20;

/// AWS keeps these endings for the names of directory buckets and of their access points.
const DIRECTORY_BUCKET_ENDINGS: [&str; 2] = ["--x-s3", "--xa-s3"];

pub struct Location {
    pub bucket: String,
    /// Empty, or ends with `/`.
    pub prefix: String,
}

impl Location {
    pub fn parse(location: &str) -> Result<Self> {
        let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
        let is_name = bucket.starts_with(|first: char| first.is_ascii_alphanumeric())
            && bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if DIRECTORY_BUCKET_ENDINGS.iter().any(|ending| bucket.ends_with(ending)) {
            return Err(Error::invalid(
                "a directory bucket (S3 Express) does not list in order, so sessions would be \
                 missed; use a general purpose bucket",
            ));
        }
        match ObjectPath::parse(prefix) {
            Ok(prefix) if is_name => Ok(Self {
                bucket: bucket.to_owned(),
                prefix: prefix.parts().map(|part| format!("{}/", part.as_ref())).collect(),
            }),
            // The location is not quoted: one that is wrong in this way often holds a password.
            _ => Err(Error::invalid(
                "the store is not of the form s3://BUCKET/PREFIX; give the endpoint and the \
                 credentials in AWS_* variables",
            )),
        }
    }
}

/// The variables that bear on S3, trimmed. An empty one counts as unset.
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let relevant = variables
            .into_iter()
            .filter(|(name, _)| name.starts_with("AWS_") || name == INSTANCE_CREDENTIALS)
            .map(|(name, value)| (name, value.trim_start_matches('\u{feff}').trim().to_owned()));
        Self(relevant.filter(|(_, value)| !value.is_empty()).collect())
    }

    /// Blocks, because it reads certificates.
    pub fn client(&self, bucket: &str) -> Result<AmazonS3> {
        self.check_credentials()?;
        self.check_words()?;
        let mut builder = AmazonS3Builder::new();
        // In the order of their names, by which AWS_ENDPOINT_URL overrides AWS_ENDPOINT.
        for (name, value) in &self.0 {
            let Ok(setting) = name.to_ascii_lowercase().parse() else { continue };
            if matches!(setting, Setting::Endpoint | Setting::S3Endpoint | Setting::StsEndpoint) {
                check_endpoint(name, value)?;
            }
            builder = builder.with_config(setting, value);
        }
        builder
            .with_bucket_name(bucket)
            // Without an endpoint the client makes an https:// one.
            .with_allow_http(true)
            .with_http_connector(Connector { authorities: self.authorities()? })
            .build()
            .map_err(|error| Error::invalid(format!("the AWS_* variables are not usable: {error}")))
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Given no credentials, the client would ask the cloud's metadata address for some.
    fn check_credentials(&self) -> Result<()> {
        let pairs = [
            ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        ];
        let is_given = pairs.iter().any(|(one, other)| self.has(one) && self.has(other))
            || self.has("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            || self.0.get(INSTANCE_CREDENTIALS).is_some_and(|value| value == "1");
        if is_given {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "there are no credentials for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
             AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN, or {INSTANCE_CREDENTIALS}=1 to use \
             the role of this machine"
        )))
    }

    /// These go into headers and host names, and the client panics on one that does not fit.
    fn check_words(&self) -> Result<()> {
        for (name, value) in &self.0 {
            let fits: fn(u8) -> bool = match name.as_str() {
                "AWS_ACCESS_KEY_ID" | "AWS_SESSION_TOKEN" => |byte| byte.is_ascii_graphic(),
                "AWS_REGION" | "AWS_DEFAULT_REGION" => {
                    |byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
                }
                _ => continue,
            };
            if !value.bytes().all(fits) {
                return Err(Error::invalid(format!("{name} has a character that it cannot have")));
            }
        }
        Ok(())
    }

    fn authorities(&self) -> Result<Vec<Certificate>> {
        let Some(path) = self.0.get("AWS_CA_BUNDLE") else { return Ok(Vec::new()) };
        let unusable = |why: String| Error::invalid(format!("cannot use AWS_CA_BUNDLE: {why}"));
        let mut pem = Vec::new();
        let read =
            File::open(path).and_then(|it| it.take(MAX_BUNDLE_BYTES + 1).read_to_end(&mut pem));
        if read.map_err(|error| unusable(error.to_string()))? as u64 > MAX_BUNDLE_BYTES {
            return Err(unusable(format!("it is larger than {MAX_BUNDLE_BYTES} bytes")));
        }
        let certificates = Certificate::from_pem_bundle(&pem).ok().filter(|all| !all.is_empty());
        certificates.ok_or_else(|| unusable("it holds no PEM certificate".into()))
    }
}

fn check_endpoint(name: &str, endpoint: &str) -> Result<()> {
    let is_web = |uri: http::Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    if endpoint.parse().is_ok_and(is_web)
        && reqwest::Url::parse(endpoint).is_ok()
        && !endpoint.contains(['@', '?', '#'])
    {
        return Ok(());
    }
    Err(Error::invalid(format!("{name} must be https://HOST[:PORT] or http://HOST[:PORT]")))
}
