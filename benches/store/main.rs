//! The criterion suite: `cargo bench`. Threads, stores and their data are made outside every timed region.

mod background;
mod calls;
mod fixture;
mod group_commit;

use criterion::{Criterion, criterion_main};
use std::time::Duration;

fn suite() {
    let quick = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    let criterion = &mut quick.sample_size(20).configure_from_args();
    calls::points(criterion);
    calls::scans(criterion);
    calls::batches(criterion);
    calls::transactions(criterion);
    group_commit::by_threads(criterion);
    background::checkpoint(criterion);
    background::recovery(criterion);
}

criterion_main!(suite);
