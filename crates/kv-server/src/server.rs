//! Accepts connections, and drains them when told to stop.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use data_bridge_kv::Store;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::net::listen::{self, SocketFile};
use crate::net::{connection, socket};
use crate::session::Session;
use crate::shared::Shared;
use crate::{Config, limits};

/// A server that is listening, made by [`Config::bind`].
#[derive(derive_more::Debug)]
#[debug("Server({:?})", shared.config)]
pub struct Server {
    shared: Arc<Shared>,
    unix: Option<SocketFile>,
    tcp: Option<TcpListener>,
}

/// Has a [`Server`] read its auth file and its certificate again.
#[derive(Clone, Debug)]
pub struct Reloader(Config);

impl Reloader {
    /// Reads the files, on this thread. A bad one is reported, and its earlier contents stay in force.
    ///
    /// Connections stay open, but for those of a tenant that is no longer in the auth file.
    pub fn reload(&self) -> io::Result<()> {
        let outcome = self.0.auth_file.iter().try_for_each(|file| file.read_again());
        #[cfg(feature = "tls")]
        let outcome = outcome.and(self.0.tls.iter().try_for_each(|tls| tls.read_again()));
        outcome.and_then(|()| self.0.check())
    }
}

struct Accepted {
    fd: OwnedFd,
    /// Through the Unix socket.
    is_local: bool,
}

impl Config {
    /// Starts listening. Clients that connect wait until [`Server::serve`] runs.
    pub async fn bind(self, store: Store) -> io::Result<Server> {
        self.check()?;
        let tcp = self.address.map(listen::tcp).transpose()?;
        let unix = match &self.socket {
            Some(path) => Some(listen::unix(path).await?),
            None => None,
        };
        Ok(Server { shared: Arc::new(Shared::new(store, self)), unix, tcp })
    }
}

impl Server {
    /// The TCP address, with the port that was chosen if 0 was asked for.
    #[must_use]
    pub fn address(&self) -> Option<SocketAddr> {
        self.tcp.as_ref()?.local_addr().ok()
    }

    /// A handle that lasts while the server runs.
    #[must_use]
    pub fn reloader(&self) -> Reloader {
        Reloader(self.shared.config.clone())
    }

    /// Serves until `stop` completes. It then stops listening, answers the requests it has read,
    /// and gives clients five seconds to take their replies. Close the store afterwards.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let (stopping, stopped) = watch::channel(());
        let mut connections = JoinSet::new();
        let mut stop = pin!(stop);
        let mut last_id = 0;
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = self.accept() => match accepted {
                    Ok(client) => {
                        if self.has_room(&mut connections).await {
                            last_id += 1;
                            let session = Session::new(self.shared.clone(), last_id, client.is_local);
                            connections.spawn(connection::serve(client.fd, session, stopped.clone()));
                        } else {
                            socket::turn_away(client.fd, b"-ERR max number of clients reached\r\n");
                        }
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        // Out of descriptors, the same error would come back at once.
                        sleep(Duration::from_millis(10)).await;
                    }
                },
            }
            self.shared.connections.store(connections.len(), Relaxed);
        }
        drop((self.unix, self.tcp, stopping));
        let drained = async { while connections.join_next().await.is_some() {} };
        if timeout(limits::DRAIN_TIME, drained).await.is_err() {
            connections.shutdown().await;
        }
    }

    async fn has_room(&self, connections: &mut JoinSet<()>) -> bool {
        let limit = self.shared.config.max_connections;
        if connections.len() >= limit {
            // A client that closed a connection just before it opened this one is within the limit.
            tokio::task::yield_now().await;
            while connections.try_join_next().is_some() {}
        }
        connections.len() < limit
    }

    async fn accept(&self) -> io::Result<Accepted> {
        let unix = async {
            let Some(socket) = &self.unix else { return pending().await };
            let (stream, _) = socket.listener.accept().await?;
            Ok(Accepted { fd: stream.into_std()?.into(), is_local: true })
        };
        let tcp = async {
            let Some(listener) = &self.tcp else { return pending().await };
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            Ok(Accepted { fd: stream.into_std()?.into(), is_local: false })
        };
        tokio::select! { accepted = unix => accepted, accepted = tcp => accepted }
    }
}
