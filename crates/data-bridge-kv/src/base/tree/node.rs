//! The nodes of redb's trees, decoded without trusting a byte of them.

use crate::base::file::pages::{FIRST_SLOT, HEADER_BYTES, SLOT_BYTES};
use kv_wal::envelope::Fields;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_128;

pub(super) const LEAF: u8 = 1;
pub(super) const BRANCH: u8 = 2;
/// The byte of the header whose lowest bit says which slot is current.
const FLAGS: usize = 9;
const REGION_PAGES: u64 = 1 << 20;
/// The largest value, with its key, takes a node of 128 MiB.
const MAX_ORDER: u64 = 16;

/// The widths of a tree's keys and of its values, where those are fixed.
pub(crate) type Widths = [Option<usize>; 2];

/// Where a node is, and what it must hash to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub first_page: u64,
    pub pages: u64,
    pub checksum: u128,
}

impl Link {
    #[inline]
    pub fn new(number: u64, checksum: [u8; 16]) -> Option<Link> {
        let order = Some(number >> 59).filter(|order| *order <= MAX_ORDER)?;
        let (region, index) = ((number >> 20) % REGION_PAGES, number % (REGION_PAGES >> order));
        let first_page = 1 + region * REGION_PAGES + (index << order);
        Some(Link { first_page, pages: 1 << order, checksum: u128::from_le_bytes(checksum) })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tree {
    /// `None` if it is empty.
    pub root: Option<Link>,
    pub rows: u64,
    pub widths: Widths,
}

impl Tree {
    /// Takes a root off the front of `fields`; it means something only if it is `present`.
    pub fn rooted(fields: &mut Fields<'_>, present: bool) -> Option<Tree> {
        let (number, checksum, rows) = (fields.u64()?, fields.array()?, fields.u64()?);
        let root = if present { Some(Link::new(number, checksum)?) } else { None };
        Some(Tree { root, rows, widths: [None; 2] })
    }

    /// Decodes a value in redb's list of tables.
    pub fn listed(definition: &[u8]) -> Option<Tree> {
        let mut fields = Fields(definition);
        let [.., present] = fields.array::<10>()?;
        let mut tree = Tree::rooted(&mut fields, present != 0)?;
        for width in &mut tree.widths {
            let ([fixed], bytes) = (fields.array()?, fields.u32()?);
            *width = (fixed != 0).then_some(bytes as usize);
        }
        Some(tree)
    }
}

/// One commit: redb's list of our tables, and of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Roots {
    pub tables: Tree,
    pub system: Tree,
    pub commit: u64,
}

impl Roots {
    pub fn current(header: &[u8; HEADER_BYTES]) -> Option<Roots> {
        Roots::decode(header, usize::from(header[FLAGS] & 1))
    }

    pub fn decode(header: &[u8], slot: usize) -> Option<Roots> {
        let slot = header.get(FIRST_SLOT + slot * SLOT_BYTES..)?.get(..SLOT_BYTES)?;
        let (covered, checksum) = slot.split_last_chunk()?;
        let mut fields = Fields(covered);
        let [_, has_tables, has_system, ..] = fields.array::<8>()?;
        let tables = Tree::rooted(&mut fields, has_tables != 0)?;
        let system = Tree::rooted(&mut fields, has_system != 0)?;
        let commit = fields.bytes(32).and_then(|_| fields.u64())?;
        let is_intact = xxh3_128(covered) == u128::from_le_bytes(*checksum);
        is_intact.then_some(Roots { tables, system, commit })
    }
}

/// A leaf has a value for each key. A branch has one child more than keys, and a child holds what
/// comes after the key before it, up to and including its own.
#[derive(Debug)]
pub(crate) struct Node {
    pub keys: Vec<Range<usize>>,
    pub values: Vec<Range<usize>>,
    pub children: Vec<Link>,
    pub checksum: u128,
}

impl Node {
    pub fn decode(bytes: &[u8], [key_width, value_width]: Widths) -> Option<Node> {
        let mut fields = Fields(bytes);
        let [kind, _, low, high] = fields.array()?;
        let count = usize::from(u16::from_le_bytes([low, high]));
        let mut children = Vec::new();
        match kind {
            _ if count == 0 => return None,
            LEAF => {}
            BRANCH => {
                fields.u32()?;
                for checksum in fields.bytes(16 * (count + 1))?.as_chunks().0 {
                    children.push(Link::new(fields.u64()?, *checksum)?);
                }
            }
            _ => return None,
        }
        let values = if kind == LEAF { count } else { 0 };
        let mut ends = |count: usize, width: Option<usize>| {
            fields.bytes(if width.is_some() { 0 } else { 4 * count }).map(Fields)
        };
        let (key_ends, value_ends) = (ends(count, key_width)?, ends(values, value_width)?);
        let mut at = bytes.len() - fields.0.len();
        let mut places = |count: usize, width: Option<usize>, mut ends: Fields<'_>| {
            let place = |_| {
                let end =
                    width.map_or_else(|| Some(ends.u32()? as usize), |w| at.checked_add(w))?;
                (at <= end && end <= bytes.len()).then(|| std::mem::replace(&mut at, end)..end)
            };
            (0..count).map(place).collect::<Option<Vec<_>>>()
        };
        let keys = places(count, key_width, key_ends)?;
        let values = places(values, value_width, value_ends)?;
        Some(Node { keys, values, children, checksum: xxh3_128(&bytes[..at]) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_decode_to_places_within_them_or_to_nothing() {
        let (mut random, mut decoded) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let small = |_| if random.u8(..3) == 0 { random.u8(..90) } else { 0 };
            let mut bytes: Vec<u8> = (0..100).map(small).collect();
            bytes[..4].copy_from_slice(&[random.u8(..4), 0, random.u8(..3), 0]);
            bytes.truncate(random.usize(..200));
            let widths = [(); 2].map(|()| random.bool().then(|| random.usize(..9)));
            let _ = Tree::listed(&bytes);
            if let Some(node) = Node::decode(&bytes, widths) {
                decoded += 1;
                assert!(node.keys.into_iter().chain(node.values).all(|at| bytes.get(at).is_some()));
            }
        }
        assert!(decoded > 1000);
    }
}
