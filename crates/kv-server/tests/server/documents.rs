//! Documents, which share a database's keys with its strings.

use crate::harness::start;

#[test]
fn documents_are_set_merged_patched_and_deleted() {
    start().client().expect(
        r#"JSON.GET d => nil
        JSON.SET d $ {"b":1,"a":12345678901234567890123} XX => nil
        JSON.SET d $ {"b":1,"a":12345678901234567890123} NX => OK
        JSON.SET d . 2 NX => nil
        JSON.GET d => {"b":1,"a":12345678901234567890123}
        JSON.MERGE d $ {"a":null} => OK
        JSON.GET d $ => [{"b":1}]
        DBKV.PATCH d [{"op":"replace","path":"/b","value":[2]}] => {"b":[2]}
        DBKV.PATCH d [{"op":"remove","path":"/b"},{"op":"remove","path":"/c"}] => ERR …
        JSON.GET d . => {"b":[2]}
        DBKV.PATCH absent {} => ERR no such key
        JSON.MERGE new $ {"a":1,"b":null} => OK
        JSON.GET new => {"a":1}
        JSON.SET d $.b 1 => ERR only the root path…
        JSON.SET d $ {"a": => ERR invalid JSON…
        JSON.DEL d => 1
        JSON.DEL d $ => 0"#,
    );
}

#[test]
fn a_document_nested_too_deep_is_refused() {
    let (server, deep) = (start(), "[".repeat(100_000) + &"]".repeat(100_000));
    server.client().expect(&format!(
        "JSON.SET d $ {deep} => ERR …\nJSON.MERGE d $ {deep} => ERR …\nDBKV.FIND {deep} => ERR …\nDBSIZE => 0"
    ));
}

#[test]
fn a_key_holds_a_string_or_a_document() {
    let server = start();
    let mut client = server.client();
    client.expect(
        "SET s 1 => OK
        JSON.SET d $ 1 => OK
        JSON.SET e $ 1 => OK
        GET d => WRONGTYPE …
        INCR d => WRONGTYPE …
        JSON.SET s $ 1 => WRONGTYPE …
        MGET s d => [1 nil]
        TYPE d => ReJSON-RL
        EXISTS s d e f => 3
        DBSIZE => 3
        EXPIRE d 100000 => 1
        JSON.SET d $ 2 => OK
        PERSIST d => 1",
    );
    assert_eq!(client.scan(&["COUNT", "1"]), [b"d", b"e", b"s"]);
    assert_eq!(client.scan(&["TYPE", "ReJSON-RL", "MATCH", "e*"]), [b"e"]);
    client.expect("SET d text => OK\nTYPE d => string\nDBSIZE => 3\nFLUSHDB => OK\nDBSIZE => 0\nJSON.GET e => nil");
}

#[test]
fn find_uses_the_collection_that_the_library_sees() {
    let server = start();
    server.client().expect(
        r#"SELECT 3 => OK
        DBKV.FIND {} => []
        DBKV.INDEX n UNIQUE => OK
        MULTI => OK
        JSON.SET a $ {"n":1} => QUEUED
        JSON.SET twin $ {"n":1} => QUEUED
        JSON.SET b $ {"n":2} => QUEUED
        JSON.SET c $ {"n":3} => QUEUED
        EXEC => [OK ERR …
        DBKV.FIND {"n":{"$gte":1}} SORT -n LIMIT 2 => [[c {"n":3}] [b {"n":2}]]
        DBKV.FIND {} COUNT => 3
        DBKV.FIND {"n":{"$near":1}} => ERR …
        DBKV.INDEX n DROP => 1"#,
    );
    let stored = server.store.collection("3.json").unwrap().document("b").unwrap().unwrap();
    assert_eq!(stored.json(), r#"{"n":2}"#);
}

#[test]
fn a_key_that_changes_its_type_during_a_scan_is_returned() {
    let server = start();
    let mut client = server.client();
    client
        .expect("JSON.SET a $ 1 => OK\nJSON.SET b $ 1 => OK\nJSON.SET c $ 1 => OK\nSET d 1 => OK");
    let page = client.say("SCAN 0 COUNT 1");
    let cursor = page.strip_prefix('[').and_then(|it| it.strip_suffix(" [a]]")).unwrap();
    client.expect(&format!("SET c 1 => OK\nSCAN {cursor} => [0 [b c d]]\nKEYS [b-z] => [b c d]"));
}

#[test]
fn a_document_is_renamed_with_its_expiry_and_counted_with_or_without_an_index() {
    start().client().expect(
        r#"JSON.SET a $ {"n":1} => OK
           SET b text => OK
           SET c text => OK
           DBSIZE => 3
           DBKV.INDEX n UNIQUE => OK
           PEXPIREAT a 99999999999123 => 1
           RENAMENX a b => 0
           RENAME a b => OK
           PEXPIRETIME b => 99999999999123
           DBKV.FIND {"n":1} => [[b {"n":1}]]
           APPEND b x => WRONGTYPE …
           DBSIZE => 2
           RENAME c b => OK
           DBKV.FIND {} => []
           KEYS * => [b]"#,
    );
}

#[test]
fn counting_keys_looks_at_what_was_written_since_the_last_count() {
    let server = start();
    let (tenant, mut client) = (server.store.tenant("default").unwrap(), server.client());
    tenant.family("0").unwrap().set_many((0..30_000).map(|nth| (nth.to_string(), ""))).unwrap();
    client.expect(
        "DBSIZE => 30000\nSET 7 again => OK\nSET new 1 => OK\nDEL 8 9 => 2\nDBSIZE => 29999
         MULTI => OK\nDEL 10 => QUEUED\nMSET 11 1 x 1 y 1 => QUEUED\nDBSIZE => QUEUED\nEXEC => [1 OK 30000]",
    );
    assert!(data_bridge_kv::internal::counted_rows(&tenant) < 20);
}
