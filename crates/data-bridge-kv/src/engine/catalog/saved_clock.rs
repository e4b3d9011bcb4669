//! Keeps the clock's skew in the root volume, as one row of a family of the store's own. A store
//! whose wall clock has never stepped back has neither.

use super::clock::Skew;
use super::{Engine, Write, call};
use crate::model::{ErrorKind, Expiry, Kind, Result, Row};
use kv_wal::envelope::Fields;

const FAMILY: &str = "clock";
const KEY: &[u8] = b"skew";

impl Engine {
    pub(super) fn load_clock(&self) -> Result<()> {
        let Some(family) = self.find_family(&self.root, FAMILY, Kind::Internal)? else {
            return Ok(());
        };
        let saved = self.get(&self.root, &family, KEY, |value, _| {
            let mut fields = Fields(&value);
            let (skew_us, lag_us) = (fields.u64()?, fields.u64()?);
            Some(Skew { skew_us, lag_us, wall_us: fields.u64()?, open_until_us: fields.u64()? })
        })?;
        saved.flatten().into_iter().for_each(|saved| self.clock.restore(saved));
        Ok(())
    }

    /// The skew is durable before any time of expiry that depends on it.
    #[inline]
    pub(super) fn save_clock_for(&self, writes: &[Write<'_>]) -> Result<()> {
        let expires =
            |write: &Write<'_>| ![Expiry::NEVER, Expiry::DELETED].contains(&write.row.expiry);
        if self.clock.is_unsaved() && writes.iter().any(expires) {
            self.save_clock()
        } else {
            Ok(())
        }
    }

    /// Saves it if that is due. The caller holds no catalog lock.
    #[cold]
    pub(super) fn save_clock(&self) -> Result<()> {
        if self.clock.is_due_for_saving() { self.write_clock(false) } else { Ok(()) }
    }

    pub(super) fn save_clock_at_close(&self) -> Result<()> {
        if self.clock.has_lag() { self.write_clock(true) } else { self.save_clock() }
    }

    fn write_clock(&self, is_closing: bool) -> Result<()> {
        call::may_block()?;
        let written = call::plain(|| {
            let family = self.family(&self.root, FAMILY, Kind::Internal)?;
            // Under the catalog lock, a later skew is never overwritten by an earlier one.
            self.with_catalog(&self.root, |_| {
                let skew = self.clock.skew(is_closing);
                let value = [skew.skew_us, skew.lag_us, skew.wall_us, skew.open_until_us]
                    .map(u64::to_le_bytes)
                    .concat();
                let write = Write { family: &family, row: Row::lasting(KEY, &value) };
                drop(self.write_with(&self.root, &[write], &mut ())?);
                self.sync_tenant(&self.root).map(|()| self.clock.mark_saved(skew))
            })
        });
        match written {
            // A root volume that takes no writes must not stop the other volumes, or deletions.
            Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::ReadOnly) => Ok(()),
            written => written,
        }
    }
}
