//! The lines of a recorded trace. `docs/diagnostic.md` describes the format.

use super::{Operation, Use};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;

pub(super) const HEADER: &str =
    "# data-bridge-kv trace 1\ntime_us,thread,tenant,family,operation,key,key_size,size,part\n";
/// No footer is longer.
pub(super) const FOOTER_BYTES: usize = 32;

pub(super) fn footer(dropped: u64) -> String {
    format!("# dropped {dropped}\n")
}

/// Appends one line. With a `secret`, the key is replaced by its hash.
pub(super) fn encode(
    line: &mut Vec<u8>,
    (time_us, thread): (u64, usize),
    used: &Use<'_>,
    secret: Option<&RandomState>,
) {
    // A write to a `Vec` cannot fail.
    let _ = write!(line, "{time_us},{thread},");
    escape(line, used.tenant.as_bytes());
    line.push(b',');
    escape(line, used.family.as_bytes());
    line.extend_from_slice(match used.operation {
        Operation::Get | Operation::Miss => b",read,",
        Operation::Set => b",update,",
        Operation::Delete => b",delete,",
        Operation::Incr => b",incr,",
        Operation::Modify => b",read_modify_write,",
        Operation::Scan => b",scan,",
    });
    match secret {
        Some(secret) => drop(write!(line, "{:016x}", secret.hash_one(used.key))),
        None => escape(line, used.key),
    }
    let (key_size, part) = (used.key.len(), u8::from(used.further));
    let _ = match used.operation {
        Operation::Miss => writeln!(line, ",{key_size},absent,{part}"),
        _ => writeln!(line, ",{key_size},{},{part}", used.size),
    };
}

/// Leaves nothing that a terminal, a CSV reader or a spreadsheet would act on.
fn escape(line: &mut Vec<u8>, text: &[u8]) {
    for (index, &byte) in text.iter().enumerate() {
        if byte.is_ascii_alphanumeric() || b"_.:/".contains(&byte) || (byte == b'-' && index > 0) {
            line.push(byte);
        } else {
            let digit = |half: u8| b"0123456789ABCDEF"[usize::from(half)];
            line.extend([b'%', digit(byte >> 4), digit(byte & 15)]);
        }
    }
}
