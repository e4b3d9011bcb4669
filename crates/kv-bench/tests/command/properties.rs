//! YCSB's files in every form that `java.util.Properties` reads.

use serde_json::{Value, json};

use crate::Desk;

fn inspect(content: &str) -> Value {
    Desk::with("w", content).json("inspect w")
}

#[test]
fn a_line_that_ends_in_a_backslash_goes_on_in_the_next() {
    let expected = inspect("workload=site.ycsb.workloads.CoreWorkload\nrecordcount=50\n");
    for content in [
        "workload=site.ycsb.workloads.\\\n    CoreWorkload\nrecordcount=50\n",
        "recordcount=\\\r\n\t5\\\r\n\\\r\n  0\r\n",
        "record\\\n  count \\\n = 50\n",
        "recordcount=50\\",
        "recordcount=50\\\n",
        "table=a\\\n\nrecordcount=50\n",
        "recordcount=50\ntable=a\\\n  recordcount=7\n",
        "table=a\\\n#b\nrecordcount=50\n",
        "table=C:\\\\\nrecordcount=50\n",
        "# see C:\\users\\\nrecordcount=50\n",
    ] {
        assert_eq!(inspect(content), expected, "{content:?}");
    }
}

#[test]
fn escapes_separators_and_comments_are_javas() {
    let expected = inspect("recordcount=50\n");
    for content in [
        "\\u0072ecord\\count=\\u00350\n",
        "recordcount\x0c50\n",
        "table: usertable\nrecordcount: 50\n",
        "table usertable\nrecordcount 50\n",
        "table\nrecordcount=50\n",
        "table=\\ud83d\\ude00\nrecordcount=50\n",
        "! key, op\nrecordcount=50\n",
    ] {
        assert_eq!(inspect(content), expected, "{content:?}");
    }
    let found = inspect("recordcount=50\nrecordcount\\=7=8\na\\ b\\:c d\n");
    let note = "Properties that have no effect here: a b:c, recordcount=7.";
    assert_eq!((&found["records"], &found["notes"]), (&json!(50), &json!([note])));
}

#[test]
fn a_bad_property_is_refused_at_the_line_where_it_starts() {
    let cases = [
        ("table=a\\\nb\nrecordcount=5\\\nx\n", "line 3: recordcount: \"5x\" is not"),
        ("recordcount=5\nexportfile=C:\\users\n", "line 2: \"\\users\" is not an escape"),
        ("recordcount=\\u+035\n", "line 1: \"\\u+035\" is not an escape"),
        ("recordcount==5\n", "line 1: recordcount: \"=5\" is not"),
        ("fieldcount=1\nrecordcount\n", "line 2: recordcount: it has no value"),
    ];
    for (content, expected) in cases {
        let message = Desk::with("w", content).refusal("inspect w");
        assert!(message.contains(expected), "{content:?}: {message}");
    }
}
