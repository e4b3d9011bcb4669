use crate::support::*;
use data_bridge_kv::{ErrorKind, Query, Store, Ttl, internal};
use serde_json::json;
use tempfile::tempdir;

fn dump_of(store: &Store, tenant: &str) -> Outcome<Vec<u8>> {
    let mut dump = Vec::new();
    store.tenant(tenant)?.dump(&mut dump)?;
    Ok(dump)
}

#[test]
fn a_dump_carries_all_of_a_tenant_into_either_layout_under_any_name() -> Outcome {
    for (from, to) in LAYOUTS.into_iter().flat_map(|from| LAYOUTS.map(|to| (from, to))) {
        let (here, there) = (tempdir()?, tempdir()?);
        let store = options().layout(from).open(&here)?;
        populate(&store, 5000)?;
        let tenant = store.tenant("acme")?;
        let tickets = tenant.collection("tickets")?;
        tickets.create_unique_compound_index(&["a", "b"])?;
        let version = tickets.put_with_ttl("t", &json!({"a": 1, "b": 2}), 2 * HOUR)?;
        let generated = tickets.add(&json!({}))?;
        // It is over its quota, and must move all the same.
        tenant.set_quota(Some(1000))?;
        let dump = dump_of(&store, "acme")?;
        options().layout(to).open(&there)?.load("moved", &dump[..])?;

        let target = options().open(&there)?;
        assert_eq!(dump_of(&target, "moved")?, dump);
        let moved = target.tenant("moved")?;
        assert_eq!((moved.usage()?, moved.quota()?), (tenant.usage()?, Some(1000)));
        assert_eq!(moved.family("users")?.get(key(1))?.unwrap(), value(1, "new"));
        assert_eq!(
            moved.family("users")?.set("new", "").unwrap_err().kind(),
            ErrorKind::QuotaExceeded
        );
        moved.set_quota(None)?;
        assert_eq!(moved.lease("billing")?, tenant.lease("billing")?);
        assert_eq!(moved.acquire_lease("other", "me", HOUR)?.map(|lease| lease.token), Some(2));
        let tickets = moved.collection("tickets")?;
        assert_eq!(tickets.document("t")?.unwrap().version(), version);
        assert_eq!(tickets.explain(&Query::parse(r#"{"a":1}"#)?)?.indexes, ["a, b"]);
        let twin = tickets.add(&json!({"a": 1, "b": 2}));
        assert_eq!(twin.unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert!(tickets.add(&json!({}))? > generated);
        assert_eq!(target.verify()?.damage, []);

        let later = internal::in_memory(internal::with_clock(options(), || NOW + HOUR))?;
        let tickets = later.load("later", &dump[..])?.collection("tickets")?;
        assert_eq!(tickets.ttl("t")?, Some(Ttl::In(HOUR)));
    }
    Ok(())
}

#[test]
fn a_dump_that_is_cut_changed_or_lengthened_is_refused_and_leaves_nothing() -> Outcome {
    let source = internal::in_memory(options())?;
    populate(&source, 3)?;
    let dump = dump_of(&source, "acme")?;
    let cut = (0..dump.len()).map(|end| dump[..end].to_vec());
    let changed =
        (0..dump.len()).map(|at| [&dump[..at], &[dump[at] ^ 1], &dump[at + 1..]].concat());
    let bad = Vec::from_iter(cut.chain(changed).chain([[&dump[..], b"\n"].concat()]));
    for layout in LAYOUTS {
        let dir = tempdir()?;
        let store = options().layout(layout).open(&dir)?;
        let before = files(dir.path())?.len();
        let step = if layout == LAYOUTS[0] { 1 } else { 23 };
        for bad in bad.iter().rev().step_by(step) {
            use ErrorKind::{Corrupt, InvalidInput, UnsupportedFormat};
            let kind = store.load("t", &bad[..]).unwrap_err().kind();
            assert!([Corrupt, InvalidInput, UnsupportedFormat].contains(&kind), "{kind:?}");
        }
        assert_eq!(store.tenants()?, [""; 0]);
        assert!(files(dir.path())?.len() <= before + 3);
        store.load("t", &dump[..])?;
        assert_eq!(store.load("t", &dump[..]).unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert_eq!(store.verify()?.damage, []);
    }
    Ok(())
}

#[test]
fn a_tenant_streams_as_of_one_moment_and_is_not_found_until_it_is_whole() -> Outcome {
    let (here, there) = (tempdir()?, tempdir()?);
    let small = || data_bridge_kv::Options::new().memory_budget(1 << 20);
    let (source, target) = (small().open(&here)?, small().open(&there)?);
    let (family, mut random) = (source.family("f")?, fastrand::Rng::with_seed(1));
    let noise = Vec::from_iter((0..1 << 20).map(|_| random.u8(..)));
    family.set_many((0..4000).map(|n| (key(n), &noise[n % 1000 * 1000..][..1000])))?;
    let (from_source, to_test) = std::io::pipe()?;
    let (from_test, mut to_target) = std::io::pipe()?;
    std::thread::scope(|scope| -> Outcome {
        let dumping = scope.spawn(|| family.tenant().dump(to_test));
        let loading = scope.spawn(|| target.load("t", from_test));
        std::io::copy(&mut std::io::Read::take(&from_source, 2 << 20), &mut to_target)?;
        family.delete(key(3999))?;
        assert!(target.existing_tenant("t")?.is_none());
        std::io::copy(&mut &from_source, &mut to_target)?;
        drop(to_target);
        dumping.join().unwrap()?;
        assert_eq!(loading.join().unwrap()?.family("f")?.iter().count(), 4000);
        Ok(())
    })
}
