//! Changes a real base, makes its checksums right again, and has it verified or repaired. The fuzz target `salvage`
//! runs these very functions.
//!
//! An input is a list of edits of eight bytes each: a kind, a node, an offset in it (two bytes), and four bytes of data.

pub mod image;

use data_bridge_kv::{ErrorKind, Options, Store, internal};
use image::{HEADER, Image, Node, PAGE_BYTES};
use kv_wal::Recovery;
use kv_wal::fs::Fs;
use kv_wal::sim::SimDisk;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

const DIR: &str = "/store";
const BASE: &str = "/store/root/00000001.base";
/// Why repair may refuse a base.
const REFUSALS: [&str; 4] = [
    "is older than its log",
    "belongs to",
    // Repair takes the catalog's rows on trust, and stops at an id of 2^63 or more, or at a name that is not allowed.
    "new/root/MANIFEST is damaged",
    "name must have",
];

pub struct Specimen {
    /// The files of the store as a kill would leave them.
    killed: SimDisk,
    /// It stays open, so that redb never reads what is changed under it.
    open: Mutex<(Store, SimDisk)>,
    pub image: Image,
    /// The header, and all that it reaches.
    pub nodes: Vec<Node>,
}

fn options(disk: &SimDisk) -> Options {
    let options = internal::with_fs(Options::new().memory_budget(1 << 20), Arc::new(disk.clone()));
    internal::simulated(options, 0)
}

/// A base with branches, a node of several pages, a run, pointers, an index of expiries and a collection.
pub static SPECIMEN: LazyLock<Specimen> = LazyLock::new(|| {
    let disk = SimDisk::new(0);
    let store = options(&disk).open(DIR).unwrap();
    let tenant = store.tenant("t").unwrap();
    let (family, collection) = (tenant.family("f").unwrap(), tenant.collection("c").unwrap());
    family.set_many((0..120).map(|n| (format!("{n:02}"), [b'v'; 225]))).unwrap();
    family.set_with_ttl("large", [b'w'; 5000], Duration::from_secs(1 << 32)).unwrap();
    collection.create_unique_index("a").unwrap();
    collection.put("d", &serde_json::json!({ "a": 1 })).unwrap();
    store.checkpoint().unwrap();
    family.set_many((0..20).map(|n| (format!("outside {n}"), [b'x'; 900]))).unwrap();
    store.checkpoint().unwrap();
    // Recovery writes this many rows as a run.
    family.set_many((0..260).map(|n| (format!("{n:03}"), ""))).unwrap();
    let disk = disk.after_kill();
    let store = options(&disk).open(DIR).unwrap();
    store.tenant("t").and_then(|tenant| tenant.family("f")?.set("15", "in the log")).unwrap();

    let killed = disk.after_kill();
    let log = Recovery::open(Arc::new(disk.after_kill()), "/store/root".as_ref()).unwrap();
    let salt = u64::from_le_bytes(log.note()[8..16].try_into().unwrap());
    let mut image = Image { file: disk.read(BASE).unwrap(), salt };
    let nodes = [vec![HEADER], image.seal()].concat();
    assert!(image.file == disk.read(BASE).unwrap(), "sealing changed a sound file");
    assert!(image.file.windows(4).any(|name| name == b"r2.0"), "the base has no run");
    Specimen { killed, open: Mutex::new((store, disk)), image, nodes }
});

fn edited(input: &[u8]) -> Vec<u8> {
    let Specimen { image, nodes, .. } = &*SPECIMEN;
    let mut image = image.clone();
    let node = |choice: u8| nodes[usize::from(choice) % nodes.len()];
    let place = |choice, offset| {
        node(choice).at + usize::from(u16::from_le_bytes(offset)) % node(choice).bytes
    };
    let (mut flips, mut file_bytes) = (Vec::new(), image.file.len());
    for &[kind, choice, low, high, data @ ..] in input.as_chunks::<8>().0 {
        let (at, [other, other_offset @ .., _]) = (place(choice, [low, high]), data);
        match kind % 8 {
            0 | 1 => image.put(at, &data[..1]),
            2 => image.put(at, &data[..2]),
            3 => image.put(at, &data),
            // Eight bytes from elsewhere can point a branch or a list at another node.
            4 => image.put(at, &SPECIMEN.image.file[place(other, other_offset)..][..8]),
            5 => image.put(node(choice).at, &SPECIMEN.image.file[node(other).at..][..PAGE_BYTES]),
            // The last two come after the sealing, for the checksums to find and mend.
            6 => flips.push((at, data)),
            _ => file_bytes = at,
        }
    }
    image.seal();
    for (at, masks) in flips {
        image.file[at..].iter_mut().zip(masks).for_each(|(byte, mask)| *byte ^= mask);
    }
    image.file.truncate(file_bytes);
    image.file
}

fn replace_base(disk: &SimDisk, bytes: &[u8]) {
    let file = disk.open(BASE.as_ref()).unwrap();
    file.resize(bytes.len() as u64).and_then(|()| file.write_at(0, bytes)).unwrap();
    // The simulated disk keeps every version of a sector until it is synced.
    file.sync().unwrap();
}

/// The reasons that verifying gives, with this file for the base.
pub fn damage_in(file: &[u8]) -> Vec<String> {
    let (store, disk) = &*SPECIMEN.open.lock().unwrap_or_else(PoisonError::into_inner);
    replace_base(disk, file);
    match store.verify() {
        Err(error) if error.kind() == ErrorKind::UnsupportedFormat => vec![error.to_string()],
        report => report.unwrap().damage.iter().map(ToString::to_string).collect(),
    }
}

/// The store that repair makes of this file. `None` if it refuses the file.
pub fn repaired(file: &[u8]) -> Option<Store> {
    let disk = SPECIMEN.killed.after_kill();
    replace_base(&disk, file);
    // With its log damaged too, the volume is always rebuilt from what the reader gives, and never opened by redb.
    for (path, _) in
        disk.files().into_iter().filter(|(path, _)| path.extension() == Some("log".as_ref()))
    {
        disk.flip(path, 0, 1).unwrap();
    }
    if let Err(error) = options(&disk).repair(DIR) {
        let is_expected = REFUSALS.iter().any(|why| error.to_string().contains(why));
        assert!(
            is_expected || error.kind() == ErrorKind::UnsupportedFormat,
            "repair gave up: {error}"
        );
        return None;
    }
    Some(options(&disk).open(DIR).unwrap())
}

pub fn verify(input: &[u8]) {
    damage_in(&edited(input));
}

pub fn repair(input: &[u8]) {
    let Some(store) = repaired(&edited(input)) else { return };
    let damage = store.verify().unwrap().damage;
    assert!(damage.is_empty(), "repair left {damage:?}");
}

/// A name, the function to feed, and inputs to start from.
pub type Target = (&'static str, fn(&[u8]), Vec<Vec<u8>>);

pub fn all() -> [Target; 2] {
    let edits = |node: u8| {
        [[0, node, 9, 0, 1, 0, 0, 0], [node, node + 1, 40, 0, node + 2, 48, 0, 0]].concat()
    };
    let mut inputs = Vec::from_iter((0..SPECIMEN.nodes.len() as u8).map(edits));
    // A large node starts within this file only if it is the first, which chance seldom asks for. These point each
    // root in the header at the first node of two pages.
    for root in [8, 40, 136, 168] {
        inputs.push(
            [[3, 0, 64 + root, 0, 0, 0, 0, 0], [0, 0, 71 + root, 0, 1 << 3, 0, 0, 0]].concat(),
        );
    }
    [("verify", verify, inputs.clone()), ("repair", repair, inputs)]
}
