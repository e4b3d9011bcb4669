//! What shipping costs, and what retention keeps. The test makes each pass itself, and counts.

use crate::objects::{Fate, Line, Server};
use crate::support::{LAYOUTS, all_contents, fails, get, noise, set};
use data_bridge_kv::internal::{with_clock, with_fs};
use data_bridge_kv::{Durability, ErrorKind, Options, Store};
use kv_ship::Restore;
use kv_ship::internal::{Settings, Simulated, Writer};
use kv_wal::sim::SimDisk;
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

struct Bench {
    server: Arc<Mutex<Server>>,
    is_down: Arc<AtomicBool>,
    clock_s: Arc<AtomicU64>,
    copy: Simulated,
}

impl Bench {
    fn new() -> Bench {
        let (server, is_down) = (Arc::<Mutex<Server>>::default(), Arc::<AtomicBool>::default());
        let down = is_down.clone();
        let fate = Arc::new(move || if down.load(SeqCst) { Fate::Lost } else { Fate::Served });
        let objects = Arc::new(Line { server: server.clone(), fate });
        let copy = Simulated { objects, settings: Settings::new("sim://copy".into()) };
        Bench { server, is_down, clock_s: Arc::new(AtomicU64::new(1_000_000)), copy }
    }

    fn options(&self, disk: &SimDisk) -> Options {
        let clock_s = self.clock_s.clone();
        let options = Options::new().durability(Durability::Buffered).memory_budget(16 << 20);
        let options = with_clock(options, move || Duration::from_secs(clock_s.load(SeqCst)));
        with_fs(options, Arc::new(disk.clone()))
    }

    fn ship(&self) -> (Writer, Store) {
        let writer = self.copy.ship(self.options(&SimDisk::new(0)), Path::new("/a")).unwrap();
        let store = writer.replica.store.clone();
        (writer, store)
    }

    /// One interval, with all the jobs that follow from it.
    fn second(&self, writer: &mut Writer) {
        self.clock_s.fetch_add(1, SeqCst);
        while writer.has_work() {
            writer.pass().unwrap();
            while let Some(job) = writer.next_job() {
                writer.finish_job(job.run());
            }
        }
        assert!(writer.trouble().is_none());
    }

    fn restored(&self, what: &Restore) -> Store {
        let options = self.options(&SimDisk::new(0));
        self.copy.restore(what, options.clone(), Path::new("/b")).unwrap();
        options.open("/b").unwrap()
    }

    fn stored_bytes(&self, folder: &str) -> usize {
        let objects = &self.server.lock().objects;
        objects.iter().filter(|(name, _)| name.starts_with(folder)).map(|it| it.1.len()).sum()
    }

    fn requests(&self) -> u64 {
        self.server.lock().requests()
    }
}

#[test]
fn many_busy_tenants_take_one_request_and_one_of_them_is_restored_from_little_else() {
    let bench = Bench::new();
    let (mut writer, store) = bench.ship();
    let before = bench.requests();
    for round in 0..20 {
        (0..400).for_each(|nth| {
            set(&store, &format!("t{nth}"), &format!("k{round}"), noise(1000, nth))
        });
        bench.second(&mut writer);
    }
    (0..100).for_each(|_| bench.second(&mut writer));
    assert!(writer.next_job().is_none());
    assert_eq!(bench.requests() - before, 20);

    let one = bench.restored(&Restore::new().tenant("t77"));
    assert!(all_contents(&one)["t77"] == all_contents(&store)["t77"]);
    let read_bytes = bench.server.lock().read_bytes as usize;
    assert!(read_bytes < bench.stored_bytes("log") / 25, "{read_bytes}");
    let before = bench.requests();
    assert!(all_contents(&bench.restored(&Restore::new())) == all_contents(&store));
    assert!(bench.requests() - before < 400);
}

#[test]
fn changes_are_compressed_and_a_commit_may_be_larger_than_a_pack() {
    let bench = Bench::new();
    let (mut writer, store) = bench.ship();
    let rows = (0..20_000).map(|nth| (format!("key {nth}"), format!("{nth:0200}")));
    store.tenant("acme").unwrap().family("f").unwrap().set_many(rows).unwrap();
    bench.second(&mut writer);
    assert!(bench.stored_bytes("log") < 20_000 * 200 / 4);
    set(&store, "acme", "large", noise(5 << 20, 0));
    bench.second(&mut writer);
    assert!(all_contents(&bench.restored(&Restore::new())) == all_contents(&store));
}

