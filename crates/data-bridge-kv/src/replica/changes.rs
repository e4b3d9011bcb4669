//! A tenant's changes as a stream in the frames of a dump. They name families, and never tables.
//!
//! A frame holds whole steps, and a commit may take several frames. Every step gives a result and
//! no difference, so repeating some over a later state ends in the same state as the writer's.

use crate::maintenance::dump::fields::{family_in, put_row, take_row};
use crate::maintenance::dump::frames::{CHANGES, FrameWriter, USUAL_BYTES};
use crate::model::catalog::Listing;
use crate::model::kept::Kept;
use crate::model::op::{Op, put_bytes, put_number, take_bytes};
use crate::model::{Expiry, Kind, Result, Row, Span, TableId, limits};
use leb128::read::unsigned as read_number;

const COMMIT: u8 = b'C';
const FAMILY: u8 = b'F';
const PUT: u8 = b'P';
const RENEW: u8 = b'N';
const DELETE: u8 = b'D';
const DELETE_RANGE: u8 = b'R';
const EMPTY: u8 = b'L';
const DROP: u8 = b'X';

/// A commit is some rows, or else one range, one emptying or one drop.
pub(super) enum Step<'a> {
    /// Begins a commit that was made at this time by the wall clock.
    Commit(u64),
    /// Chooses the family of the steps that follow.
    Family(Kind, &'a str),
    /// The flag says whether only its expiry has changed.
    Row(Row<'a>, bool),
    DeleteRange(Span),
    /// Makes the family, or clears it.
    Empty,
    Drop,
}

impl<'a> Step<'a> {
    fn encode(&self, out: &mut Vec<u8>, skew_us: u64) {
        match self {
            Step::Commit(time_us) => {
                out.push(COMMIT);
                put_number(out, *time_us);
            }
            Step::Family(kind, name) => {
                out.push(FAMILY);
                put_bytes(out, &[&[*kind as u8], name.as_bytes()].concat());
            }
            Step::Row(row, _) if row.expiry == Expiry::DELETED => {
                out.push(DELETE);
                put_bytes(out, row.key);
            }
            Step::Row(row, is_renewal) => {
                out.push(if *is_renewal { RENEW } else { PUT });
                put_row(out, *row, skew_us);
            }
            Step::DeleteRange(span) => {
                out.push(DELETE_RANGE);
                put_bytes(out, &span.start);
                // An end comes after the start, so an empty one can stand for none.
                put_bytes(out, span.end.as_deref().unwrap_or_default());
            }
            Step::Empty => out.push(EMPTY),
            Step::Drop => out.push(DROP),
        }
    }

    /// Takes one step off the front. `None` if the bytes are not one.
    pub fn decode(input: &mut &'a [u8], skew_us: u64) -> Option<Step<'a>> {
        Some(match *input.split_off_first()? {
            COMMIT => Step::Commit(read_number(input).ok()?),
            FAMILY => family_in(take_bytes(input)?).map(|(kind, name)| Step::Family(kind, name))?,
            tag @ (PUT | RENEW) => Step::Row(take_row(input, skew_us)?, tag == RENEW),
            DELETE => Step::Row(
                Row::deleted(take_bytes(input).filter(|key| limits::check_key(key).is_ok())?),
                false,
            ),
            DELETE_RANGE => {
                let (start, end) =
                    (take_bytes(input)?, Some(take_bytes(input)?).filter(|end| !end.is_empty()));
                end.is_none_or(|end| start < end)
                    .then(|| Step::DeleteRange(Span::new(start, end)))?
            }
            EMPTY => Step::Empty,
            DROP => Step::Drop,
            _ => return None,
        })
    }
}

/// One commit of one tenant, from an outbox.
#[derive(Debug)]
pub struct Record<'a> {
    /// Its place in the log of its volume.
    pub seq: u64,
    /// The id of its tenant, or 0 where the volume is that tenant's own.
    pub tenant: u64,
    /// When it was made, by the wall clock.
    pub time_us: u64,
    pub(super) kept: Kept<'a>,
    pub(super) skew_us: u64,
}

impl Record<'_> {
    /// `false` if it holds a pointer in place of a value, as only one from before the store shipped can.
    pub fn can_be_shipped(&self) -> bool {
        let mut ops = self.kept.ops;
        !std::iter::from_fn(|| Op::decode(&mut ops))
            .any(|op| matches!(op, Op::Put(_, row) if row.is_pointer))
    }
}

/// Makes a stream of one tenant's commits, in memory.
#[derive(derive_more::Debug)]
#[debug("ChangeWriter({})", self.bytes())]
pub struct ChangeWriter {
    frames: FrameWriter<Vec<u8>>,
    steps: Vec<u8>,
    family: (Kind, String),
}

impl ChangeWriter {
    /// A stream with no commit.
    pub fn new() -> Result<ChangeWriter> {
        Ok(ChangeWriter {
            frames: FrameWriter::new(Vec::new())?,
            steps: Vec::new(),
            family: (Kind::Bytes, String::new()),
        })
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.frames.output().len() + self.steps.len()
    }

    /// Adds a record that [can be shipped](Record::can_be_shipped).
    pub fn add(&mut self, record: &Record<'_>) -> Result<()> {
        self.put(&Step::Commit(record.time_us), 0)?;
        let mut ops = record.kept.ops;
        while let (is_renewal, Some(op)) = (Op::is_renewal(ops), Op::decode(&mut ops)) {
            let (family, step) = match op {
                Op::Put(TableId::CATALOG, row) => (
                    Listing::family_in(row.key).map(|(_, kind, name)| (kind, name)),
                    if row.expiry == Expiry::DELETED { Step::Drop } else { Step::Empty },
                ),
                Op::Put(table, row) => (record.kept.family_of(table), Step::Row(row, is_renewal)),
                Op::DeleteRange(table, start, end) => {
                    (record.kept.family_of(table), Step::DeleteRange(Span::new(start, end)))
                }
                Op::DropTable(_) => continue,
            };
            let Some((kind, name)) = family.filter(|(kind, name)| kind.is_tenants_data(name))
            else {
                continue;
            };
            if (kind, name) != (self.family.0, &self.family.1) {
                self.family = (kind, name.to_owned());
                self.put(&Step::Family(kind, name), 0)?;
            }
            self.put(&step, record.skew_us)?;
        }
        Ok(())
    }

    fn put(&mut self, step: &Step<'_>, skew_us: u64) -> Result<()> {
        step.encode(&mut self.steps, skew_us);
        if self.steps.len() >= USUAL_BYTES {
            self.frames.write(CHANGES, &self.steps)?;
            self.steps.clear();
        }
        Ok(())
    }

    /// The whole stream.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.frames.write(CHANGES, &self.steps)?;
        self.frames.finish()
    }
}
