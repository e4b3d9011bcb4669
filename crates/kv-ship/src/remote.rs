//! Where a copy is, and what can be done with it.

use crate::copy::{Follow, Restore, Restored, restore, restore_with};
use crate::objects::{Abort, Address, Bucket};
use crate::read::{Log, Verified, verify};
use crate::running::{Follower, Shipper};
use crate::settings::Settings;
use crate::write::Writer;
use data_bridge_kv::internal::History;
use data_bridge_kv::{Error, ErrorKind, Options, Result, Store};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const FIRST_COPY_POLLS: usize = 120;

/// A store's copy in object storage. Making one sends no request.
#[derive(Clone, Debug)]
pub struct Remote {
    address: Address,
    settings: Settings,
    /// Set for one call of a task, which may be dropped.
    pub(crate) abort: Option<Abort>,
}

/// A follower that is started right after its writer would otherwise lack tenants.
fn await_first_copy(log: &Log, interval: Duration) -> Result<()> {
    for _ in 0..FIRST_COPY_POLLS {
        if log.existing_head()?.header.since_us.is_some() {
            return Ok(());
        }
        std::thread::sleep(interval.min(Duration::from_secs(1)) / 2);
    }
    Err(log.not_whole())
}

impl Remote {
    /// `url` is `file:///PATH` or `s3://BUCKET/PREFIX`. S3 reads the usual variables, such as
    /// `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY`, `AWS_REGION`, `AWS_ENDPOINT` and `AWS_ALLOW_HTTP`.
    pub fn new(url: &str) -> Result<Remote> {
        let address = Address::parse(url)?;
        Ok(Remote { settings: Settings::new(address.url.clone()), address, abort: None })
    }

    /// Uses `value` in place of the variable `name`, such as `AWS_ENDPOINT`.
    #[must_use]
    pub fn setting(mut self, name: &str, value: impl Into<String>) -> Remote {
        self.address.settings.push((name.to_owned(), value.into()));
        self
    }

    /// How often a busy writer ships, which is once a second by default. A follower looks four
    /// times as often. It is kept between 10 ms and a day.
    #[must_use]
    pub fn interval(mut self, interval: Duration) -> Remote {
        self.settings.interval =
            interval.clamp(Duration::from_millis(10), Duration::from_secs(24 * 3600));
        self
    }

    /// How far back a restore can go, which is 7 days by default. The writer removes what is older.
    #[must_use]
    pub fn retention(mut self, retention: Duration) -> Remote {
        self.settings.retention = retention;
        self
    }

    /// How much of the writer's disk unshipped changes may take, which is 1 GiB by default. Past
    /// it they are given up, and their tenants are shipped whole once that is possible.
    #[must_use]
    pub fn backlog(mut self, bytes: u64) -> Remote {
        self.settings.backlog_bytes = bytes;
        self
    }

    /// Lets [`Remote::ship`] fence a writer that has not closed.
    #[must_use]
    pub fn take_over(mut self, takes_over: bool) -> Remote {
        self.settings.takes_over = takes_over;
        self
    }

    /// Has `tell` called with the bytes that are done and the bytes in all, while they are fetched.
    #[must_use]
    pub fn progress(mut self, tell: impl Fn(u64, u64) + Send + Sync + 'static) -> Remote {
        self.settings.progress = Some(Arc::new(tell));
        self
    }

    fn connect(&self, is_writer: bool) -> Result<(Arc<Bucket>, Log)> {
        let abort = self.abort.clone().unwrap_or_default();
        let bucket = Arc::new(Bucket::connect(&self.address, is_writer, abort)?);
        Ok((bucket.clone(), Log { objects: bucket, url: self.settings.url.clone() }))
    }

    /// Opens the store in `dir`, and ships its changes until it is closed.
    ///
    /// If `dir` has no store and the URL has one, that is restored first. A directory that has
    /// followed the URL, or was restored from it, only catches up.
    ///
    /// # Errors
    ///
    /// `Conflict` if the last writer was another store and has not closed, unless this one is to
    /// [take over](Remote::take_over), or if the store is stale or from another history.
    /// `ReadOnly` if it has been fenced. `Io` if the URL cannot be used.
    pub fn ship(&self, options: Options, dir: impl AsRef<Path>) -> Result<Shipper> {
        self.ship_from(Some(dir.as_ref()), options)
    }

