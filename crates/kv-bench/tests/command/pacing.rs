//! Runs at a set rate, and replays that keep their trace's timing.

use crate::{Desk, number};

#[test]
fn a_replay_can_keep_the_timing_of_each_kind_of_trace() {
    let traces = [
        "100.25 [0 c:1] \"GET\" \"a\"\n100.5 [0 c:2] \"GET\" \"b\"\n100.75 [0 c:1] \"GET\" \"a\"\n",
        "7,a,1,10,1,get,0\n7,b,1,10,2,get,0\n7,a,1,10,1,get,0\n",
        "time_us,thread,family,operation,key\n10,1,f,read,a\n20,2,f,read,b\n500010,1,f,read,a\n",
    ];
    for trace in traces {
        let run = Desk::with("w", trace).json("run w --keep-timing");
        assert!(run["ops"] == 3 && number(&run["duration_s"]) >= 0.5, "{trace}: {run}");
    }
}

#[test]
fn no_more_is_sent_than_the_rate_allows_and_a_run_that_falls_behind_says_so() {
    let desk = Desk::with("w", "0,a,1,10,1,get,0\n0,b,1,10,2,set,0\n");
    for workload in ["w", "crud"] {
        assert!(
            number(&desk.json(&format!("run {workload} --rate 100 --duration 500ms"))["ops"])
                <= 50.0
        );
    }
    let overrun = desk.json("run w --rate 1e9 --duration 500ms");
    assert!(overrun["notes"].to_string().contains("behind its schedule"), "{overrun}");
}

#[test]
fn a_rate_or_a_timing_that_cannot_be_kept_is_refused() {
    let desk = Desk::with("w", "key,op\na,GET\n");
    for rate in ["0", "nan", "1e10"] {
        assert!(desk.refusal(&format!("run crud --rate {rate}")).contains("outside the limits"));
    }
    for workload in ["w", "crud"] {
        assert!(
            desk.refusal(&format!("run {workload} --keep-timing")).contains("does not give a time")
        );
    }
}
