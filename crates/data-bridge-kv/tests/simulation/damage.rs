//! A damaged store gives the right answer or `Corrupt`.

use crate::model::{State, look_alike};
use crate::perform::{perform, read_back};
use crate::step::{Action, Edit, Load, TENANTS};
use crate::support::contents;
use crate::{DIR, DURABILITIES, LAYOUTS, model, options, pick};
use data_bridge_kv::{ErrorKind, Options, Result, Store, internal};
use fastrand::Rng;
use kv_wal::envelope::Envelope;
use kv_wal::fs::Fs;
use kv_wal::sim::SimDisk;
use std::path::{Path, PathBuf};
use std::time::Duration;

const NOW_S: u64 = 1000;
const FLIPS_PER_STORE: usize = 150;

fn settings(disk: &SimDisk) -> Options {
    internal::simulated(internal::with_clock(options(disk), || Duration::from_secs(NOW_S)), 0)
}

struct Specimen {
    disk: SimDisk,
    /// For each tenant: what it holds and, if it crashed, what it held one record earlier.
    allowed: Vec<Vec<State>>,
}

impl Specimen {
    /// Both layouts and durabilities, closed and crashed.
    fn all() -> impl Iterator<Item = Specimen> {
        (0..8).map(|n| {
            let disk = SimDisk::new(n as u64);
            let chosen = settings(&disk).layout(LAYOUTS[n % 2]).durability(DURABILITIES[n / 2 % 2]);
            Specimen::fill(&disk, chosen.open(DIR).unwrap(), n >= 4)
        })
    }

    fn fill(disk: &SimDisk, store: Store, crashed: bool) -> Specimen {
        let (mut rng, mut states) = (Rng::with_seed(disk.random()), [None, None, None]);
        let act = |state: &mut State, index: usize, action: Action| {
            assert_eq!(
                perform(&store, TENANTS[index], &action).unwrap(),
                model::apply(state, &action, NOW_S)
            );
        };
        for step in 0..300 {
            let index = step % TENANTS.len();
            let action = Load::STEADY.action(&mut rng, &states[index]);
            act(&mut states[index], index, action);
            if step % 100 == 50 {
                store.checkpoint().unwrap();
            }
        }
        // Only these records have no later one to show that they were synced.
        let mut allowed = Vec::new();
        for (index, state) in states.iter_mut().enumerate() {
            act(state, index, Action::CreateFamily("x"));
            store.sync().unwrap();
            let before = state.clone();
            act(state, index, Action::Edit("x", 0, Edit::Set(b"last"[..].into(), None)));
            allowed
                .push(Vec::from_iter([state.clone()].into_iter().chain(crashed.then_some(before))));
        }
        store.sync().unwrap();
        if !crashed {
            store.close().unwrap();
        }
        Specimen { disk: disk.after_kill(), allowed }
    }

    /// Whether any call noticed what `harm` did to a copy.
    fn notices(&self, what: &str, harm: impl FnOnce(&SimDisk)) -> bool {
        let disk = self.disk.after_kill();
        harm(&disk);
        let is_noticed = |outcome: Result<()>| {
            outcome
                .inspect_err(|e| assert_eq!(e.kind(), ErrorKind::Corrupt, "{what}: {e}"))
                .is_err()
        };
        // A first opening must not make a second one wrong.
        let mut noticed = false;
        for _ in 0..2 {
            let store = match settings(&disk).open(DIR) {
                Ok(store) => store,
                Err(error) => {
                    noticed = is_noticed(Err(error));
                    continue;
                }
            };
            for (name, allowed) in TENANTS.into_iter().zip(&self.allowed) {
                noticed |= is_noticed(read_back(&store, name, NOW_S).map(|found| {
                    let right = allowed.iter().any(|state| look_alike(state, &found, NOW_S));
                    assert!(right, "{what}: tenant {name} reads wrong, with no error");
                }));
            }
        }
        noticed
    }

    /// Each file that is not empty, and the offsets of its sectors that are not blank.
    fn sectors(&self) -> Vec<(PathBuf, Vec<std::ops::Range<u64>>)> {
        let used = |(path, size): (PathBuf, u64)| {
            let bytes = self.disk.read(&path).unwrap();
            let sectors = (0..).step_by(512).zip(bytes.chunks(512));
            let used = sectors.filter(|(_, sector)| **sector != [0; 512]);
            let spans = used.map(|(at, sector)| at..at + sector.len() as u64).collect();
            (size > 0).then_some((path, spans))
        };
        self.disk.files().into_iter().filter_map(used).collect()
    }
}

