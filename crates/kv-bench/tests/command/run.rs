use serde_json::{Value, json};

use crate::{Desk, list, number, shared};

fn assert_consistent(run: &Value) {
    assert_eq!(run["errors"], 0, "{run}");
    let ops = |owner: &Value| {
        owner["operations"]
            .as_object()
            .unwrap()
            .values()
            .map(|figures| number(&figures["ops"]))
            .sum::<f64>()
    };
    assert_eq!(ops(run), number(&run["ops"]));
    assert_eq!(list(&run["tenants"]).iter().map(ops).sum::<f64>(), number(&run["ops"]));
    assert!(
        (number(&run["ops_per_s"]) * number(&run["duration_s"]) / number(&run["ops"]) - 1.0).abs()
            < 1e-6
    );
    for figures in run["operations"].as_object().unwrap().values() {
        assert!(
            ["min_us", "p50_us", "p95_us", "p99_us", "p999_us", "max_us"]
                .map(|name| number(&figures[name]))
                .is_sorted()
        );
        assert!(["min_us", "mean_us", "max_us"].map(|name| number(&figures[name])).is_sorted());
    }
}

#[test]
fn the_shared_ycsb_files_run_their_operation_count_in_both_layouts_and_durabilities() {
    for name in ["workloada", "workloadb", "workloadc", "workloade"] {
        let Some(desk) = shared(&format!("ycsb/{name}")) else { return };
        for layout in ["single-file", "file-per-tenant"] {
            for durability in ["sync", "buffered"] {
                let run = desk.json(&format!("run w --layout {layout} --durability {durability}"));
                assert_eq!(
                    json!([run["layout"], run["durability"], run["ops"]]),
                    json!([layout, durability, 1000])
                );
                assert_eq!(number(&run["log_bytes"]) > 0.0, name != "workloadc");
                assert_consistent(&run);
            }
        }
    }
}

#[test]
fn a_duration_overrides_the_operation_count() {
    assert!(
        number(
            &Desk::with("w", "recordcount=10\noperationcount=5\n").run_for(100, "w")["duration_s"]
        ) >= 0.05
    );
}

#[test]
fn crud_runs_at_each_shape() {
    let desk = Desk::with("w", "records = 300\n");
    let shapes = [
        ("crud", 3, 10, "single-file"),
        ("w", 3, 20, "file-per-tenant"),
        ("w", 7, 10, "single-file"),
        ("w", 6, 1, "file-per-tenant"),
    ];
    for (workload, tenants, workers, layout) in shapes {
        let run = desk.run_for(
            200,
            &format!(
                "{workload} --tenants {tenants} --workers-per-tenant {workers} --layout {layout}"
            ),
        );
        assert_eq!(
            (list(&run["tenants"]).len(), number(&run["workers"]) as usize),
            (tenants, tenants * workers)
        );
        assert_eq!(
            run["operations"].as_object().unwrap().keys().collect::<Vec<_>>(),
            ["create", "delete", "read", "update"]
        );
        assert_consistent(&run);
    }
}

#[test]
fn every_operation_runs_and_is_checked() {
    let mix = "[mix]\nread = 1\ncreate = 1\nupdate = 1\ndelete = 1\nincr = 1\nscan = 1\nread_modify_write = 1\n";
    for setting in ["keys = \"latest\"", "keys = \"one-shard\"", "documents = true"] {
        let run =
            Desk::with("w", format!("records = 40\nworkers_per_tenant = [2, 1]\n{setting}\n{mix}"))
                .run_for(300, "w --durability buffered");
        assert_eq!(run["operations"].as_object().unwrap().len(), 7);
        assert_consistent(&run);
    }
}

#[test]
fn when_every_request_fails_no_work_is_counted_and_the_status_is_1() {
    let desk = Desk::with("w", format!("1.0 [0 a:1] \"SET\" \"{}\" \"v\"\n", "k".repeat(70_000)));
    let run: Value =
        serde_json::from_slice(&desk.output("run w --duration 1s --json -", 1).stdout).unwrap();
    assert_eq!(json!([run["ops"], run["ops_per_s"], run["operations"]]), json!([0, 0.0, {}]));
    assert!(number(&run["errors"]) > 0.0);
}

#[test]
fn names_stay_text_on_the_terminal_and_in_csv() {
    let desk = Desk::with("w", "thread,tenant,family,operation,key\n1,=1+1%1B[2J,f,update,k\n");
    let text = desk.text("run w --duration 500ms --csv out --json run.json");
    assert!(text.contains("=1+1\\x1b[2J") && !text.contains('\x1b'), "{text}");
    let run: Value = serde_json::from_str(&desk.read("run.json")).unwrap();
    let row = format!("single-file,sync,'=1+1\\x1b[2J,0,{},{},", run["log_bytes"], run["ops"]);
    assert!(desk.read("out/tenants.csv").lines().nth(1).unwrap().starts_with(&row));
    assert!(
        desk.read("out/operations.csv")
            .starts_with("layout,durability,operation,ops,ops_per_s,p50_us,")
    );
    assert!(!desk.read("out/tenant_operations.csv").contains(",=1"));
}