    /// [`Remote::ship`] for a store that has no files, and so is restored at each start.
    pub fn ship_in_memory(&self, options: Options) -> Result<Shipper> {
        self.ship_from(None, options)
    }

    fn ship_from(&self, dir: Option<&Path>, options: Options) -> Result<Shipper> {
        self.check_apart(dir)?;
        let (bucket, log) = self.connect(true)?;
        Shipper::run(Writer::start((log, &self.settings), (dir, options))?, bucket, &self.settings)
    }

    /// A copy inside the store, or around it, would make that a directory which does not open.
    fn check_apart(&self, dir: Option<&Path>) -> Result<()> {
        let dir = dir.and_then(|dir| std::path::absolute(dir).ok());
        match dir.zip(self.address.directory()) {
            Some((dir, copy)) if dir.starts_with(copy) || copy.starts_with(&dir) => {
                let (dir, url) = (dir.display(), &self.settings.url);
                let message = format!("{dir} and {url} overlap; give each a directory of its own");
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
            _ => Ok(()),
        }
    }

    /// Opens or makes a read-only store in `dir`, which has caught up when this returns and then keeps up.
    ///
    /// # Errors
    ///
    /// `NotFound` if the URL holds no store. `Conflict` if `dir` has one that did not come from there.
    pub fn follow(&self, options: Options, dir: impl AsRef<Path>) -> Result<Follower> {
        self.follow_into(Some(dir.as_ref()), options)
    }

    /// [`Remote::follow`] with a store that has no files.
    pub fn follow_in_memory(&self, options: Options) -> Result<Follower> {
        self.follow_into(None, options)
    }

    fn follow_into(&self, dir: Option<&Path>, options: Options) -> Result<Follower> {
        self.check_apart(dir)?;
        let (bucket, log) = self.connect(false)?;
        await_first_copy(&log, self.settings.interval)?;
        let mut follow = Follow::start((log, &self.settings), (dir, options))?;
        follow.settings.progress = None;
        Follower::run(follow, bucket)
    }

    /// Makes a new store in `dir`, in the layout that `options` names. It does not open unless it is whole.
    ///
    /// # Errors
    ///
    /// `Corrupt` if an object that it needs is missing, cut or altered. `NotFound` if the URL has
    /// no store, no such tenant, or nothing that old. `AlreadyExists` if `dir` is not empty.
    pub fn restore(
        &self,
        what: &Restore,
        options: Options,
        dir: impl AsRef<Path>,
    ) -> Result<Restored> {
        self.check_apart(Some(dir.as_ref()))?;
        restore((&self.connect(false)?.1, &self.settings), what, (dir.as_ref(), options))
    }

    /// Adds tenants to a store that is in use. Each appears whole, and durably, or not at all.
    ///
    /// # Errors
    ///
    /// As for [`Remote::restore`], with `AlreadyExists` if a name is taken.
    pub fn restore_into(&self, what: &Restore, store: &Store) -> Result<Restored> {
        let load = |name: &str, history: History, input: &mut dyn io::Read| {
            history.load(store, name, input).map(drop)
        };
        self.restore_with(what, &store.tenants()?, load)
    }

    /// Internal: [`Remote::restore_into`] for a store in another process.
    #[doc(hidden)]
    pub fn restore_with(
        &self,
        what: &Restore,
        taken_names: &[String],
        load: impl FnMut(&str, History, &mut dyn io::Read) -> Result<()>,
    ) -> Result<Restored> {
        let settings = self.settings.fitted_to(64 << 20);
        restore_with((&self.connect(false)?.1, &settings), what, taken_names, load)
    }

    /// Reads every object, and checks that none is missing. A writer may be shipping meanwhile.
    pub fn verify(&self) -> Result<Verified> {
        verify(&self.connect(false)?.1, &self.settings)
    }
}
