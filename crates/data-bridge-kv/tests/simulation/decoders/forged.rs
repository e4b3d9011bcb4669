//! Bases whose checksums are right, but whose trees are not what redb writes.

use super::salvage::image::{BRANCH, Image, Node, PAGE_BYTES};
use super::salvage::{SPECIMEN, damage_in, repaired};
use super::{MAX_ALLOCATION_BYTES, seeded};
use xxhash_rust::xxh3::xxh3_128;

/// A leaf with the one row `k`.
const LEAF: &[u8] = b"\x01\0\x01\0\x0d\0\0\0\x0e\0\0\0k\0";

fn branches() -> impl Iterator<Item = &'static Node> {
    SPECIMEN.nodes.iter().filter(|node| SPECIMEN.image.file[node.at] == BRANCH)
}

/// The root of the family's rows.
fn root() -> Node {
    *branches().max_by_key(|node| node.bytes).unwrap()
}

/// A branch with keys of one byte, whose children all have this page number.
fn branch(keys: &[u8], child: usize) -> Vec<u8> {
    let children = keys.len() + 1;
    let keys_at = 8 + 24 * children + 4 * keys.len();
    let key_ends = (1..children).flat_map(|nth| ((keys_at + nth) as u32).to_le_bytes());
    let head = vec![BRANCH, 0, keys.len() as u8, 0, 0, 0, 0, 0];
    let numbers = (child as u64).to_le_bytes().repeat(children);
    [head, vec![0; 16 * children], numbers, key_ends.collect(), keys.to_vec()].concat()
}

/// The specimen with a chain of such branches at `at`, which ends in one leaf.
fn with_chain(mut at: usize, keys: &[u8], levels: usize) -> Image {
    let mut image = SPECIMEN.image.clone();
    for _ in 0..levels {
        let child_at = image.file.len();
        image.put(at, &branch(keys, child_at / PAGE_BYTES - 2));
        image.file.resize(child_at + PAGE_BYTES, 0);
        at = child_at;
    }
    image.put(at, LEAF);
    image
}

fn assert_reported_and_repaired(mut image: Image, reason: &str) {
    image.seal();
    let damage = damage_in(&image.file);
    let tenant = repaired(&image.file).unwrap().tenant("t").unwrap();
    assert_eq!(tenant.family("f").unwrap().get("15").unwrap().unwrap(), "in the log");
    assert!(damage.iter().any(|found| found.contains(reason)), "{damage:?}");
}

#[test]
fn a_change_that_is_sealed_gets_past_every_checksum() {
    let mut image = SPECIMEN.image.clone();
    let large = SPECIMEN.nodes.iter().find(|node| node.bytes > 5000).unwrap();
    image.put(large.at + 3000, b"changed");
    assert!(damage_in(&image.file)[0].contains("fails its checksum"));
    image.seal();
    assert_eq!(damage_in(&image.file), [""; 0]);
    let store = repaired(&image.file).unwrap();
    let value = store.tenant("t").unwrap().family("f").unwrap().get("large").unwrap().unwrap();
    assert!(value.windows(7).any(|bytes| bytes == b"changed"));
}

#[test]
fn a_node_that_claims_to_be_larger_than_the_file_takes_no_more_memory_than_the_file() {
    let mut image = SPECIMEN.image.clone();
    image.put(root().at, &branch(b"k", 16 << 59));
    image.seal();
    let largest = seeded::largest_in(|| assert!(!damage_in(&image.file).is_empty()));
    assert!(largest <= MAX_ALLOCATION_BYTES, "it took {largest} bytes");
}

#[test]
fn branches_that_share_their_children_are_reported_without_following_every_path() {
    // One of these trees is redb's own, whose keys are in an order that the reader does not know.
    for node in branches() {
        // Twelve levels of a hundred children make 10^24 paths to the one leaf.
        assert_reported_and_repaired(with_chain(node.at, &Vec::from_iter(0..99), 12), "malformed");
    }
}

#[test]
fn a_branch_whose_keys_are_out_of_order_is_lost_rather_than_followed() {
    assert_reported_and_repaired(with_chain(root().at, b"za", 1), "malformed keys");
}

#[test]
fn a_claim_of_fixed_width_does_not_let_rows_through_out_of_order() {
    let mut image = SPECIMEN.image.clone();
    let hash = xxh3_128(&image.file[root().at..][..root().bytes]).to_le_bytes();
    let is_in_use =
        |at: &usize| SPECIMEN.nodes.iter().any(|node| (node.at..node.at + node.bytes).contains(at));
    let hash_at =
        (0..image.file.len()).find(|at| image.file[*at..].starts_with(&hash) && is_in_use(at));
    // The tree's keys become one byte wide, and its root a leaf with the rows `b` and `a`.
    image.put(hash_at.unwrap() + 24, &[1, 1, 0, 0, 0]);
    image.put(root().at, b"\x01\0\x02\0\x0f\0\0\0\x10\0\0\0ba\0\0");
    assert_reported_and_repaired(image, "checksum");
}
