//! A copy with an object that is missing, cut, altered or misplaced.

use crate::stepped::{FIXTURE_STEPS, fixture_step};
use crate::support::{LONG, Site, all_contents, copy_files, eventually, fails, files, noise, set};
use data_bridge_kv::{ErrorKind, Layout, Options, Store};
use kv_ship::Restore;
use std::fs;
use std::path::Path;

fn ship_some(site: &Site) -> Store {
    set(&Store::open(site.dir("a")).unwrap(), "old", "k", noise(2000, 0));
    let shipper = site.remote.ship(Options::new(), site.dir("a")).unwrap();
    for nth in 0..3 {
        set(shipper.store(), ["old", "new"][nth % 2], &nth.to_string(), noise(500, nth as u64));
        shipper.wait(LONG).unwrap();
    }
    shipper.close(LONG).unwrap();
    Store::open(site.dir("a")).unwrap()
}

#[test]
fn any_fault_in_any_object_is_named_by_verify_and_never_shortens_a_restore() {
    let (site, other) = (Site::new(), Site::new());
    let store = ship_some(&site);
    ship_some(&other);
    let objects = files(&site.dir("copy"));
    let newest = objects.iter().rfind(|path| path.to_string_lossy().contains("/log/"));
    let mut failures = 0;
    for path in &objects {
        let (whole, name) = (fs::read(path).unwrap(), path.strip_prefix(site.dir("copy")).unwrap());
        let flipped = |at: usize| {
            let mut bytes = whole.clone();
            bytes[at] ^= 4;
            Some(bytes)
        };
        let mut faults = vec![flipped(0), flipped(whole.len() / 2), flipped(whole.len() - 1)];
        faults.extend([0, whole.len() / 2, whole.len() - 1].map(|at| Some(whole[..at].to_vec())));
        // The loss of the newest object looks like lag.
        faults.extend((Some(path) != newest).then_some(None));
        let foreign = fs::read(other.dir("copy").join(name)).ok().filter(|bytes| *bytes != whole);
        faults.extend(foreign.map(Some));
        for fault in faults {
            fault.map_or_else(|| fs::remove_file(path), |bytes| fs::write(path, bytes)).unwrap();
            let damage = site.remote.verify().unwrap().damage.join("\n");
            assert!(
                damage.contains("follow") || damage.contains(name.to_str().unwrap()),
                "{damage}"
            );
            // A restore reads only what it needs.
            let restored = site.remote.restore(&Restore::new(), Options::new(), site.dir("b"));
            let opened = Options::new().create(false).open(site.dir("b"));
            if restored.is_ok() {
                assert!(all_contents(&opened.unwrap()) == all_contents(&store));
                fs::remove_dir_all(site.dir("b")).unwrap();
            } else {
                fails(restored, ErrorKind::Corrupt, "/copy/");
                opened.unwrap_err();
                failures += 1;
            }
        }
        fs::write(path, whole).unwrap();
    }
    assert!(failures > 6 * objects.len());
    assert_eq!(site.remote.verify().unwrap().objects, objects.len() as u64);
    site.remote.restore(&Restore::new(), Options::new(), site.dir("b")).unwrap();
    assert!(all_contents(&Store::open(site.dir("b")).unwrap()) == all_contents(&store));
}

#[test]
fn snapshots_without_any_pack_are_no_empty_copy() {
    let site = Site::new();
    ship_some(&site);
    fs::remove_dir_all(site.dir("copy/log")).unwrap();
    fails(site.remote.ship(Options::new(), site.dir("b")), ErrorKind::Corrupt, "log is missing");
    assert_eq!(site.remote.verify().unwrap().damage.len(), 1);
}

#[test]
fn a_writer_that_starts_ships_a_missing_snapshot_again() {
    let site = Site::new();
    let expected = all_contents(&ship_some(&site));
    fs::remove_dir_all(site.dir("copy/snapshots")).unwrap();
    site.remote.ship(Options::new(), site.dir("a")).unwrap().wait(LONG).unwrap();
    assert!(all_contents(&site.restored(&Restore::new(), Layout::SingleFile)) == expected);
}

#[test]
fn a_follower_whose_copy_has_gone_says_so() {
    let site = Site::new();
    ship_some(&site);
    let follower = site.remote.follow_in_memory(Options::new()).unwrap();
    fs::remove_dir_all(site.dir("copy")).unwrap();
    let stats = || follower.store().stats().unwrap().remote.unwrap();
    eventually(|| stats().failure.is_some_and(|why| why.contains("holds no store")));
}

#[test]
fn a_copy_of_the_first_format_restores_and_its_writer_ships_on() {
    let (site, expected) = (Site::new(), Store::in_memory().unwrap());
    copy_files(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"),
        site.root.path(),
    );
    let restored = || all_contents(&site.restored(&Restore::new(), Layout::SingleFile));
    assert_eq!(site.remote.verify().unwrap().damage, [""; 0]);
    (0..FIXTURE_STEPS).for_each(|nth| fixture_step(&expected, nth));
    assert!(restored() == all_contents(&expected));
    site.remote.ship(Options::new(), site.dir("store")).unwrap().close(LONG).unwrap();
    fixture_step(&expected, FIXTURE_STEPS);
    assert!(restored() == all_contents(&expected));
}

#[test]
fn a_damaged_link_keeps_its_store_shut_until_a_repair_removes_it_and_says_so() {
    let site = Site::new();
    let expected = all_contents(&ship_some(&site));
    fs::write(site.dir("a/REMOTE"), noise(80, 0)).unwrap();
    fails(Store::open(site.dir("a")), ErrorKind::Corrupt, "REMOTE");
    let report = Store::repair(site.dir("a")).unwrap();
    assert!(report.lost.iter().any(|loss| loss.reason.contains("object storage")), "{report:?}");
    let store = Store::open(site.dir("a")).unwrap();
    assert!(all_contents(&store) == expected && store.stats().unwrap().remote.is_none());
}
