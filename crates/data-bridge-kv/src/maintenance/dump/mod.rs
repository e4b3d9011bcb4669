//! A dump is one tenant's rows, family by family, in a stream that depends on no layout.
//!
//! A collection's rows are its documents, its index entries and its list of indexes, so loading
//! builds nothing.

pub(crate) mod fields;
pub(crate) mod frames;

use super::backup::view_and_families;
use crate::engine::catalog::floor;
use crate::engine::write::write;
use crate::engine::{Call, Cursor, Write};
use crate::model::catalog::internal;
use crate::model::{Bounds, Direction, Result, Seq, limits};
use crate::{Family, Store, Tenant};
use fields::{family_in, put_row, take_row};
use frames::{FAMILY, FLOOR, FrameReader, FrameWriter, ROWS, USUAL_BYTES, damaged};
use kv_wal::envelope::Fields;
use std::io;
use std::sync::atomic::Ordering::SeqCst;

impl Tenant {
    /// Writes the whole tenant to `out` as of one moment, while it is in use: its families, its
    /// documents with their ids and versions, and its indexes, times of expiry, leases and quota.
    ///
    /// ```
    /// use data_bridge_kv::Store;
    ///
    /// let (here, there) = (Store::in_memory()?, Store::in_memory()?);
    /// here.tenant("acme")?.family("users")?.set("ada", "admin")?;
    /// let mut dump = Vec::new();
    /// here.tenant("acme")?.dump(&mut dump)?;
    /// let copy = there.load("acme-copy", &dump[..])?;
    /// assert_eq!(copy.family("users")?.get("ada")?.unwrap(), "admin");
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn dump(&self, out: impl io::Write) -> Result<()> {
        self.dump_in(Call::BLOCKING, out)
    }

    pub(crate) fn dump_in(&self, call: Call<'_>, out: impl io::Write) -> Result<()> {
        self.dump_with_moment(call, out).map(drop)
    }

    /// Returns the last record that is in the dump, and the time of that by the store's clock.
    pub(crate) fn dump_with_moment(
        &self,
        call: Call<'_>,
        out: impl io::Write,
    ) -> Result<(Seq, u64)> {
        let (view, families) = view_and_families(&self.state)?;
        // No lease or version may be in the dump that power loss could have this store give again.
        self.state.sync(Call::BLOCKING)?;
        let (mut frames, mut rows, skew_us) =
            (FrameWriter::new(out)?, Vec::new(), self.state.env.clock.skew_us());
        if let floor @ 1.. = self.state.env.remote.floor.load(SeqCst) {
            frames.write(FLOOR, &floor.to_le_bytes())?;
        }
        for family in
            families.into_iter().filter(|family| family.kind.is_tenants_data(&family.name))
        {
            frames.write(FAMILY, &[&[family.kind as u8], family.name.as_bytes()].concat())?;
            let (mut cursor, mut has_more) =
                (Cursor::new(view.clone(), family, Bounds::ALL, None)?, true);
            while has_more {
                has_more = cursor
                    .next_row(Direction::Ascending)?
                    .map(|lent| put_row(&mut rows, lent.row(), skew_us))
                    .is_some();
                if rows.len() >= USUAL_BYTES || !(has_more || rows.is_empty()) {
                    call.check_not_cancelled()?;
                    frames.write(ROWS, &rows)?;
                    rows.clear();
                }
            }
        }
        frames.finish().map(|_| (view.seq, view.now_us))
    }
}

impl Store {
    /// Makes the tenant `name` from what [`Tenant::dump`] has written, in any store and layout. The
    /// tenant appears whole, and durably, or not at all. It reads `input` to its end.
    ///
    /// # Errors
    ///
    /// `AlreadyExists` if the name is taken. `Corrupt` if the dump is cut or damaged, `InvalidInput`
    /// if it is no dump, and `UnsupportedFormat` if it is too new.
    pub fn load(&self, name: &str, input: impl io::Read) -> Result<Tenant> {
        self.load_in(Call::BLOCKING, name, input)
    }

    pub(crate) fn load_in(
        &self,
        call: Call<'_>,
        name: &str,
        input: impl io::Read,
    ) -> Result<Tenant> {
        limits::check_name("tenant", name)?;
        let mut frames = FrameReader::new(input)?;
        let loaded = self.engine.tenants.load_tenant(call, name, |state| {
            let tenant = self.handle(state.clone());
            tenant.fill(call, &mut frames)?;
            frames.finish().map(|()| tenant.heed_quota())
        });
        loaded.map(|state| self.handle(state))
    }
}

impl Tenant {
    /// Writes the rows of a dump into a tenant that is being loaded.
    pub(crate) fn fill(
        &self,
        call: Call<'_>,
        frames: &mut FrameReader<impl io::Read>,
    ) -> Result<()> {
        let mut family = None;
        self.save_clock_if(call, || true)?;
        while let Some((tag, body)) = frames.next()? {
            match (tag, &family) {
                (FLOOR, None) => {
                    let floor = Fields(&body).u64().filter(|floor| *floor < 1 << 62);
                    floor::raise(&self.store.engine.tenants.root, floor.ok_or_else(malformed)?)?;
                }
                (FAMILY, _) => {
                    let (kind, name) = family_in(&body).ok_or_else(malformed)?;
                    family = Some(self.open_family(call, name, kind)?);
                }
                (ROWS, Some(family)) => write_rows(call, family, &body)?,
                _ => return Err(malformed()),
            }
        }
        Ok(())
    }

    /// A quota that came as a row holds from here on, as the tenant may be over it already.
    pub(crate) fn heed_quota(&self) {
        self.state.internal_family(internal::QUOTA).inspect(|_| self.state.usage.note_new_quota());
    }
}

pub(crate) fn malformed() -> crate::Error {
    damaged("is malformed")
}

/// It waits for no sync, as one at the end covers all rows.
fn write_rows(call: Call<'_>, family: &Family, mut body: &[u8]) -> Result<()> {
    let (tenant, mut writes) = (&family.tenant.state, Vec::new());
    while !body.is_empty() {
        let row = take_row(&mut body, tenant.env.clock.skew_us()).ok_or_else(malformed)?;
        writes.push(Write::new(&family.state, row));
    }
    writes.chunks(8192).try_for_each(|writes| write(call, tenant, writes).map(drop))
}
