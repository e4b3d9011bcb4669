//! The server's certificate. No message shows any of its key.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ServerConfig};

#[derive(derive_more::Debug)]
#[debug("Tls({chain:?})")]
pub struct Tls {
    chain: PathBuf,
    key: PathBuf,
    current: ArcSwap<ServerConfig>,
}

impl Tls {
    pub fn read(chain: &Path, key: &Path) -> io::Result<Tls> {
        let current = ArcSwap::from_pointee(configure(chain, key)?);
        Ok(Tls { chain: chain.to_owned(), key: key.to_owned(), current })
    }

    /// If the files are bad, it keeps what it has.
    pub fn read_again(&self) -> io::Result<()> {
        configure(&self.chain, &self.key).map(|config| self.current.store(Arc::new(config)))
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.current.load_full().into()
    }
}

fn configure(chain_path: &Path, key_path: &Path) -> io::Result<ServerConfig> {
    let unread = |path: &Path, what: &str, error: pem::Error| match error {
        pem::Error::Io(cause) => {
            io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
        }
        _ => io::Error::new(
            ErrorKind::InvalidData,
            format!("{} holds no {what} in PEM", path.display()),
        ),
    };
    let chain =
        CertificateDer::pem_file_iter(chain_path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain
        .and_then(|chain| Some(chain).filter(|it| !it.is_empty()).ok_or(pem::Error::NoItemsFound));
    let chain = chain.map_err(|error| unread(chain_path, "certificate", error))?;
    let key = PrivateKeyDer::from_pem_file(key_path);
    let key = key.map_err(|error| unread(key_path, "unencrypted private key", error))?;
    #[expect(deprecated, reason = "it lacks post-quantum keys, but needs no CMake")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    builder.and_then(|it| it.with_no_client_auth().with_single_cert(chain, key)).map_err(|error| {
        let (chain, key) = (chain_path.display(), key_path.display());
        io::Error::new(ErrorKind::InvalidData, format!("{chain} and {key} are no pair: {error}"))
    })
}
