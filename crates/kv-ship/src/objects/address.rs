//! From a URL and the usual variables to a client. No message here repeats a setting's value.

use data_bridge_kv::{Error, ErrorKind, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use url::Url;

const FORMS: &str = "write s3://BUCKET/PREFIX or file:///PATH";

#[derive(Clone, Debug)]
enum Place {
    Directory(PathBuf),
    S3 { bucket: String, prefix: Path },
}

/// Where a copy is, and how to be let in.
#[derive(Clone, derive_more::Debug)]
pub struct Address {
    pub url: String,
    place: Place,
    /// They win over the variables.
    #[debug(skip)]
    pub settings: Vec<(String, String)>,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

impl Address {
    pub fn parse(text: &str) -> Result<Address> {
        let url = Url::parse(text).map_err(|why| invalid(format!("bad URL ({why}); {FORMS}")))?;
        if has_login(&url) {
            let advice = "put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            return Err(invalid(format!("a URL must hold no keys; {advice}")));
        }
        if url.query().is_some() || url.fragment().is_some() || url.port().is_some() {
            let advice = "name a server in AWS_ENDPOINT, and write ? as %3F and # as %23";
            return Err(invalid(format!("a URL has no port, ? or #; {advice}")));
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let place = match (url.scheme(), url.host_str()) {
            ("file", None) if text.trim_start().get(5..6) == Some("/") => {
                url.to_file_path().ok().map(Place::Directory)
            }
            ("s3", Some(bucket)) if bucket.chars().all(is_plain) => Path::from_url_path(url.path())
                .ok()
                .map(|prefix| Place::S3 { bucket: bucket.to_owned(), prefix }),
            _ => None,
        };
        let place = place.ok_or_else(|| invalid(format!("that URL names no copy; {FORMS}")))?;
        Ok(Address { url: url.into(), place, settings: Vec::new() })
    }

    /// The directory of a `file://` URL.
    pub fn directory(&self) -> Option<&std::path::Path> {
        match &self.place {
            Place::Directory(dir) => Some(dir),
            Place::S3 { .. } => None,
        }
    }

    /// Only a writer makes a directory that is missing.
    pub fn connect(&self, is_writer: bool) -> Result<Arc<dyn ObjectStore>> {
        let url = &self.url;
        let unusable = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Io, format!("cannot use {url}: {why}"))
        };
        match &self.place {
            Place::Directory(dir) => {
                if is_writer {
                    std::fs::create_dir_all(dir).map_err(|why| unusable(&why))?;
                } else if !dir.try_exists().map_err(|why| unusable(&why))? {
                    let message = format!("{url} holds no store, as there is no such directory");
                    return Err(Error::new(ErrorKind::NotFound, message));
                }
                let files = LocalFileSystem::new_with_prefix(dir).map_err(|why| unusable(&why))?;
                Ok(Arc::new(files.with_fsync(true).with_automatic_cleanup(true)))
            }
            Place::S3 { bucket, prefix } => {
                // The program may have chosen a provider already, which then serves as well.
                #[expect(deprecated, reason = "it lacks post-quantum keys, but needs no CMake")]
                let _ = rustls::crypto::ring::default_provider().install_default();
                let builder = self.builder()?.with_bucket_name(bucket);
                check_endpoint(&builder).and(check_keys(&builder))?;
                let client = builder.build().map_err(|why| unusable(&why))?;
                Ok(Arc::new(PrefixStore::new(client, prefix.clone())))
            }
        }
    }

    fn builder(&self) -> Result<AmazonS3Builder> {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..Default::default() };
        let retry = RetryConfig { backoff, max_retries: 6, retry_timeout: Duration::from_secs(10) };
        // The time that a request may take depends on its size, so the caller limits it.
        let client = ClientOptions::new().with_timeout_disabled();
        let mut builder = AmazonS3Builder::new().with_retry(retry).with_client_options(client);
        let key_of = |name: &str| name.to_ascii_lowercase().parse::<Key>().ok();
        for (name, value) in std::env::vars_os() {
            let key = name.to_str().filter(|name| name.starts_with("AWS_")).and_then(key_of);
            if let (Some(key), Some(value)) = (key, value.to_str().filter(|it| !it.is_empty())) {
                builder = builder.with_config(key, value);
            }
        }
        self.settings.iter().try_fold(builder, |builder, (name, value)| {
            let unknown = || invalid(format!("S3 has no setting {name:?}"));
            Ok(builder.with_config(key_of(name).ok_or_else(unknown)?, value))
        })
    }
}

fn has_login(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

fn check_endpoint(builder: &AmazonS3Builder) -> Result<()> {
    let value = |key| builder.get_config_value(&key);
    let Some(endpoint) = value(Key::S3Endpoint).or(value(Key::Endpoint)) else { return Ok(()) };
    let url = Url::parse(&endpoint).ok().filter(|url| !has_login(url));
    let url = url.filter(|_| endpoint.chars().all(|c| c.is_ascii_graphic()));
    let allows_http =
        value(Key::Client(ClientConfigKey::AllowHttp)).is_some_and(|it| it != "false");
    match url.as_ref().map(Url::scheme) {
        Some("http") if !allows_http => Err(invalid(
            "AWS_ENDPOINT is not encrypted; use https, or else set AWS_ALLOW_HTTP=true",
        )),
        Some("http" | "https") => Ok(()),
        _ => Err(invalid("AWS_ENDPOINT must be of the form https://HOST:PORT, with no keys in it")),
    }
}

/// Left to itself, the client would ask the machine's metadata address for keys.
fn check_keys(builder: &AmazonS3Builder) -> Result<()> {
    let value = |key| builder.get_config_value(&key);
    let sent = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token, Key::Region];
    if let Some(key) = sent
        .into_iter()
        .find(|key| value(*key).is_some_and(|text| text.chars().any(|c| !c.is_ascii_graphic())))
    {
        let name = key.as_ref().to_ascii_uppercase();
        return Err(invalid(format!("{name} holds a space, a line break or the like; remove it")));
    }
    let sources: [&[Key]; 5] = [
        &[Key::AccessKeyId, Key::SecretAccessKey],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        &[Key::MetadataEndpoint],
    ];
    match sources.iter().any(|keys| keys.iter().all(|key| value(*key).is_some())) {
        true => Ok(()),
        false => Err(invalid(
            "S3 needs keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
             or AWS_METADATA_ENDPOINT to use the machine's own role",
        )),
    }
}
