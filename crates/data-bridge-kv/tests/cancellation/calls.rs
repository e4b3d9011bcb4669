//! One call of each public future that an open store has. Each gives its answer as text.

use crate::world::{HOUR, World};
use data_bridge_kv::{AsyncFamily, Layout, Patch, Query, RecordOptions, Result, Transaction};
use serde_json::{Value as Json, json};
use std::pin::Pin;
use std::time::Duration;

pub type Run = for<'a> fn(&'a mut World) -> Pin<Box<dyn Future<Output = String> + 'a>>;

pub struct Call {
    pub name: &'static str,
    pub run: Run,
}

macro_rules! calls {
    ($world:ident; $($name:literal => $answer:expr,)*) => {
        &[$(Call { name: $name, run: |$world| Box::pin(async { format!("{:?}", $answer) }) },)*]
    };
}

fn add_one(family: &AsyncFamily) -> impl FnMut(&mut Transaction) -> Result<i64> + use<> {
    let family = family.blocking().clone();
    move |txn| txn.incr(&family, "a", 1)
}

pub const CALLS: &[Call] = calls! { w;
    "AsyncStore::tenant" => w.store.tenant("new").await.map(drop),
    "AsyncStore::existing_tenant" =>
        w.store.existing_tenant("t").await.map(|found| found.is_some()),
    "AsyncStore::family" => w.store.family("new").await.map(drop),
    "AsyncStore::collection" => w.store.collection("new").await.map(drop),
    "AsyncStore::tenants" => w.store.tenants().await,
    "AsyncStore::drop_tenant" => w.store.drop_tenant("spare").await,
    "AsyncStore::sync" => w.store.sync().await,
    "AsyncStore::checkpoint" => w.store.checkpoint().await,
    "AsyncStore::stats" => w.store.stats().await.map(drop),
    "AsyncStore::metrics" => w.store.metrics().await.map(drop),
    "AsyncStore::diagnose" => w.store.diagnose(Duration::from_millis(1)).await.map(drop),
    // The simulated disk has no place for a socket.
    "AsyncStore::listen" => w.store.listen().await.is_ok(),
    "AsyncStore::backup" => w.store.backup("/backup").await,
    "AsyncStore::backup_as" => w.store.backup_as("/backup", Layout::SingleFile).await,
    "AsyncStore::load" => w.store.load("loaded", std::io::Cursor::new(w.dump.clone())).await.map(drop),
    "AsyncStore::compact" => w.store.compact().await,
    "AsyncStore::verify" => w.store.verify().await.map(|report| report.damage),
    "AsyncStore::start_recording" =>
        w.store.start_recording(w.scratch.path().join("trace"), RecordOptions::new()).await.is_ok(),
    "AsyncStore::stop_recording" => w.store.stop_recording().await.map(drop),
    "AsyncTenant::family" => w.tenant.family("new").await.map(drop),
    "AsyncTenant::existing_family" => w.tenant.existing_family("f").await,
    "AsyncTenant::families" => w.tenant.families().await,
    "AsyncTenant::drop_family" => w.tenant.drop_family("spare").await,
    "AsyncTenant::collection" => w.tenant.collection("new").await.map(drop),
    "AsyncTenant::existing_collection" => w.tenant.existing_collection("c").await,
    "AsyncTenant::collections" => w.tenant.collections().await,
    "AsyncTenant::drop_collection" => w.tenant.drop_collection("unused").await,
    "AsyncTenant::snapshot" => w.tenant.snapshot().await,
    "AsyncTenant::transaction" => w.tenant.transaction(add_one(&w.family)).await,
    "AsyncTenant::try_transaction" => w.tenant.try_transaction(add_one(&w.family)).await,
    "AsyncTenant::acquire_lease" =>
        w.tenant.acquire_lease("free", "me", HOUR).await.map(|lease| lease.is_some()),
    "AsyncTenant::renew_lease" => w.tenant.renew_lease("held", 1, HOUR).await,
    "AsyncTenant::release_lease" => w.tenant.release_lease("held", 1).await,
    "AsyncTenant::lease" => w.tenant.lease("held").await,
    "AsyncTenant::stats" => w.tenant.stats().await.map(drop),
    "AsyncTenant::usage" => w.tenant.usage().await,
    "AsyncTenant::quota" => w.tenant.quota().await,
    "AsyncTenant::set_quota" => w.tenant.set_quota(Some(1 << 20)).await,
    "AsyncTenant::dump" => w.tenant.dump(Vec::new()).await.map(|dump| dump.len()),
    "AsyncTenant::watch" => w.tenant.watch(None).await.map(drop),
    "AsyncTenant::snapshot_with_position" => w.tenant.snapshot_with_position().await.map(drop),
    "AsyncFamily::watch" => w.family.watch("a", None).await.map(drop),
    "AsyncCollection::watch" => w.documents.watch(None).await.map(drop),
    "AsyncWatch::next" => w.watch.as_mut().unwrap().next().await.map(|commit| commit.unwrap().changes),
    "AsyncFamily::incr_with_ttl" => w.family.incr_with_ttl("new", 1, HOUR).await,
    "AsyncFamily::set_if_absent_with_ttl" => w.family.set_if_absent_with_ttl("new", "v", HOUR).await,
    "Batch::commit_async" => w.batch.commit_async().await,
    "AsyncFamily::get" => w.family.get("a").await,
    "AsyncFamily::contains" => w.family.contains("a").await,
    "AsyncFamily::value_len" => w.family.value_len("a").await,
    "AsyncFamily::prefix_keys" => w.family.prefix_keys("a").await,
    "AsyncFamily::range_keys" => w.family.range_keys("b"..).await,
    "AsyncFamily::ttl" => w.family.ttl("b").await,
    "AsyncFamily::set" => w.family.set("new", "v").await,
    "AsyncFamily::set_with_ttl" => w.family.set_with_ttl("new", "v", HOUR).await,
    "AsyncFamily::delete" => w.family.delete("a").await,
    "AsyncFamily::compare_and_swap" => w.family.compare_and_swap("a", Some(b"1"), Some(b"5")).await,
    "AsyncFamily::update" => w.family.update("a", |now| now.map(|now| now.repeat(2))).await,
    "AsyncFamily::incr" => w.family.incr("a", 1).await,
    "AsyncFamily::expire" => w.family.expire("a", HOUR).await,
    "AsyncFamily::persist" => w.family.persist("b").await,
    "AsyncFamily::get_many" => w.family.get_many(["a", "new"]).await,
    "AsyncFamily::set_many" =>
        w.family.set_many((0..300_u16).map(|n| (n.to_be_bytes(), "v"))).await,
    "AsyncFamily::delete_many" => w.family.delete_many(["a", "b"]).await,
    "AsyncFamily::pop_first" => w.family.pop_first().await,
    "AsyncFamily::pop_last" => w.family.pop_last().await,
    "AsyncFamily::clear" => w.family.clear().await,
    "AsyncFamily::delete_range" => w.family.delete_range("b"..).await,
    "AsyncFamily::iter" => w.family.iter().await,
    "AsyncFamily::prefix" => w.family.prefix("a").await,
    "AsyncFamily::range" => w.family.range("b"..).await,
    "AsyncTypedFamily::get" => w.typed.get(&1).await,
    "AsyncTypedFamily::contains" => w.typed.contains(&1).await,
    "AsyncTypedFamily::ttl" => w.typed.ttl(&1).await,
    "AsyncTypedFamily::set" => w.typed.set(&4, &"v".to_owned()).await,
    "AsyncTypedFamily::set_with_ttl" => w.typed.set_with_ttl(&4, &"v".to_owned(), HOUR).await,
    "AsyncTypedFamily::delete" => w.typed.delete(&1).await,
    "AsyncTypedFamily::update" => w.typed.update(&1, |now| now.map(|now| now.repeat(2))).await,
    "AsyncTypedFamily::pop_first" => w.typed.pop_first().await,
    "AsyncTypedFamily::pop_last" => w.typed.pop_last().await,
    "AsyncTypedFamily::iter" => w.typed.iter().await,
    "AsyncTypedFamily::range" => w.typed.range(2..).await,
    "AsyncTypedFamily::prefix" => w.typed.prefix(&2_u8).await,
    "AsyncSnapshot::get" => w.snapshot.get(&w.family, "a").await,
    "AsyncSnapshot::get_many" => w.snapshot.get_many(&w.family, ["a", "b"]).await,
    "AsyncSnapshot::ttl" => w.snapshot.ttl(&w.family, "b").await,
    "AsyncScan::next" => w.scan.next().await,
    "AsyncScan::next_back" => w.scan.next_back().await,
    "AsyncCollection::get" => w.documents.get::<Json>("a").await,
    "AsyncCollection::document" =>
        w.documents.document("a").await.map(|found| found.map(|found| found.json().to_owned())),
    "AsyncCollection::insert" => w.documents.insert("new", &json!({"n": 9})).await.map(drop),
    "AsyncCollection::insert_with_ttl" =>
        w.documents.insert_with_ttl("new", &json!({"n": 9}), HOUR).await.map(drop),
    "AsyncCollection::add" => w.documents.add(&json!({"n": 9})).await.map(drop),
    "AsyncCollection::add_with_ttl" =>
        w.documents.add_with_ttl(&json!({"n": 9}), HOUR).await.map(drop),
    "AsyncCollection::put" => w.documents.put("a", &json!({"n": 9})).await.map(drop),
    "AsyncCollection::put_with_ttl" =>
        w.documents.put_with_ttl("a", &json!({"n": 9}), HOUR).await.map(drop),
    "AsyncCollection::replace" =>
        w.documents.replace("a", w.version, &json!({"n": 9})).await.map(|new| new.is_some()),
    "AsyncCollection::patch" =>
        w.documents.patch("a", &Patch::merge(&json!({"n": 9})).unwrap()).await.map(drop),
    "AsyncCollection::delete" => w.documents.delete("a").await,
    "AsyncCollection::expire" => w.documents.expire("a", HOUR).await,
    "AsyncCollection::persist" => w.documents.persist("b").await,
    "AsyncCollection::ttl" => w.documents.ttl("b").await,
    "AsyncCollection::find" => w.documents.find(&Query::all()).await.map(drop),
    "AsyncCollection::prefix" => w.documents.prefix("a").await.map(drop),
    "AsyncCollection::count" => w.documents.count(&Query::all()).await,
    "AsyncCollection::explain" => w.documents.explain(&Query::all()).await,
    "AsyncCollection::create_index" => w.documents.create_index("m").await,
    "AsyncCollection::create_unique_index" => w.documents.create_unique_index("n").await,
    "AsyncCollection::drop_index" => w.documents.drop_index("n").await,
    "AsyncCollection::create_compound_index" => w.documents.create_compound_index(&["m", "n"]).await,
    "AsyncCollection::create_unique_compound_index" =>
        w.documents.create_unique_compound_index(&["m", "n"]).await,
    "AsyncCollection::drop_compound_index" => w.documents.drop_compound_index(&["n"]).await,
    "AsyncCollection::page" => w.documents.page(&Query::all().limit(1)).await.map(|page| page.next),
    "AsyncCollection::count_by" => w.documents.count_by("n", &Query::all()).await,
    "AsyncCollectionSnapshot::page" =>
        w.snapshot.collection(&w.documents).page(&Query::all().limit(1)).await.map(|page| page.next),
    "AsyncCollectionSnapshot::count_by" =>
        w.snapshot.collection(&w.documents).count_by("n", &Query::all()).await,
    "AsyncCollection::indexes" => w.documents.indexes().await,
    "AsyncCollectionSnapshot::get" => w.snapshot.collection(&w.documents).get::<Json>("a").await,
    "AsyncCollectionSnapshot::document" =>
        w.snapshot.collection(&w.documents).document("a")
            .await.map(|found| found.map(|found| found.json().to_owned())),
    "AsyncCollectionSnapshot::find" =>
        w.snapshot.collection(&w.documents).find(&Query::all()).await.map(drop),
    "AsyncCollectionSnapshot::count" =>
        w.snapshot.collection(&w.documents).count(&Query::all()).await,
    "AsyncCollectionSnapshot::explain" =>
        w.snapshot.collection(&w.documents).explain(&Query::all()).await,
    "AsyncDocuments::next" =>
        w.stream.as_mut().unwrap().next().await.map(|found| found.unwrap().id().to_owned()),
};
