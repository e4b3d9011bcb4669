//! The events of the next pack. They have left the outboxes' order, so a draft is never thrown away.

use crate::format::{Event, Extent, Object, Record, What};
use data_bridge_kv::Result;
use data_bridge_kv::internal::{ChangeWriter, Record as Commit};
use std::collections::BTreeMap;

/// About what an event takes in memory and in the index.
const EVENT_BYTES: usize = 64;

#[derive(Debug)]
enum Drafted {
    Changes { first_us: u64, last_us: u64, stream: ChangeWriter },
    Other(Event),
}

#[derive(Debug, Default)]
pub struct Draft {
    tenants: BTreeMap<String, Vec<Drafted>>,
    pub bytes: usize,
    /// The times of its first and last events.
    pub span_us: Option<(u64, u64)>,
}

impl Draft {
    fn events(&mut self, name: &str, time_us: u64) -> &mut Vec<Drafted> {
        let (first_us, last_us) = self.span_us.unwrap_or((time_us, time_us));
        self.span_us = Some((first_us.min(time_us), last_us.max(time_us)));
        if !self.tenants.contains_key(name) {
            self.tenants.insert(name.to_owned(), Vec::new());
        }
        self.tenants.get_mut(name).expect("it has just been added")
    }

    pub fn is_empty(&self) -> bool {
        self.tenants.is_empty()
    }

    pub fn add(&mut self, name: &str, time_us: u64, what: What) {
        self.bytes += EVENT_BYTES;
        self.events(name, time_us).push(Drafted::Other(Event { time_us, what }));
    }

    pub fn add_commit(&mut self, name: &str, commit: &Commit<'_>) -> Result<()> {
        let (time_us, events) = (commit.time_us, self.events(name, commit.time_us));
        let mut added_bytes = 0;
        // After a restart, a tenant seems to have been made, and its namesake dropped, at the opening.
        for drafted in events.iter_mut().rev() {
            let Drafted::Other(event @ Event { what: What::Create { .. } | What::Drop, .. }) =
                drafted
            else {
                break;
            };
            event.time_us = event.time_us.min(time_us);
        }
        if !matches!(events.last(), Some(Drafted::Changes { .. })) {
            let stream = ChangeWriter::new()?;
            added_bytes = EVENT_BYTES + stream.bytes();
            events.push(Drafted::Changes { first_us: time_us, last_us: time_us, stream });
        }
        if let Some(Drafted::Changes { last_us, stream, .. }) = events.last_mut() {
            let before_bytes = stream.bytes();
            stream.add(commit)?;
            *last_us = time_us.max(*last_us);
            // A stream shrinks when it compresses a frame.
            let after_bytes = stream.bytes();
            self.bytes = self.bytes + added_bytes + after_bytes - before_bytes;
        }
        Ok(())
    }

    /// The pieces of the pack `number`, one after another, and the records that point to them.
    pub fn lay_out(self, number: u64) -> Result<(Vec<u8>, Vec<Record>)> {
        let (mut body, mut records) = (Vec::with_capacity(self.bytes + 1024), Vec::new());
        for (name, drafted) in self.tenants {
            let event = |drafted| match drafted {
                Drafted::Other(event) => Ok(event),
                Drafted::Changes { first_us, last_us, stream } => {
                    let offset = body.len();
                    body.extend(stream.finish()?);
                    let piece = Extent::at_end_of(Object::Pack(number), &body, offset);
                    Ok(Event { time_us: first_us, what: What::Changes { piece, last_us } })
                }
            };
            let events = drafted.into_iter().map(event).collect::<Result<_>>()?;
            records.push(Record { name, events, ..Record::default() });
        }
        Ok((body, records))
    }
}
