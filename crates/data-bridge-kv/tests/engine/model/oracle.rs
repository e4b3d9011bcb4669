//! What a family should hold.

use data_bridge_kv::Ttl;
use std::collections::BTreeMap;
use std::time::Duration;

pub type Pair = (Vec<u8>, Vec<u8>);

/// Live keys only, each with its value and the millisecond at which it expires.
#[derive(Clone, Default)]
pub struct Oracle {
    rows: BTreeMap<Vec<u8>, (Vec<u8>, Option<u64>)>,
    now_ms: u64,
}

impl Oracle {
    pub fn advance_to(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        self.rows.retain(|_, (_, expiry)| expiry.is_none_or(|at_ms| now_ms < at_ms));
    }

    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.rows.get(key).map(|(value, _)| value.clone())
    }

    pub fn ttl(&self, key: &[u8]) -> Option<Ttl> {
        let left = |at_ms| Ttl::In(Duration::from_millis(at_ms - self.now_ms));
        self.rows.get(key).map(|(_, expiry)| expiry.map_or(Ttl::Never, left))
    }

    pub fn all(&self) -> Vec<Pair> {
        self.matching(|_| true)
    }

    pub fn matching(&self, wanted: impl Fn(&Vec<u8>) -> bool) -> Vec<Pair> {
        let rows = self.rows.iter().filter(|(key, _)| wanted(key));
        rows.map(|(key, (value, _))| (key.clone(), value.clone())).collect()
    }

    pub fn set(&mut self, key: &[u8], value: &[u8], ttl: Option<Duration>) {
        let expiry = ttl.map(|ttl| self.now_ms + ttl.as_millis() as u64);
        self.rows.insert(key.to_vec(), (value.to_vec(), expiry));
        self.advance_to(self.now_ms);
    }

    /// Keeps the expiry. `None` deletes.
    pub fn replace(&mut self, key: &[u8], value: Option<Vec<u8>>) {
        let expiry = self.rows.remove(key).and_then(|(_, expiry)| expiry);
        self.rows.extend(value.map(|value| (key.to_vec(), (value, expiry))));
    }

    /// Whether the key is there.
    pub fn expire(&mut self, key: &[u8], ttl: Option<Duration>) -> bool {
        self.get(key).inspect(|value| self.set(key, value, ttl)).is_some()
    }

    pub fn persist(&mut self, key: &[u8]) -> bool {
        matches!(self.ttl(key), Some(Ttl::In(_))) && self.expire(key, None)
    }

    pub fn incr(&mut self, key: &[u8], by: i64) -> Option<i64> {
        let now = self.get(key).unwrap_or(b"0".to_vec());
        let sum = String::from_utf8(now).ok()?.parse::<i64>().ok()? + by;
        self.replace(key, Some(sum.to_string().into_bytes()));
        Some(sum)
    }
}
