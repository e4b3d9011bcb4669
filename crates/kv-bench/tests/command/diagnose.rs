use serde_json::{Value, json};

use crate::{Desk, list, number, shared};

fn assert_complete(diagnosis: &Value) {
    assert_eq!(diagnosis["errors"], 0, "{}", diagnosis["notes"]);
    let layouts = list(&diagnosis["layouts"]);
    assert_eq!(
        json!([layouts[0]["layout"], layouts[1]["layout"]]),
        json!(["single-file", "file-per-tenant"])
    );
    for layout in layouts {
        let waits: Vec<f64> = layout["waits"].as_object().unwrap().values().map(number).collect();
        assert!(waits.len() == 10 && waits.iter().sum::<f64>() <= 1.0, "{waits:?}");
        assert_eq!(
            (list(&layout["shard_uses"]).len(), list(&layout["rounds_ops_per_s"]).len()),
            (256, 3)
        );
    }
    assert!(
        list(&diagnosis["findings"]).iter().map(|finding| -number(&finding["share"])).is_sorted()
    );
    assert!(
        list(&diagnosis["worker_scaling"]).len() > 1
            && list(&diagnosis["tenant_scaling"]).len() == 3
    );
    let rates = list(&diagnosis["budget_curve"]).iter().map(|point| number(&point["hit_rate"]));
    assert!(rates.len() == 13 && rates.is_sorted());
    assert!(layouts[0]["steady"] == false && diagnosis["notes"].to_string().contains("bursts"));
    assert!(number(&diagnosis["file_system"]["syncs"]["one_file_per_s"]) > 0.0);
}

#[test]
fn every_shared_trace_can_be_diagnosed() {
    for name in [
        "cache-traces/twitter_sample.csv",
        "cache-traces/meta_kvcache.csv",
        "redis-monitor/redis_benchmark.monitor.txt",
    ] {
        let Some(desk) = shared(name) else { return };
        let diagnosis = desk.json("diagnose w --duration 10ms --workers-per-tenant 4");
        assert_complete(&diagnosis);
        assert_eq!(diagnosis["recommended_layout"], "either");
        assert!(diagnosis["verdict"].as_str().unwrap().contains("one tenant"));
        assert!(diagnosis["notes"].to_string().contains("4 workers"));
    }
}

#[test]
fn a_slow_client_is_found_and_more_workers_are_tried() {
    let desk = Desk::with(
        "w",
        "records = 10\nworkers_per_tenant = [3, 1]\nthink_time = \"1s\"\n[mix]\nread = 1\n",
    );
    let text = desk.text("diagnose w --duration 100ms --json d.json");
    assert!(text.starts_with("Verdict: "), "{text}");
    let diagnosis: Value = serde_json::from_str(&desk.read("d.json")).unwrap();
    assert_complete(&diagnosis);
    let finding = list(&diagnosis["findings"])
        .iter()
        .find(|finding| finding["cause"] == "client-bound")
        .expect(&text);
    assert_eq!(finding["trial"]["setting"], "16 workers");
    assert!(finding["advice"].as_str().unwrap().contains("Tried 16 workers: "));
    let fairness = &diagnosis["layouts"][0]["fairness"];
    assert_eq!(
        json!([fairness["busy"]["name"], fairness["quiet"]["name"]]),
        json!(["tenant-0", "tenant-1"])
    );
}

#[test]
fn the_page_is_self_contained_and_keeps_names_text() {
    let desk = Desk::with(
        "w",
        "thread,tenant,family,operation,key\n1,<script>a,f,read,<img src=x>\n2,<script>b,f,read,<img src=x>\n",
    );
    desk.text("diagnose w --duration 20ms --html page.html");
    let page = desk.read("page.html");
    assert!(page.contains("<title>") && page.matches("<svg").count() == 8);
    assert_eq!(page.matches("<rect class=\"shard").count(), 512);
    assert!(
        !["<script", "<img", "<link", "http://", "https://", "NaN"]
            .iter()
            .any(|text| page.contains(text))
    );
}

#[test]
fn a_trace_with_binary_keys_can_be_diagnosed_on_collections() {
    let calls = ["update,k%FF,20,0", "update,j,20,1", "read,k%FF,20,0", "scan,a,5,0", "incr,n,0,0"];
    let lines = calls.map(|call| format!("1,t,f,{call}\n")).concat() + "2,t,f,incr,n,0,0\n";
    let desk = Desk::with("w", format!("thread,tenant,family,operation,key,size,part\n{lines}"));
    let run = desk.run_for(40, "w --documents");
    assert_eq!(json!([run["errors"], run["misses"]]), json!([0, 0]));
    assert_complete(&desk.json("diagnose w --documents --duration 10ms"));
}

#[test]
fn by_default_each_run_warms_up_and_one_tenant_needs_one_round() {
    let desk =
        Desk::with("w", "tenants = 1\nworkers_per_tenant = 1\nrecords = 10\n[mix]\nread = 1\n");
    for layout in list(&desk.json("diagnose w")["layouts"]) {
        assert!(number(&layout["warm_up_s"]) >= 1.0 && number(&layout["duration_s"]) >= 5.0);
        assert_eq!(list(&layout["rounds_ops_per_s"]).len(), 1);
        assert_eq!(
            list(&layout["timeline_ops_per_s"]).len() as f64,
            number(&layout["duration_s"]).round()
        );
    }
}
