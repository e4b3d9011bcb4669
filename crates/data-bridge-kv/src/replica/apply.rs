//! Repeats a writer's changes in another store.
//!
//! Commits that only write rows are joined into one write, together with the follower's position.
//! So the tenant shows whole commits, and after a crash its position says which.

use super::changes::Step;
use crate::engine::catalog::{families, floor};
use crate::engine::write::range::delete_range;
use crate::engine::write::write;
use crate::engine::{Call, FamilyState, Write};
use crate::maintenance::dump::frames::{CHANGES, FrameReader};
use crate::maintenance::dump::malformed;
use crate::model::catalog::internal;
use crate::model::{Durability, Entry, Kind, Result, Row, limits};
use crate::{Store, Tenant};
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

/// A write ends with the commit that takes it past either of these.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_ROWS: usize = 4096;

/// A follower's writes need no sync, as what a crash loses is fetched again.
pub(super) const APPLIED: Call<'static> =
    Call { is_applied: true, durability: Some(Durability::Buffered), ..Call::BLOCKING };

/// Says what a stream holds that makes a tenant: a dump, and then some streams of changes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// Without a dump, the tenant starts empty.
    pub has_dump: bool,
    /// How many streams of changes there are.
    pub pieces: u64,
    /// The first commit that is later than this is left out, with all after it.
    pub until_us: u64,
    /// What the store's new lease tokens and versions must be above.
    pub floor: u64,
}

impl History {
    /// Makes the tenant `name` from `input`, as [`Store::load`] does from a dump.
    pub fn load(self, store: &Store, name: &str, input: impl io::Read) -> Result<Tenant> {
        self.load_in(Call::BLOCKING, (store, name), input, None)
    }

    pub(super) fn load_in(
        self,
        call: Call<'_>,
        (store, name): (&Store, &str),
        mut input: impl io::Read,
        position: Option<&[u8]>,
    ) -> Result<Tenant> {
        limits::check_name("tenant", name)?;
        let loaded = store.engine.tenants.load_tenant(call, name, |state| {
            let tenant = store.handle(state.clone()).with_durability(Durability::Buffered);
            let call = Call { durability: tenant.durability, ..call };
            if self.has_dump {
                tenant.fill(call, &mut FrameReader::new(&mut input)?)?;
            }
            let mut applier = Applier::new(call, &tenant, self.until_us)?;
            (0..self.pieces).try_for_each(|_| applier.apply(&mut input, 0, &|_| None))?;
            applier.flush(position)?;
            tenant.heed_quota();
            floor::raise(&store.engine.tenants.root, self.floor)
        });
        loaded.map(|state| store.handle(state))
    }
}

pub(super) struct Applier<'a> {
    call: Call<'a>,
    tenant: &'a Tenant,
    until_us: u64,
    /// Whether it has met a commit that is later than that.
    is_past: bool,
    /// The family that the stream has chosen, and its state once a step has needed that.
    chosen: (Kind, String, Option<Arc<FamilyState>>),
    /// Whole commits that await their write, but for the last, which may go on.
    rows: Vec<(Arc<FamilyState>, Entry, bool)>,
    bytes: usize,
}

