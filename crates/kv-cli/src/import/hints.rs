//! Notes on ids and dotted field names, judged from a sample of a file's first documents.

use super::read::Record;
use crate::dotted::{self, Field};
use crate::messages::note;
use crate::with_id;

const SAMPLE_DOCUMENTS: usize = 100;
const SAMPLE_BYTES: usize = 1 << 20;
const SHOWN_PATHS: usize = 12;

#[derive(Default)]
pub struct Hints {
    documents: usize,
    bytes: usize,
    /// How many of them would get a new id, though they are lines of `export --with-ids`.
    with_unused_id: usize,
    dotted: Vec<Field>,
}

impl Hints {
    pub fn add(&mut self, record: &Record) {
        if self.documents == SAMPLE_DOCUMENTS || self.bytes > SAMPLE_BYTES {
            return;
        }
        self.documents += 1;
        self.bytes += record.json.len();
        self.with_unused_id +=
            usize::from(record.id.is_none() && with_id::split(record.json).is_ok());
        for field in dotted::fields_in(record.json) {
            if self.dotted.len() <= SHOWN_PATHS && !self.dotted.contains(&field) {
                self.dotted.push(field);
            }
        }
    }

    pub fn print(&self) {
        if self.documents > 0 && self.with_unused_id == self.documents {
            note(
                "this looks like the output of export --with-ids; to keep its ids, pass --with-ids",
            );
        }
        let Some((first, others)) = self.dotted.split_first() else { return };
        let mut advice = format!("in filters, sorts and indexes, {}", first.advice());
        for (at, other) in others.iter().enumerate() {
            advice += if at == 0 { "; likewise " } else { ", " };
            advice += if at + 1 < SHOWN_PATHS { &other.path } else { "and so on" };
        }
        note(advice);
    }
}
