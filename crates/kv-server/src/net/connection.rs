//! One client's loop: read, run every whole request, wait once for durability, reply.
//!
//! - Replies leave only once `release` has passed them, which is after their writes are durable.
//! - A client that leaves replies unread has its requests paused, but is still read from: many
//!   libraries send a whole pipeline before they read anything.

use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use data_bridge_kv::internal::PREFETCHED_KEYS;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::stream::Stream;
use crate::limits;
use crate::resp::{Replies, Requests};
use crate::session::Session;
use crate::tenant::{Reservation, cost};

struct Connection {
    socket: Stream,
    session: Session,
    requests: Requests,
    replies: Replies,
    reservation: Reservation,
    /// False once the client has finished sending, or the server is stopping.
    reading: bool,
    /// Whether requests wait to run until the client has taken more of its replies.
    paused: bool,
    auth_deadline: Instant,
    /// Since when the client has taken none of its waiting replies.
    stuck_since: Option<Instant>,
}

pub async fn serve(fd: OwnedFd, session: Session, mut stopped: watch::Receiver<()>) {
    let socket = match Stream::accept(fd, session.is_local, &session.server.config).await {
        Ok(socket) => socket,
        Err(error) if session.is_local => {
            return tracing::warn!(%error, "cannot accept a connection");
        }
        // Anybody who can reach the port could fill the log with failed handshakes.
        Err(error) => return tracing::debug!(%error, "cannot accept a connection"),
    };
    let mut connection = Connection {
        socket,
        session,
        requests: Requests::default(),
        replies: Replies::default(),
        reservation: Reservation::default(),
        reading: true,
        paused: false,
        auth_deadline: Instant::now() + limits::AUTH_TIME,
        stuck_since: None,
    };
    let stop = pin!(async move { drop(stopped.changed().await) });
    match connection.run(stop).await {
        Ok(()) => connection.linger().await,
        Err(error) => tracing::debug!(%error, "a connection ended"),
    }
}

impl Connection {
    async fn run(&mut self, mut stop: Pin<&mut impl Future<Output = ()>>) -> io::Result<()> {
        loop {
            match self.deadline() {
                None => poll_fn(|context| self.exchange(context, stop.as_mut())).await?,
                Some(at) => {
                    timeout_at(at, poll_fn(|context| self.exchange(context, stop.as_mut())))
                        .await??
                }
            }
            self.run_requests().await;
            self.session.release(&mut self.replies).await;
            self.check_buffers()?;
            if self.session.is_over() {
                (self.reading, self.paused) = (false, false);
            }
            if !self.reading && !self.paused && self.replies.is_empty() {
                return Ok(());
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        if self.session.needs_auth() {
            return Some(self.auth_deadline);
        }
        self.stuck_since.map(|since| since + limits::UNREAD_TIME)
    }

    /// Sends and receives what it can. Ready when there is something to run or the deadline changed.
    fn exchange(
        &mut self,
        context: &mut Context,
        stop: Pin<&mut impl Future<Output = ()>>,
    ) -> Poll<io::Result<()>> {
        let was_stuck = self.stuck_since;
        while !self.replies.sendable().is_empty() {
            match self.socket.poll_write(context, self.replies.sendable())? {
                Poll::Ready(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                Poll::Ready(bytes) => {
                    self.replies.sent(bytes);
                    self.stuck_since = None;
                }
                Poll::Pending => {
                    self.stuck_since.get_or_insert_with(Instant::now);
                    break;
                }
            }
        }
        let can_resume = self.paused && self.replies.len() < limits::UNREAD_BYTES / 2;
        let can_give_back =
            self.reservation.is_held() && self.replies.is_empty() && self.requests.len() == 0;
        let has_news = can_resume
            || was_stuck != self.stuck_since
            || (!self.reading && self.replies.is_empty());
        if can_give_back {
            self.check_buffers()?;
        }
        if has_news {
            return Poll::Ready(Ok(()));
        }
        if !self.reading {
            return Poll::Pending;
        }
        if stop.poll(context).is_ready() {
            self.reading = false;
            return Poll::Ready(Ok(()));
        }
        self.socket
            .poll_read(context, self.requests.room())
            .map_ok(|bytes| self.reading = bytes > 0)
    }

    async fn run_requests(&mut self) {
        self.session.share().take_turn(cost::EXCHANGE).await;
        self.session.check_still_admitted(&mut self.replies);
        let mut count = 0;
        while !self.session.is_over() {
            // A lone request has nothing to wait for side by side.
            if count % PREFETCHED_KEYS == 1 {
                self.session.prefetch(self.requests.keys_ahead().take(PREFETCHED_KEYS));
            }
            count += 1;
            self.paused = self.replies.len() >= limits::UNREAD_BYTES;
            if self.paused {
                return;
            }
            let limits = if self.session.needs_auth() {
                limits::REQUEST_BEFORE_AUTH
            } else {
                limits::REQUEST
            };
            match self.requests.next(limits) {
                Ok(None) => return,
                Ok(Some(args)) => {
                    let before = self.replies.len();
                    if !self.session.execute_now(args, &mut self.replies) {
                        // Boxed, so that the connection's own future stays small.
                        Box::pin(self.session.execute(args, &mut self.replies)).await;
                    }
                    let bytes = args.size_bytes() + self.replies.len().saturating_sub(before);
                    if !self.session.share().spend(cost::of_request(args.len(), bytes)) {
                        self.session.share().take_turn(0).await;
                    }
                }
                Err(cause) => {
                    self.session.end(&mut self.replies, &format!("ERR Protocol error: {cause}"))
                }
            }
        }
    }

    /// Ends a client that makes the server hold more than it may.
    fn check_buffers(&mut self) -> io::Result<()> {
        let waiting = self.requests.len() + self.session.held_bytes();
        let extra = (waiting + self.replies.len()).saturating_sub(limits::FREE_BUFFER_BYTES);
        let cause = if extra > 0 && self.session.needs_auth() {
            "ERR too much sent before AUTH"
        } else if waiting > limits::WAITING_BYTES {
            "ERR more than 128 MiB of requests are waiting; read replies sooner or send less at once"
        } else if !self.reservation.resize(self.session.share(), extra) {
            "ERR this tenant's connections hold more than 1 GiB of requests and replies"
        } else {
            return Ok(());
        };
        if !self.replies.is_empty() {
            // The client would have to read before it saw a message, and the memory is wanted now.
            return Err(io::Error::other(cause));
        }
        self.requests = Requests::default();
        self.session.end(&mut self.replies, cause);
        self.replies.release();
        Ok(())
    }

    /// Discards input for a moment: closing with input unread would reset the connection, and the
    /// client could lose its last replies.
    async fn linger(self) {
        let Connection { mut socket, .. } = self;
        let discard = async {
            socket.finish_writing().await?;
            let mut unwanted = Vec::with_capacity(64 << 10);
            let mut read = |context: &mut Context| {
                unwanted.clear();
                socket.poll_read(context, &mut unwanted)
            };
            while timeout(Duration::from_millis(100), poll_fn(&mut read)).await?? > 0 {}
            io::Result::Ok(())
        };
        let _ = timeout(Duration::from_secs(1), discard).await;
    }
}
