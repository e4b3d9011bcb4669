//! The calls under tokio, where any future may be dropped.

use crate::support::{LONG, Site, all_contents, noise, set};
use data_bridge_kv::{Options, Store};
use kv_ship::Restore;
use std::time::Duration;
use tokio::time::timeout;

#[tokio::test]
async fn a_dropped_call_leaves_its_directory_to_the_next() {
    let site = Site::new();
    let (remote, whole) = (site.remote.to_async(), Restore::new());
    for (nth, micros) in [0, 500, 3_000, 10_000, 40_000].into_iter().enumerate() {
        let patience = Duration::from_micros(micros);
        if let Ok(shipper) = timeout(patience, remote.ship(Options::new(), site.dir("a"))).await {
            let _ = timeout(patience, shipper.unwrap().close(LONG)).await;
        }
        let shipper = remote.ship(Options::new(), site.dir("a")).await.unwrap();
        set(shipper.store().blocking(), "acme", &nth.to_string(), noise(100_000, micros));
        let _ = timeout(patience, shipper.wait()).await;
        shipper.wait_for("acme").await.unwrap();
        let expected = all_contents(shipper.store().blocking());

        if let Ok(follower) = timeout(patience, remote.follow(Options::new(), site.dir("b"))).await
        {
            let _ = timeout(patience, follower.unwrap().close()).await;
        }
        let follower = remote.follow(Options::new(), site.dir("b")).await.unwrap();
        assert!(all_contents(follower.store().blocking()) == expected);
        follower.close().await.unwrap();

        let dir = site.dir(&format!("restored-{nth}"));
        let _ = timeout(patience, remote.restore(&whole, Options::new(), &dir)).await;
        // This fails only if the dropped one has got to its end.
        let _ = remote.restore(&whole, Options::new(), &dir).await;
        assert!(all_contents(&Store::open(dir).unwrap()) == expected);

        let store = Store::in_memory().unwrap().to_async();
        remote.restore_into(&whole, &store).await.unwrap();
        assert!(all_contents(store.blocking()) == expected);
        shipper.close(LONG).await.unwrap();
    }
    assert_eq!(remote.verify().await.unwrap().damage, [""; 0]);
    let shipper = remote.ship_in_memory(Options::new()).await.unwrap();
    let follower = remote.follow_in_memory(Options::new()).await.unwrap();
    assert!(all_contents(follower.store().blocking()) == all_contents(shipper.store().blocking()));
}
