//! `diagnose --live`, on a store that this process has open.

use data_bridge_kv::Store;
use serde_json::Value;

use crate::{Desk, list, number};

#[test]
fn a_running_store_is_diagnosed_with_no_load_and_its_names_stay_text() {
    let desk = Desk::new();
    let store = Store::open(desk.path("db")).unwrap();
    let family = store.tenant("<script>\x1b").unwrap().family("f").unwrap();
    assert!(desk.refusal("diagnose --live db").contains("Store::listen"));
    store.listen().unwrap();
    assert!(desk.refusal("diagnose crud --live db").contains("--live"));

    let idle = desk.json("diagnose --live db --duration 10ms");
    assert!(list(&idle["findings"]).is_empty() && idle["notes"].to_string().contains("No call"));
    assert_eq!(family.tenant().stats().unwrap().families[0].writes, 0);

    let line = "diagnose --live db --duration 1s --json d.json --html d.html";
    let mut diagnosis = desk.command(line).stdout(std::process::Stdio::piped()).spawn().unwrap();
    while diagnosis.try_wait().unwrap().is_none() {
        family.set("<img src=x>", "v").unwrap();
    }
    let text = String::from_utf8(diagnosis.wait_with_output().unwrap().stdout).unwrap();
    assert!(text.contains("<script>\\x1b") && !text.contains('\x1b'), "{text}");
    let page = desk.read("d.html");
    assert!(
        page.contains("&lt;script&gt;")
            && !["<script", "<img", "NaN"].iter().any(|it| page.contains(it))
    );
    let found: Value = serde_json::from_str(&desk.read("d.json")).unwrap();
    let waits = found["waits"].as_object().unwrap().values().map(number);
    assert!(number(&found["waits"]["sync"]) > 0.0 && waits.sum::<f64>() <= 1.0);
    assert_eq!(list(&found["budget_curve"]).len(), 13);
}
