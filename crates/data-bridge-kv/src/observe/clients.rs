//! Numbers the clients of a trace, so that there are as many as the program had calls under way.
//!
//! A task moves between threads, and a pool has more threads than it uses at once. So only the first
//! few plain threads are clients of their own. Any other call goes to a client that was idle for the
//! whole of it, and makes a new one only if there is none.

use std::collections::BTreeSet;
use std::ops::Range;

const OWN_CLIENTS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Clients {
    count: usize,
    /// The threads that are clients of their own, each with its number.
    threads: Vec<(usize, usize)>,
    /// The other clients, by when their last call ended.
    idle_since: BTreeSet<(u64, usize)>,
}

impl Clients {
    /// The client of a call that has just ended. `thread` is `None` on a runtime's threads.
    pub fn of(&mut self, thread: Option<usize>, time_ns: Range<u64>) -> usize {
        if let Some((_, client)) = self.threads.iter().find(|(known, _)| Some(*known) == thread) {
            return *client;
        }
        if let Some(thread) = thread.filter(|_| self.threads.len() < OWN_CLIENTS) {
            self.count += 1;
            self.threads.push((thread, self.count));
            return self.count;
        }
        // The one that was busy last leaves the others for calls that began earlier.
        let idle = self.idle_since.range(..=(time_ns.start, usize::MAX)).next_back().copied();
        let client = idle.and_then(|idle| self.idle_since.take(&idle)).map(|(_, client)| client);
        self.count += usize::from(client.is_none());
        let client = client.unwrap_or(self.count);
        self.idle_since.insert((time_ns.end, client));
        client
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_are_as_many_clients_as_calls_overlap() {
        let mut clients = Clients::default();
        let numbers = (0..1000).map(|n| clients.of(None, n * 10..n * 10 + 45));
        assert_eq!(numbers.max(), Some(5));
    }

    #[test]
    fn a_plain_thread_is_a_client_unless_there_are_many() {
        let mut clients = Clients::default();
        let numbers = Vec::from_iter((0..1000).map(|n| clients.of(Some(n as usize), n..n)));
        assert_eq!((numbers[1], numbers[999]), (2, OWN_CLIENTS + 1));
        assert_eq!(clients.of(Some(1), 2000..2001), 2);
    }
}
