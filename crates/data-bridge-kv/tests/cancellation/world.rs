//! A store with one of every async handle, and all that it holds as text.

use crate::calls::Run;
use crate::driver::Driver;
use data_bridge_kv::{
    AsyncCollection, AsyncDocuments, AsyncFamily, AsyncScan, AsyncSnapshot, AsyncStore,
    AsyncTenant, AsyncTypedFamily, AsyncWatch, Batch, Layout, Options, Query, RecordOptions, Ttl,
    Version, internal,
};
use kv_wal::sim::SimDisk;
use serde_json::json;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

pub const DIR: &str = "/store";
pub const HOUR: Duration = Duration::from_secs(3600);
/// How many documents a stream reads at once.
const CHUNK: usize = 256;

pub fn options(disk: &SimDisk) -> Options {
    let options = internal::with_fs(Options::new().memory_budget(8 << 20), Arc::new(disk.clone()));
    internal::simulated(internal::with_clock(options, || HOUR), 0)
}

pub struct World {
    pub store: AsyncStore,
    pub tenant: AsyncTenant,
    pub family: AsyncFamily,
    pub typed: AsyncTypedFamily<u8, String>,
    pub documents: AsyncCollection,
    pub snapshot: AsyncSnapshot,
    pub scan: AsyncScan,
    /// At the end of its first chunk.
    pub stream: Option<AsyncDocuments>,
    /// With two commits to give.
    pub watch: Option<AsyncWatch>,
    pub dump: Vec<u8>,
    pub batch: Batch,
    pub version: Version,
    pub scratch: tempfile::TempDir,
    disk: SimDisk,
}

impl World {
    /// The disk of a closed store.
    pub fn prepare(layout: Layout) -> SimDisk {
        let disk = SimDisk::new(0);
        let store = options(&disk).layout(layout).open(DIR).unwrap();
        let (tenant, family) = (store.tenant("t").unwrap(), store.family("spare").unwrap());
        let many = family.tenant().collection("many").unwrap();
        (0..=CHUNK).for_each(|n| _ = many.put(&format!("{n:03}"), &json!({})).unwrap());
        store.tenant("spare").unwrap();
        tenant.family("spare").unwrap();
        tenant.collection("unused").unwrap();
        let family = tenant.family("f").unwrap();
        family.set_many([("a", "1"), ("b", "2"), ("c", "3")]).unwrap();
        family.expire("b", HOUR).unwrap();
        let typed = tenant.family("typed").unwrap().typed::<u8, String>();
        (1..=3).for_each(|n| typed.set(&n, &n.to_string()).unwrap());
        let documents = tenant.collection("c").unwrap();
        documents.create_index("n").unwrap();
        documents.put("a", &json!({"n": 1})).unwrap();
        documents.put_with_ttl("b", &json!({"n": 2}), HOUR).unwrap();
        assert_eq!(tenant.acquire_lease("held", "me", HOUR).unwrap().unwrap().token, 1);
        store.close().unwrap();
        disk
    }

    pub fn open(driver: &Driver, closed: &SimDisk, warm: bool, call: &str) -> World {
        let disk = closed.after_kill();
        let store = options(&disk).open(DIR).unwrap();
        let tenant = store.tenant("t").unwrap();
        let (family, documents) = (tenant.family("f").unwrap(), tenant.collection("c").unwrap());
        let typed = tenant.family("typed").unwrap().typed();
        if warm {
            family.set("a", "1").unwrap();
            family.get_many(["b", "c", "new"]).unwrap();
            (0..5).for_each(|n| _ = typed.get(&n).unwrap());
            documents.patch("a", &data_bridge_kv::Patch::merge(&json!({})).unwrap()).unwrap();
        }
        let scratch = tempfile::tempdir().unwrap();
        if call.ends_with("stop_recording") {
            store.start_recording(scratch.path().join("earlier"), RecordOptions::new()).unwrap();
        }
        let stream = (call == "AsyncDocuments::next").then(|| {
            let many = store.collection("many").unwrap().to_async();
            driver.complete(Some(&store), async {
                let mut stream = many.find(&Query::all()).await.unwrap();
                for _ in 0..CHUNK {
                    stream.next().await.unwrap().unwrap();
                }
                stream
            })
        });
        let watch = (call == "AsyncWatch::next").then(|| {
            let watch = driver.complete(Some(&store), tenant.to_async().watch(None)).unwrap();
            ["first", "second"].iter().for_each(|key| family.set(key, "v").unwrap());
            watch
        });
        let mut dump = Vec::new();
        if call == "AsyncStore::load" {
            tenant.dump(&mut dump).unwrap();
        }
        let mut batch = tenant.batch();
        batch.set(&family, "x", "7").set(&family, "y", "8");
        let version = match call.ends_with("replace") {
            true => documents.document("a").unwrap().unwrap().version(),
            false => Version::from(0),
        };
        let (tenant, family) = (tenant.to_async(), family.to_async());
        let snapshot = driver.complete(Some(&store), tenant.snapshot()).unwrap();
        World {
            scan: snapshot.iter(&family),
            store: store.to_async(),
            typed: typed.to_async(),
            documents: documents.to_async(),
            tenant,
            family,
            snapshot,
            stream,
            watch,
            dump,
            batch,
            version,
            scratch,
            disk,
        }
    }

    pub fn complete(&mut self, driver: &Driver, run: Run) -> String {
        let store = self.store.blocking().clone();
        driver.complete(Some(&store), run(self))
    }

    /// Without the ids of documents, which may be generated.
    pub fn state(&self) -> String {
        let (store, tenant) = (self.store.blocking(), self.tenant.blocking());
        let default = store.tenant("default").unwrap();
        let mut text = format!(
            "{:?} {:?} {:?} {:?} backed up {} recording {} quota {:?}",
            store.tenants().unwrap(),
            default.families().unwrap(),
            default.collections().unwrap(),
            ["held", "free"].map(|name| tenant.lease(name).unwrap().is_some()),
            self.disk.read("/backup/STORE").is_ok(),
            self.scratch.path().join("trace").exists(),
            tenant.quota().unwrap(),
        );
        for name in tenant.families().unwrap() {
            let family = tenant.family(&name).unwrap();
            let rows = family.iter().map(Result::unwrap).map(|row| (family.ttl(&row.0), row));
            write!(text, " {name}: {:?}", Vec::from_iter(rows)).unwrap();
        }
        for name in tenant.collections().unwrap() {
            let collection = tenant.collection(&name).unwrap();
            let body = |found: data_bridge_kv::Document| {
                let ttl: Option<Ttl> = collection.ttl(found.id()).unwrap();
                format!("{} {ttl:?}", found.json())
            };
            let mut bodies =
                Vec::from_iter(collection.prefix("").map(|found| body(found.unwrap())));
            bodies.sort();
            let ready = collection.indexes().unwrap().into_iter().filter(|index| index.ready);
            write!(text, " {name}: {bodies:?} {:?}", Vec::from_iter(ready)).unwrap();
        }
        text
    }
}
