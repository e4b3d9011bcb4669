//! A real process runs out of descriptors, with its real background threads.

use crate::child::{self, run_and_kill};
use crate::support::*;
use rustix::process::{Resource, Rlimit, setrlimit};
use std::time::Duration;

#[test]
#[ignore = "a child process"]
fn runs_out_of_descriptors() {
    setrlimit(Resource::Nofile, Rlimit { current: Some(64), maximum: Some(64) }).unwrap();
    let store = child::open(|options| options.memory_budget(MIB));
    let family = store.family("f").unwrap();
    let set = |n: u32| family.set(n.to_be_bytes(), [7; 1000]);
    (0..100).for_each(|n| set(n).unwrap());
    store.sync().unwrap();
    // A limit of none, unlike a hoard, also takes the descriptors that the store closes.
    setrlimit(Resource::Nofile, Rlimit { current: Some(0), maximum: Some(64) }).unwrap();
    store.checkpoint().unwrap_err();
    assert!(set(100).unwrap_err().to_string().contains("Too many open files"));
    assert_eq!(family.iter().map(Result::unwrap).count(), 100);

    setrlimit(Resource::Nofile, Rlimit { current: Some(64), maximum: Some(64) }).unwrap();
    let has_fault = || family.tenant().stats().unwrap().volume.failure.is_some();
    while has_fault() {
        std::thread::sleep(Duration::from_millis(10));
    }
    (100..5000).for_each(|n| set(n).unwrap());
    child::await_kill()
}

#[test]
fn writes_resume_unaided_when_descriptors_are_free_again() {
    for site in sites() {
        ends(move || {
            run_and_kill("shortages::runs_out_of_descriptors", &site, "");
            assert_eq!(site.open().family("f").unwrap().iter().count(), 5000);
        });
    }
}
