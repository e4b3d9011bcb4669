//! One holder at a time, and tokens that only rise.

use crate::support::*;
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_lease_is_held_until_it_expires_or_is_released() {
    for site in sites() {
        let clock = Clock::new();
        let open = || site.open_with(|options| clock.drive(options)).tenant("t").unwrap();
        let tenant = open();
        let syncs = tenant.stats().unwrap().volume.syncs;
        let first = tenant.acquire_lease("job", "a", SECOND).unwrap().unwrap();
        assert!(tenant.stats().unwrap().volume.syncs > syncs, "the store is buffered, not this");
        assert_eq!(tenant.acquire_lease("job", "b", SECOND).unwrap(), None);
        clock.step_ms(900);
        assert!(tenant.renew_lease("job", first.token, SECOND).unwrap());
        clock.step_ms(900);
        drop(tenant);
        let tenant = open();
        assert_eq!(tenant.lease("job").unwrap(), Some(first.clone()));
        clock.step_ms(100);
        assert!(!tenant.renew_lease("job", first.token, SECOND).unwrap());
        let second = tenant.acquire_lease("job", "b", SECOND).unwrap().unwrap();
        assert!(second.token > first.token);
        assert!(!tenant.release_lease("job", first.token).unwrap());
        assert!(tenant.release_lease("job", second.token).unwrap());
        assert!(tenant.acquire_lease("job", "a", SECOND).unwrap().unwrap().token > second.token);
        assert!(tenant.families().unwrap().is_empty());
    }
}

#[test]
fn of_many_rivals_one_gets_the_lease() {
    for site in sites() {
        let tenant = site.open().tenant("t").unwrap();
        let rivals = [(); 8].map(|()| {
            let tenant = tenant.clone();
            std::thread::spawn(move || tenant.acquire_lease("job", "me", 3600 * SECOND).unwrap())
        });
        assert_eq!(rivals.into_iter().filter_map(|rival| rival.join().unwrap()).count(), 1);
    }
}