#[test]
fn no_flipped_byte_gives_a_wrong_answer() {
    let (mut rng, mut flips, mut noticed) = (Rng::with_seed(0), 0, 0);
    for specimen in Specimen::all() {
        let files = specimen.sectors();
        for _ in 0..FLIPS_PER_STORE {
            // Small files get a share, but most flips go where most of the bytes are.
            let larger = (0..2).map(|_| &files[rng.usize(..files.len())]);
            let (path, sectors) = larger.max_by_key(|(_, sectors)| sectors.len()).unwrap();
            let sector = sectors[rng.usize(..sectors.len())].clone();
            let (offset, mask) = (rng.u64(sector), rng.u8(1..));
            let what = format!("flipping {mask:#x} at byte {offset} of {}", path.display());
            flips += 1;
            noticed +=
                usize::from(specimen.notices(&what, |d| d.flip(path, offset, mask).unwrap()));
        }
    }
    eprintln!("{noticed} of {flips} flips gave Corrupt, and the rest changed no answer");
    assert!(flips >= 1000 && noticed > flips / 4, "the flips miss the data");
}

#[test]
fn no_missing_or_shortened_file_gives_a_wrong_answer() {
    let mut rng = Rng::with_seed(0);
    for specimen in Specimen::all() {
        for (path, size) in specimen.disk.files().into_iter().filter(|(_, size)| *size > 0) {
            let what = format!("deleting {}", path.display());
            assert!(specimen.notices(&what, |disk| disk.remove_file(&path).unwrap()), "{what}");
            let page = pick(&mut rng, &[8192, size / 2, size - 1]).min(size - 1) / 4096 * 4096;
            for length in [0, rng.u64(..size), page, size - 1] {
                let what = format!("cutting {} to {length} bytes", path.display());
                specimen.notices(&what, |disk| disk.open(&path).unwrap().resize(length).unwrap());
            }
        }
        for dir in ["root", "tenants", "tenants/1"].map(|dir| Path::new(DIR).join(dir)) {
            if specimen.disk.list(&dir).is_ok() {
                let what = format!("deleting {}", dir.display());
                assert!(specimen.notices(&what, |disk| disk.remove_dir_all(&dir).unwrap()));
            }
        }
    }
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let kinds = [("STORE", b"DBKVSTOR", 3), ("root/MANIFEST", b"KVWALMAN", 2)];
    for specimen in Specimen::all().step_by(5) {
        for (name, magic, version) in kinds {
            let (disk, path) = (specimen.disk.after_kill(), Path::new(DIR).join(name));
            let newer = Envelope { magic, version }.seal(b"whatever a later release writes");
            disk.create(&path).unwrap().write_at(0, &newer).unwrap();
            let before = contents(&disk);
            let error = settings(&disk).open(DIR).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::UnsupportedFormat, "{error}");
            assert!(error.to_string().contains(name) && contents(&disk) == before);
        }
    }
}

/// Gives both commits in a base's header the next version of redb's format, with right checksums.
fn upgrade_base(disk: &SimDisk, path: &Path) {
    const HEADER_AT: usize = 4096;
    let old = disk.read(path).unwrap()[HEADER_AT..HEADER_AT + 324].to_vec();
    let mut new = old.clone();
    for slot in new[64..320].chunks_mut(128) {
        slot[0] = 4;
        let sum = xxhash_rust::xxh3::xxh3_128(&slot[..112]);
        slot[112..].copy_from_slice(&sum.to_le_bytes());
    }
    // A CRC is linear, so the salt that seeds it drops out of the difference.
    let change = crc32fast::hash(&old[..320]) ^ crc32fast::hash(&new[..320]);
    new[320..].iter_mut().zip(change.to_le_bytes()).for_each(|(byte, mask)| *byte ^= mask);
    disk.open(path).unwrap().write_at(HEADER_AT as u64, &new).unwrap();
}

#[test]
fn a_base_in_a_newer_format_of_redb_is_refused_and_left_untouched() {
    for specimen in Specimen::all().step_by(5) {
        let disk = specimen.disk.after_kill();
        upgrade_base(&disk, &Path::new(DIR).join("root/00000001.base"));
        let before = contents(&disk);
        let opened = [false, true].map(|read_only| settings(&disk).read_only(read_only).open(DIR));
        for outcome in
            opened.map(|it| it.map(drop)).into_iter().chain([settings(&disk).repair(DIR).map(drop)])
        {
            let error = outcome.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::UnsupportedFormat, "{error}");
            assert!(error.to_string().contains("00000001.base"), "{error}");
        }
        assert!(contents(&disk) == before);
    }
}
