//! The contention profile and the trace recorder.

use crate::observe::{Profile, RecordOptions, Recording};
use crate::{Result, Store};
use std::path::Path;

impl Store {
    /// Starts to time what calls wait for, and forgets any earlier profile.
    ///
    /// ```
    /// let store = data_bridge_kv::Store::in_memory()?;
    /// store.start_profile();
    /// store.family("visits")?.incr("home", 1)?;
    /// store.stop_profile();
    /// assert_eq!(store.profile().hot_keys[0].key, b"home");
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn start_profile(&self) {
        self.engine().observer.start_profile();
    }

    /// Stops the profile, which can still be read.
    pub fn stop_profile(&self) {
        self.engine().observer.stop_profile();
    }

    /// The profile so far; an empty one if none was started.
    pub fn profile(&self) -> Profile {
        self.engine().observer.profile()
    }

    /// Starts to write the store's operations to a new file, for `kv-bench` to replay: thread,
    /// time, tenant, family, operation, key and sizes, never values. No call waits for that file.
    ///
    /// A file that is there already is `AlreadyExists`, and so is a second recording. Closing the
    /// store ends the recording.
    pub fn start_recording(&self, file: impl AsRef<Path>, options: RecordOptions) -> Result<()> {
        let engine = self.engine();
        engine.observer.start_recording(file.as_ref(), &options, || engine.check_open())
    }

    /// Ends the recording, and completes its file. `NotFound` if there is none.
    pub fn stop_recording(&self) -> Result<Recording> {
        self.engine().check_open()?;
        self.engine().observer.stop_recording()
    }
}

#[cfg(feature = "tokio")]
impl crate::AsyncStore {
    /// See [`Store::start_profile`].
    pub fn start_profile(&self) {
        self.blocking().start_profile();
    }

    /// See [`Store::stop_profile`].
    pub fn stop_profile(&self) {
        self.blocking().stop_profile();
    }

    /// See [`Store::profile`].
    pub fn profile(&self) -> Profile {
        self.blocking().profile()
    }

    /// See [`Store::start_recording`].
    pub async fn start_recording(
        &self,
        file: impl AsRef<Path>,
        options: RecordOptions,
    ) -> Result<()> {
        let file = file.as_ref().to_owned();
        self.spawn(move |store| store.start_recording(file, options)).await
    }

    /// See [`Store::stop_recording`].
    pub async fn stop_recording(&self) -> Result<Recording> {
        self.spawn(|store| store.stop_recording()).await
    }
}
