//! Makes one request of a client, and checks its answer.

use std::ops::Range;

use super::loader;
use super::step::{Batch, Expect, Step};
use super::value::{Checker, Values, wrong};
use crate::target::Client;
use crate::target::interface::{Lookup, Write};
use crate::workload::{Operation, Ttl};
use crate::{Error, Result};

#[derive(Debug, Default)]
pub(super) struct Requester {
    values: Values,
    pub checker: Checker,
}

impl Requester {
    /// Makes the request that has these steps.
    #[inline]
    pub fn make(
        &mut self,
        client: &mut dyn Client,
        batch: &Batch,
        steps: Range<usize>,
    ) -> Result<()> {
        let first = batch.get(steps.start).0;
        match first.call {
            None if !first.joined => self.request(client, batch, steps.start),
            None => self.request_many(client, batch, steps),
            Some(Operation::Batch) => {
                let write = |(step, key): (&Step, _)| Write {
                    table: step.table as usize,
                    key,
                    value: (step.operation != Operation::Delete).then(|| {
                        self.values.make(step.table, key, step.size, step.expect).to_vec()
                    }),
                    ttl: step.ttl.duration(),
                };
                client.batch(&Vec::from_iter(steps.map(|index| batch.get(index)).map(write)))
            }
            Some(_) => client.transaction(first.table as usize, &mut |txn| {
                steps.clone().try_for_each(|index| self.request(txn, batch, index))
            }),
        }
    }

    #[inline]
    fn request(&mut self, client: &mut dyn Client, batch: &Batch, index: usize) -> Result<()> {
        let Requester { values, checker } = self;
        let (step, key) = batch.get(index);
        let table = step.table as usize;
        let mut check =
            |key: &[u8], value: Option<&[u8]>| checker.check(step.table, key, value, step.expect);
        match step.operation {
            Operation::Read => {
                client.get(table, key, &mut check)?;
                change_ttl(client, step, key)
            }
            Operation::Create | Operation::Update => {
                let value = values.make(step.table, key, step.size, step.expect);
                match step.ttl {
                    Ttl::Kept => client.set_keeping_ttl(table, key, value),
                    ttl => client.set(table, key, value, ttl.duration()),
                }
            }
            Operation::Delete => client.delete(table, key),
            Operation::Incr if client.incr(table, key)? > 0 => Ok(()),
            Operation::Incr => Err(wrong(key, "did not count up")),
            Operation::ReadModifyWrite => {
                if !step.ttl_only {
                    let value = values.make(step.table, key, step.size, step.expect);
                    client.read_modify_write(table, key, value, &mut check)?;
                }
                change_ttl(client, step, key)
            }
            Operation::Query => {
                let (search, first) = step.search;
                match client.query(table, Lookup { search, first, found: step.size })? {
                    found if found == step.size as usize => Ok(()),
                    found => Err(Error::new(format!(
                        "{found} documents were found, and not {}",
                        step.size
                    ))),
                }
            }
            Operation::Batch | Operation::Transaction => {
                Err(Error::new("a call is no step of another"))
            }
            Operation::Scan => {
                let (mut rows, mut previous) = (0, key.to_vec());
                let must_start_at_key = matches!(step.expect, Expect::Exactly(_));
                client.scan(table, key, step.size as usize, &mut |row_key, value| {
                    let in_order = if rows > 0 {
                        row_key > &previous[..]
                    } else {
                        row_key == key || (row_key > key && !must_start_at_key)
                    };
                    rows += 1;
                    row_key.clone_into(&mut previous);
                    if in_order {
                        check(row_key, value)
                    } else {
                        Err(wrong(row_key, "is out of place in a scan"))
                    }
                })?;
                if rows == 0 && must_start_at_key {
                    Err(wrong(key, "is missing from a scan"))
                } else {
                    Ok(())
                }
            }
        }
    }

    fn request_many(
        &mut self,
        client: &mut dyn Client,
        batch: &Batch,
        mut steps: Range<usize>,
    ) -> Result<()> {
        // A client has no call that writes several keys with a time to live.
        if steps.clone().any(|index| batch.get(index).0.ttl != Ttl::Unstated) {
            return steps.try_for_each(|index| self.request(client, batch, index));
        }
        let Requester { values, checker } = self;
        let first = batch.get(steps.start).0;
        let keys = || steps.clone().map(|index| batch.get(index).1).collect::<Vec<_>>();
        match first.operation {
            Operation::Read => client.get_many(first.table as usize, &keys(), &mut |key, value| {
                checker.check(first.table, key, value, Expect::Own)
            }),
            Operation::Delete => client.delete_many(first.table as usize, &keys()),
            _ => loader::set_many(client, values, batch, steps),
        }
    }
}

/// Changes the time to live in a second call, for the operations whose own call cannot.
#[inline]
fn change_ttl(client: &mut dyn Client, step: &Step, key: &[u8]) -> Result<()> {
    match step.ttl {
        Ttl::Unstated | Ttl::Kept => Ok(()),
        ttl => client.expire(step.table as usize, key, ttl.duration()),
    }
}
