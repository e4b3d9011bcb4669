//! Where a server listens, and whom it lets in.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use crate::passwords::AuthFile;

/// The settings of a [`Server`](crate::Server). It needs a socket, a TCP address, or both.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) socket: Option<PathBuf>,
    pub(crate) address: Option<SocketAddr>,
    pub(crate) auth_file: Option<Arc<AuthFile>>,
    pub(crate) operator: Option<String>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<Arc<crate::tls::Tls>>,
    pub(crate) backup_dir: Option<PathBuf>,
    pub(crate) max_connections: usize,
    pub(crate) shipping: Option<Shipping>,
}

type Shipped = Pin<Box<dyn Future<Output = data_bridge_kv::Result<()>> + Send>>;

/// Waits until a tenant's writes are in object storage.
#[derive(Clone, derive_more::Debug)]
#[debug("Shipping")]
pub(crate) struct Shipping(pub Arc<dyn Fn(String) -> Shipped + Send + Sync>);

impl Default for Config {
    fn default() -> Config {
        Config::new()
    }
}

impl Config {
    /// No listener, no passwords, and room for 10,000 connections.
    #[must_use]
    pub fn new() -> Config {
        Config {
            socket: None,
            address: None,
            auth_file: None,
            operator: None,
            #[cfg(feature = "tls")]
            tls: None,
            backup_dir: None,
            max_connections: 10_000,
            shipping: None,
        }
    }

    /// Listens on a Unix socket that only this user can open.
    #[must_use]
    pub fn socket(self, path: impl Into<PathBuf>) -> Config {
        Config { socket: Some(path.into()), ..self }
    }

    /// Listens on TCP. An address other than loopback needs [`auth_file`](Config::auth_file).
    #[must_use]
    pub fn listen(self, address: SocketAddr) -> Config {
        Config { address: Some(address), ..self }
    }

    /// Requires `AUTH`, with the passwords in this TOML file: one `tenant = "password"` a line.
    pub fn auth_file(self, path: impl AsRef<Path>) -> io::Result<Config> {
        Ok(Config { auth_file: Some(AuthFile::read(path.as_ref())?.into()), ..self })
    }

    /// Reserves `DBKV.BACKUP` for this user of the [auth file](Config::auth_file).
    #[must_use]
    pub fn operator(self, name: impl Into<String>) -> Config {
        Config { operator: Some(name.into()), ..self }
    }

    /// Requires TLS on the [TCP address](Config::listen), with this chain of certificates and its key, both in PEM.
    #[cfg(feature = "tls")]
    pub fn tls(self, chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Config> {
        Ok(Config {
            tls: Some(crate::tls::Tls::read(chain.as_ref(), key.as_ref())?.into()),
            ..self
        })
    }

    /// Lets clients ask for backups, each of which becomes a new directory in this one.
    #[must_use]
    pub fn backup_dir(self, dir: impl Into<PathBuf>) -> Config {
        Config { backup_dir: Some(dir.into()), ..self }
    }

    /// Refuses connections beyond this many. Keep it below the process's limit on open files.
    #[must_use]
    pub fn max_connections(self, count: usize) -> Config {
        Config { max_connections: count, ..self }
    }

    /// Has `WAIT` call `shipped` with its tenant's name, to wait until that tenant's writes are in
    /// object storage. Without it, `WAIT` answers 0.
    #[must_use]
    pub fn wait_with<F>(self, shipped: impl Fn(String) -> F + Send + Sync + 'static) -> Config
    where
        F: Future<Output = data_bridge_kv::Result<()>> + Send + 'static,
    {
        let shipping = Shipping(Arc::new(move |tenant| Box::pin(shipped(tenant))));
        Config { shipping: Some(shipping), ..self }
    }

    /// Refuses the settings that [`bind`](Config::bind) would, without needing a store.
    pub fn check(&self) -> io::Result<()> {
        let refuse = |message: String| Err(io::Error::new(ErrorKind::InvalidInput, message));
        if let Some(address) = self.address
            && !address.ip().to_canonical().is_loopback()
            && self.auth_file.is_none()
        {
            return refuse(format!(
                "listening on {address} would open the store to other machines with no password; \
                 give an auth file (--auth-file) or a loopback address"
            ));
        }
        if let Some(name) = &self.operator
            && !self.auth_file.as_ref().is_some_and(|file| file.has(name))
        {
            return refuse(format!(
                "the operator {name:?} needs a password in an auth file (--auth-file)"
            ));
        }
        #[cfg(feature = "tls")]
        if self.tls.is_some() && self.address.is_none() {
            return refuse("TLS is for a TCP address; give one (--listen)".into());
        }
        match &self.socket {
            None if self.address.is_none() => {
                refuse("the server needs a socket or a TCP address".into())
            }
            Some(path) if std::os::unix::net::SocketAddr::from_pathname(path).is_err() => {
                refuse(format!(
                    "{} is too long for a Unix socket (about 100 bytes at most); give a shorter path (--socket)",
                    path.display()
                ))
            }
            _ if self.max_connections == 0 => {
                refuse("the limit on connections must be at least 1".into())
            }
            _ => Ok(()),
        }
    }
}