impl<'a> Applier<'a> {
    pub fn new(call: Call<'a>, tenant: &'a Tenant, until_us: u64) -> Result<Applier<'a>> {
        families::load(call, &tenant.state)?;
        tenant.save_clock_if(call, || true)?;
        let chosen = (Kind::Bytes, String::new(), None);
        Ok(Applier { call, tenant, until_us, is_past: false, chosen, rows: Vec::new(), bytes: 0 })
    }

    /// Takes one stream, without its first `done` commits. `position` gives what to store once so
    /// many have been applied. The last rows wait for [`Applier::flush`].
    pub fn apply(
        &mut self,
        input: impl io::Read,
        done: u64,
        position: &dyn Fn(u64) -> Option<Vec<u8>>,
    ) -> Result<()> {
        let (mut frames, mut begun) = (FrameReader::new(input)?, 0);
        while let Some((tag, body)) = frames.next()? {
            let mut steps = Some(&body[..]).filter(|_| tag == CHANGES).ok_or_else(malformed)?;
            while !steps.is_empty() {
                match Step::decode(&mut steps, self.tenant.state.env.clock.skew_us())
                    .ok_or_else(malformed)?
                {
                    Step::Commit(time_us) => {
                        if self.bytes >= BATCH_BYTES || self.rows.len() >= BATCH_ROWS {
                            self.flush(position(begun).as_deref())?;
                        }
                        self.is_past |= time_us > self.until_us;
                        begun += 1;
                    }
                    Step::Family(kind, name) => self.chosen = (kind, name.to_owned(), None),
                    _ if self.is_past || begun <= done => {}
                    Step::Row(row, is_renewal) => {
                        let family = self.family()?;
                        self.bytes += row.bytes();
                        self.rows.push((family, Entry::new(row), is_renewal));
                    }
                    // After a crash this step may be repeated, and no other has come since.
                    step => {
                        self.flush(position(begun - 1).as_deref())?;
                        self.take_alone(&step)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn take_alone(&mut self, step: &Step<'_>) -> Result<()> {
        let (call, tenant) = (self.call, &self.tenant.state);
        match step {
            Step::DeleteRange(span) => delete_range(call, tenant, &*self.family()?, span).map(drop),
            Step::Empty if self.existing().is_none() => self.family().map(drop),
            Step::Empty => families::clear(call, tenant, &*self.family()?),
            _ => self.drop_existing(),
        }
    }

    /// The family that has the chosen name, of whichever kind.
    fn existing(&self) -> Option<Arc<FamilyState>> {
        self.tenant.state.namespace(self.chosen.0).read().get(&self.chosen.1).cloned()
    }

    fn drop_existing(&mut self) -> Result<()> {
        self.chosen.2 = None;
        let remove = |it: Arc<FamilyState>| {
            families::remove(self.call, &self.tenant.state, &it.name, it.kind)
        };
        self.existing().map(remove).transpose()?;
        self.tenant.state.applied_listings.fetch_add(1, Release);
        Ok(())
    }

    fn family(&mut self) -> Result<Arc<FamilyState>> {
        if let Some(family) = &self.chosen.2 {
            return Ok(family.clone());
        }
        // A dump can be ahead of the first changes, and have the name's next family already.
        if self.existing().is_some_and(|family| family.kind != self.chosen.0) {
            self.drop_existing()?;
        }
        let (tenant, is_new) = (&self.tenant.state, self.existing().is_none());
        let family = families::find_or_create(self.call, tenant, &self.chosen.1, self.chosen.0)?;
        tenant.applied_listings.fetch_add(is_new.into(), Release);
        Ok(self.chosen.2.insert(family).clone())
    }

    /// Writes the rows that wait, and with them the `position`.
    pub fn flush(&mut self, position: Option<&[u8]>) -> Result<()> {
        let (call, tenant) = (self.call, &self.tenant.state);
        let find = |_| families::find_or_create(call, tenant, internal::POSITION, Kind::Internal);
        let positions = position.map(find).transpose()?;
        let rows = self.rows.iter().map(|(family, entry, is_renewal)| Write {
            family,
            row: entry.row(),
            is_renewal: *is_renewal,
        });
        let position = positions
            .as_ref()
            .zip(position)
            .map(|(family, value)| Write::new(family, Row::lasting(&[], value)));
        let writes = Vec::from_iter(rows.chain(position));
        if !writes.is_empty() {
            drop(write(call, tenant, &writes)?);
        }
        let is_quota = |it: &Write<'_>| {
            (it.family.kind, &*it.family.name) == (Kind::Internal, internal::QUOTA)
        };
        if call.is_applied && writes.iter().any(is_quota) {
            self.tenant.heed_quota();
        }
        self.rows.clear();
        self.bytes = 0;
        Ok(())
    }
}