#[test]
fn a_tenant_gets_a_snapshot_when_its_changes_outgrow_the_last_and_a_quiet_one_gets_none() {
    let bench = Bench::new();
    let (mut writer, store) = bench.ship();
    set(&store, "quiet", "k", noise(1 << 20, 0));
    let mut sizes = Vec::new();
    for nth in 0..250 {
        set(&store, "busy", "k", noise(10_000, nth));
        bench.second(&mut writer);
        sizes.push(bench.stored_bytes("snapshots"));
    }
    sizes.dedup();
    let grown = Vec::from_iter(sizes.windows(2).map(|pair| (pair[1] - pair[0]) / 10_000));
    assert_eq!(grown, [104, 1, 1, 1, 1]);
    bench.restored(&Restore::new().tenant("busy"));
    assert!(bench.server.lock().read_bytes < 1_000_000);
}

#[test]
fn a_long_outage_takes_bounded_disk_and_ends_with_snapshots_of_the_busy_tenants() {
    for layout in LAYOUTS {
        let (mut bench, disk) = (Bench::new(), SimDisk::new(0));
        bench.copy.settings.backlog_bytes = 2 << 20;
        let options = bench.options(&disk).layout(layout).memory_budget(4 << 20);
        let mut writer = bench.copy.ship(options, Path::new("/a")).unwrap();
        let store = writer.replica.store.clone();
        set(&store, "quiet", "k", noise(200_000, 0));
        bench.second(&mut writer);
        bench.is_down.store(true, SeqCst);
        let mut used_bytes = Vec::new();
        for round in 0..3 {
            for nth in 0..400 {
                set(&store, "busy", &(nth % 4).to_string(), noise(20_000, round * 1000 + nth));
            }
            writer.pass().unwrap_err();
            store.compact().unwrap();
            used_bytes.push(disk.used_bytes());
        }
        assert!(used_bytes[2] < used_bytes[0] + (3 << 20), "{used_bytes:?}");
        bench.is_down.store(false, SeqCst);
        bench.second(&mut writer);
        assert!(writer.behind().is_empty());
        assert!((80_000..200_000).contains(&bench.stored_bytes("snapshots")));
        assert!(all_contents(&bench.restored(&Restore::new())) == all_contents(&store));
    }
}

#[test]
fn retention_bounds_the_copy_keeps_each_moment_within_it_and_never_frees_a_fence() {
    let mut bench = Bench::new();
    (bench.copy.settings.retention, bench.copy.settings.takes_over) =
        (Duration::from_secs(80), true);
    let (mut stalled, old) = bench.ship();
    set(&old, "dormant", "k", "kept");
    set(&old, "dropped", "k", noise(300_000, 0));
    bench.second(&mut stalled);
    let (mut writer, store) = bench.ship();
    for nth in 0..600 {
        set(&store, "busy", "k", bench.clock_s.load(SeqCst).to_string());
        bench.second(&mut writer);
        if nth == 70 {
            store.drop_tenant("dropped").unwrap();
        }
        if nth > 80 && nth % 37 == 0 {
            let then_s = bench.clock_s.load(SeqCst) - 80;
            let then = SystemTime::UNIX_EPOCH + Duration::from_secs(then_s);
            let restored = bench.restored(&Restore::new().at(then));
            assert_eq!(get(&restored, "busy", "k").unwrap(), then_s.to_string());
            assert_eq!(get(&restored, "dormant", "k").unwrap(), "kept");
            assert_eq!(bench.copy.verify().unwrap().damage, [""; 0]);
        }
    }
    assert!(bench.server.lock().objects.len() < 270 && bench.stored_bytes("") < 150_000);
    set(&old, "dormant", "k", "stale");
    fails(stalled.pass(), ErrorKind::ReadOnly, "fenced");
}

#[test]
fn a_server_without_conditional_writes_is_refused_before_anything_is_shipped() {
    let (bench, disk) = (Bench::new(), SimDisk::new(0));
    bench.server.lock().ignores_conditions = true;
    let started = bench.copy.ship(bench.options(&disk), Path::new("/a"));
    fails(started, ErrorKind::InvalidInput, "no conditional writes");
    assert_eq!((bench.stored_bytes("log"), disk.files().len()), (0, 0));
}

