//! A tenant's scripts, and whether they may run on the runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

/// Past this, the scripts that have not been used for longest are forgotten. Clients then send them again.
const CACHE_BYTES: usize = 8 << 20;
const ENTRY_BYTES: usize = 256;
/// Scripts that turn out to be slow take at most one part in so many of the runtime's time.
const REST_FACTOR: u32 = 20;

/// A script's SHA-1, in hex digits.
pub type Sha = [u8; 40];

#[derive(Debug)]
pub struct Script {
    pub sha: Sha,
    /// Its first line is blank if that named flags.
    pub source: Vec<u8>,
    pub is_read_only: bool,
}

impl Script {
    pub fn sha_of(text: &[u8]) -> Sha {
        let digest = sha1_smol::Sha1::from(text).digest().to_string();
        std::array::from_fn(|nth| digest.as_bytes()[nth])
    }

    /// The error is the reply to a first line that is not understood.
    pub fn parse(text: &[u8]) -> Result<Script, String> {
        let mut script =
            Script { sha: Script::sha_of(text), source: text.into(), is_read_only: false };
        if !text.starts_with(b"#!") {
            return Ok(script);
        }
        let end =
            text.iter().position(|byte| *byte == b'\n').ok_or("ERR Invalid script shebang")?;
        let line = String::from_utf8_lossy(&text[2..end.min(256)]);
        let mut words = line.split_whitespace();
        if let Some(engine) = Some(words.next().unwrap_or_default()).filter(|it| *it != "lua") {
            return Err(format!("ERR Could not find scripting engine '{engine}'"));
        }
        for word in words {
            let unknown = || format!("ERR Unknown script shebang option: {word}");
            for flag in word.strip_prefix("flags=").ok_or_else(unknown)?.split_terminator(',') {
                match flag {
                    "no-writes" => script.is_read_only = true,
                    "allow-oom" | "allow-stale" | "no-cluster" | "allow-cross-slot-keys" => {}
                    _ => return Err(format!("ERR Unexpected flag in script shebang: {flag}")),
                }
            }
        }
        script.source.drain(..end);
        Ok(script)
    }
}

#[derive(Debug)]
pub struct Scripts {
    /// No other tenant has had it.
    pub id: u64,
    known: Mutex<(LruCache<Sha, Arc<Script>>, usize)>,
    /// Until then, its scripts do not try to run on the runtime.
    rests_until: Mutex<Instant>,
}

impl Default for Scripts {
    fn default() -> Scripts {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Scripts {
            id: LAST_ID.fetch_add(1, Relaxed),
            known: Mutex::new((LruCache::unbounded(), 0)),
            rests_until: Mutex::new(Instant::now()),
        }
    }
}

impl Scripts {
    /// `name` is a SHA-1 in either case.
    pub fn find(&self, name: &[u8]) -> Option<Arc<Script>> {
        let sha = Sha::try_from(name).ok()?.map(|digit| digit.to_ascii_lowercase());
        self.known.lock().0.get(&sha).cloned()
    }

    pub fn add(&self, script: Arc<Script>) {
        let (size, (known, bytes)) =
            (|it: &Script| it.source.len() + ENTRY_BYTES, &mut *self.known.lock());
        *bytes += size(&script);
        *bytes -= known.put(script.sha, script).map_or(0, |old| size(&old));
        while let Some((_, oldest)) = (*bytes > CACHE_BYTES).then(|| known.pop_lru()).flatten() {
            *bytes -= size(&oldest);
        }
    }

    pub fn clear(&self) {
        *self.known.lock() = (LruCache::unbounded(), 0);
    }

    pub fn is_resting(&self, now: Instant) -> bool {
        now < *self.rests_until.lock()
    }

    /// A script has taken this long on the runtime, in vain.
    pub fn rest_after(&self, wasted: Duration) {
        *self.rests_until.lock() = Instant::now() + wasted * REST_FACTOR;
    }
}
