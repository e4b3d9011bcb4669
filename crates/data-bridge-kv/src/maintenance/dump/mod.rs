//! A dump is one tenant's rows, family by family, in a stream that depends on no layout.
//!
//! A collection's rows are its documents, its index entries and its list of indexes, so loading
//! builds nothing.

mod frames;

use super::backup::view_and_families;
use crate::engine::write::write;
use crate::engine::{Call, Cursor, Write};
use crate::model::catalog::internal;
use crate::model::op::put_number;
use crate::model::{Bounds, Direction, Expiry, Kind, Result, Row, limits};
use crate::{Family, Store, Tenant};
use frames::{FAMILY, FrameReader, FrameWriter, ROWS, USUAL_BYTES, damaged};
use leb128::read::unsigned as read_number;
use std::io;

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
        let (view, families) = view_and_families(&self.state)?;
        // No lease or version may be in the dump that power loss could have this store give again.
        self.state.sync(Call::BLOCKING)?;
        let (mut frames, mut rows, skew_us) =
            (FrameWriter::new(out)?, Vec::new(), self.state.env.clock.skew_us());
        for family in families.into_iter().filter(|family| is_dumped(family.kind, &family.name)) {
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
        frames.finish()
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
            let (tenant, mut family) = (self.handle(state.clone()), None);
            tenant.save_clock_if(call, || true)?;
            while let Some((tag, body)) = frames.next()? {
                match (tag, &family) {
                    (FAMILY, _) => {
                        let (kind, name) = family_in(&body).ok_or_else(malformed)?;
                        family = Some(tenant.open_family(call, name, kind)?);
                    }
                    (ROWS, Some(family)) => write_rows(call, family, &body)?,
                    _ => return Err(malformed()),
                }
            }
            // The quota holds from here on, as the tenant may be over it already.
            state.internal_family(internal::QUOTA).inspect(|_| state.usage.note_new_quota());
            Ok(())
        });
        loaded.map(|state| self.handle(state))
    }
}

fn is_dumped(kind: Kind, name: &str) -> bool {
    kind != Kind::Internal || [internal::LEASES, internal::QUOTA].contains(&name)
}

fn malformed() -> crate::Error {
    damaged("is malformed")
}

fn family_in(body: &[u8]) -> Option<(Kind, &str)> {
    let (kind, name) = body.split_first()?;
    Some((Kind::decode(*kind)?, str::from_utf8(name).ok()?))
        .filter(|(kind, name)| is_dumped(*kind, name))
}

/// The lengths of its key and value, when it expires by the wall clock or else 0, the key and the value.
fn put_row(out: &mut Vec<u8>, row: Row<'_>, skew_us: u64) {
    let expiry_us =
        if row.expiry == Expiry::NEVER { 0 } else { row.expiry.0.saturating_sub(skew_us).max(1) };
    [row.key.len() as u64, row.value.len() as u64, expiry_us]
        .into_iter()
        .for_each(|number| put_number(out, number));
    out.extend_from_slice(row.key);
    out.extend_from_slice(row.value);
}

fn take_row<'a>(input: &mut &'a [u8], skew_us: u64) -> Option<Row<'a>> {
    let [key_bytes, value_bytes, expiry_us] = [(); 3].map(|()| read_number(input).ok());
    let mut take = |bytes: Option<u64>| input.split_off(..usize::try_from(bytes?).ok()?);
    let (key, value) = (take(key_bytes)?, take(value_bytes)?);
    let expiry = match expiry_us? {
        0 => Expiry::NEVER,
        at_us => Expiry(at_us.saturating_add(skew_us).min(Expiry::NEVER.0 - 1)),
    };
    limits::check_row(key, value).ok().map(|()| Row::new(key, value, expiry))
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