#[test]
fn a_drop_while_nothing_shipped_is_not_dated_back_and_a_crash_does_not_ship_a_load_again() {
    for layout in LAYOUTS {
        let (bench, disk, mut dump) = (Bench::new(), SimDisk::new(0), Vec::new());
        let ship =
            |disk| bench.copy.ship(bench.options(disk).layout(layout), Path::new("/a")).unwrap();
        let mut writer = ship(&disk);
        let store = writer.replica.store.clone();
        set(&store, "acme", "k", noise(50_000, 0));
        bench.second(&mut writer);
        store.tenant("acme").unwrap().dump(&mut dump).unwrap();
        store.load("loaded", &dump[..]).unwrap();
        bench.second(&mut writer);
        let (then_s, shipped_bytes) =
            (bench.clock_s.fetch_add(100, SeqCst) + 50, bench.stored_bytes("log"));
        store.drop_tenant("acme").unwrap();
        bench.second(&mut ship(&disk.after_kill()));
        assert!(bench.stored_bytes("log") < shipped_bytes + 2000);
        let then = Restore::new().at(SystemTime::UNIX_EPOCH + Duration::from_secs(then_s));
        assert_eq!(bench.restored(&then).tenants().unwrap(), ["acme", "loaded"]);
        assert_eq!(bench.restored(&Restore::new()).tenants().unwrap(), ["loaded"]);
    }
}

#[test]
fn a_store_with_no_retention_still_comes_to_rest_and_notices_that_its_copy_is_gone() {
    let mut bench = Bench::new();
    bench.copy.settings.retention = Duration::ZERO;
    let (mut writer, store) = bench.ship();
    for nth in 0..100 {
        set(&store, "acme", "k", nth.to_string());
        bench.second(&mut writer);
    }
    assert_eq!(get(&bench.restored(&Restore::new()), "acme", "k").unwrap(), "99");
    assert!(bench.server.lock().objects.len() < 70);
    bench.server.lock().objects.clear();
    set(&store, "acme", "k", "lost");
    fails(writer.pass(), ErrorKind::Corrupt, "seems to have been deleted");
}

pub const FIXTURE_STEPS: u64 = 14;

/// The writes that the fixture holds.
pub fn fixture_step(store: &Store, nth: u64) {
    set(store, "busy", &format!("k{nth}"), format!("value {nth}"));
    let (busy, mut dump) = (store.tenant("busy").unwrap(), Vec::new());
    match nth {
        1 => set(store, "dropped", "k", "v"),
        2 => busy.dump(&mut dump).and_then(|()| store.load("loaded", &dump[..])).map(drop).unwrap(),
        4 => busy.family("f").unwrap().delete_range("k1".."k3").unwrap(),
        5 => busy.family("emptied").unwrap().clear().unwrap(),
        6 => busy.family("f").unwrap().delete("k0").unwrap(),
        13 => assert!(store.drop_tenant("dropped").unwrap()),
        _ => {}
    }
}

#[test]
#[ignore = "writes the fixture of a format that has not been released"]
fn write_the_fixture() {
    let mut bench = Bench::new();
    bench.copy.settings.directory_packs = 6;
    let disk = SimDisk::new(0);
    let mut writer = bench.copy.ship(bench.options(&disk), Path::new("/store")).unwrap();
    let store = writer.replica.store.clone();
    for nth in 0..FIXTURE_STEPS {
        fixture_step(&store, nth);
        bench.second(&mut writer);
    }
    // The store keeps this one in its outbox.
    fixture_step(&store, FIXTURE_STEPS);
    store.close().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    assert!(!fixture.exists(), "a fixture is never written again");
    let write = |name: &Path, bytes: &[u8]| {
        std::fs::create_dir_all(fixture.join(name).parent().unwrap()).unwrap();
        std::fs::write(fixture.join(name), bytes).unwrap();
    };
    for (path, _) in disk.files().into_iter().filter(|(path, _)| !path.ends_with("LOCK")) {
        write(path.strip_prefix("/").unwrap(), &disk.read(&path).unwrap());
    }
    for (name, bytes) in &bench.server.lock().objects {
        write(&Path::new("copy").join(name), bytes);
    }
}
