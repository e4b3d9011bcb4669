//! Deletes a range of keys with one record, which locks no shard.

use super::append::{Append, Attempt, payload};
use super::held::Missing;
use super::writer::Writer;
use crate::engine::memory::range_deletions::TOMBSTONE_BYTES;
use crate::engine::{Call, FamilyState, TenantState, Unsynced};
use crate::model::op::Op;
use crate::model::{Kind, Result, Row, Span};
use crate::observe::Counter;

pub fn delete_range(
    call: Call<'_>,
    tenant: &TenantState,
    family: &FamilyState,
    span: &Span,
) -> Result<Unsynced> {
    call.check_may_block()?;
    tenant.give_way(call)?;
    let open = tenant.pin(call)?;
    open.check_writable()?;
    tenant.env.upgrade_format().or_else(|error| {
        // A full disk must take deletions, and giving up the reserve makes the space.
        tenant.env.note_if_full(&error);
        if error.is_disk_full() { tenant.env.upgrade_format() } else { Err(error) }
    })?;
    // It cannot grow the tenant, and the next count finds what it has removed.
    let mut writer = Writer::new(Call { is_weighed: true, ..call }, tenant, &open, false);
    loop {
        match attempt(&mut writer, family, span)? {
            Attempt::Written(seq) => return Ok(Unsynced::of_write(call, &open, seq)),
            Attempt::Missing(missing) => writer.acquire(missing)?,
            Attempt::Refused => {}
        }
    }
}

fn attempt(writer: &mut Writer<'_>, family: &FamilyState, span: &Span) -> Result<Attempt> {
    let Writer { call, env, tenant, open, .. } = *writer;
    // The append checks the family and the volume's health as for a deletion of one key.
    let like = writer.stage(family, writer.address(family, &[]), (Row::deleted(&[]), false));
    writer.record.clear();
    Op::DeleteRange(like.table, &span.start, span.end.as_deref()).encode(&mut writer.record);
    let (table, memory_bytes) =
        ((like.address.cache_id, like.table), (TOMBSTONE_BYTES + 4 * span.bytes()) as u64);
    let payload = payload(env, &writer.record)?;
    let append =
        Append { call, tenant, open, record: &writer.record, payload, rows: &[like], memory_bytes };
    let mut log = tenant.lock_log(open);
    if tenant.long_write.is_held() {
        return Ok(Attempt::Missing(Missing::Tenant));
    }
    let attempt = append.attempt(&mut log, writer.held.as_deref_mut(), || memory_bytes, &mut ())?;
    if let Attempt::Written(seq) = attempt {
        writer.wants_preparing |= log.wants_preparing();
        open.add_tombstone(table, span.clone(), seq);
        family.note_range_deletion(seq);
        if family.kind != Kind::Internal {
            tenant.usage.note_deleted_range();
        }
        tenant.counters.add(Counter::LogBytes, append.log_bytes());
    }
    Ok(attempt)
}
