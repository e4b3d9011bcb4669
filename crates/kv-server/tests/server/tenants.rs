//! Users are tenants, and with an auth file each sees only its own.

use data_bridge_kv::{Options, Store};

use crate::harness::{Client, Running, start, start_with};

pub fn start_with_passwords() -> Running {
    start_with(Options::new(), |config, dir| {
        std::fs::write(
            dir.join("auth.toml"),
            "acme = \"one\"\nglobex = \"two\"\ndefault = \"three\"\n",
        )
        .unwrap();
        config.auth_file(dir.join("auth.toml")).unwrap().backup_dir(dir.join("backups"))
    })
}

#[test]
fn a_user_is_a_tenant_and_a_database_is_a_family() {
    let server = start();
    server
        .client()
        .expect("SET k 1 => OK\nAUTH acme any => OK\nGET k => nil\nSELECT 7 => OK\nSET k 2 => OK");
    let value = |tenant, family| {
        server.store.tenant(tenant).unwrap().family(family).unwrap().get("k").unwrap().unwrap()
    };
    assert_eq!((&*value("default", "0"), &*value("acme", "7")), (&b"1"[..], &b"2"[..]));
}

#[test]
fn nothing_works_before_auth() {
    let server = start_with_passwords();
    let mut client = server.client();
    for command in [
        "PING",
        "GET k",
        "SET k 1",
        "INFO",
        "MULTI",
        "SELECT 1",
        "HELLO 3",
        "COMMAND",
        "DBKV.BACKUP",
    ] {
        client.expect(&format!("{command} => NOAUTH …"));
    }
    client.expect(
        "AUTH acme two => WRONGPASS …\nHELLO 3 AUTH nobody one => WRONGPASS …\nGET k => NOAUTH …",
    );
    assert_eq!(server.store.tenants().unwrap(), [""; 0]);
    assert!(
        server.last_words(b"*2\r\n$4\r\nAUTH\r\n$20000\r\n").starts_with("-ERR Protocol error")
    );
    server.client().expect("AUTH three => OK\nPING => PONG");
}

#[test]
fn a_tenant_sees_only_its_own_data_and_statistics() {
    let server = start_with_passwords();
    let url = |login: &str| format!("redis+unix://{}?{login}", server.socket.display());
    let mut acme = Client::open(&url("user=acme&pass=one&protocol=resp3"));
    let mut globex = Client::open(&url("user=globex&pass=two"));
    (0..500).for_each(|_| acme.expect("GET secret-a => nil"));
    acme.expect("SET secret-a 1 => OK\nSET secret-b 2 => OK");
    globex.expect("GET secret-c => nil\nDBSIZE => 0\nSCAN 0 => [0 []]\nFLUSHDB => OK");
    let (cursor, _): (u64, Vec<String>) =
        redis::cmd("SCAN").arg(0).arg("COUNT").arg(1).query(&mut acme.0).unwrap();
    globex.expect(&format!("SCAN {cursor} => ERR invalid cursor"));
    let info = globex.say("INFO everything");
    assert!(
        info.contains("globex") && !info.contains("acme") && !info.contains("secret-a"),
        "{info}"
    );
    assert!(!info.contains(server.dir.path().to_str().unwrap()), "{info}");
    assert!(!info.contains("volume_"), "the shared log's counts tell of other tenants: {info}");
    acme.expect("DBSIZE => 2");
}

#[test]
fn without_an_auth_file_info_carries_the_whole_stores_statistics() {
    let server = start();
    server.client().expect("AUTH a=b,c any => OK\nSET k 1 => OK");
    let info = server.client().say("INFO stats");
    let line = |name: &str| info.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    assert_eq!(line("budget_bytes:"), (256 << 20).to_string());
    assert!(
        line("tenant0:").contains(",name=a%3Db%2Cc,usage_bytes=2,volume_checkpoints="),
        "{info}"
    );
    assert!(line("tenant0_family0:").ends_with(",writes=1"), "{info}");
}

#[test]
fn info_carries_the_contention_profile_and_a_tenant_sees_only_its_part() {
    let profile = |server: &Running| {
        server.store.start_profile();
        let [_, mut globex] = [("acme", "one"), ("globex", "two")].map(|(tenant, password)| {
            let mut client = server.client();
            client.expect(&format!("AUTH {tenant} {password} => OK\nSET {tenant}-key 1 => OK"));
            client
        });
        globex.say("INFO profile")
    };
    let (whole, own) = (profile(&start()), profile(&start_with_passwords()));
    assert!(whole.contains("acme-key") && whole.contains("globex-key"), "{whole}");
    assert!(
        own.contains("globex-key") && own.contains("sync_total_ns=") && !own.contains("acme"),
        "{own}"
    );
}

#[test]
fn only_the_servers_own_user_can_name_the_place_of_a_backup() {
    let kept = |dir, tenant| {
        let family = Store::open(dir).unwrap().tenant(tenant).unwrap().family("0").unwrap();
        family.get("k").unwrap().is_some()
    };
    let open =
        start_with(Options::new(), |config, _| config.listen("127.0.0.1:0".parse().unwrap()));
    let copy = open.dir.path().join("copy");
    let named = format!("DBKV.BACKUP {}", copy.display());
    let refused = format!("{named} => ERR this client cannot name a path…");
    Client::open(&format!("redis://{}", open.address.unwrap())).expect(&refused);

    let guarded = start_with_passwords();
    let mut acme = guarded.client();
    acme.expect(&format!("AUTH acme one => OK\nSET k 1 => OK\n{refused}"));
    assert!(!copy.exists());
    assert!(kept(guarded.dir.path().join("backups").join(acme.say("DBKV.BACKUP")), "acme"));

    open.client()
        .expect(&format!("SET k 1 => OK\n{named} => /…\n{named} => ERR …\nDBKV.BACKUP => ERR …"));
    assert!(kept(copy, "default"));
}

#[test]
fn only_the_operator_makes_backups_and_a_full_tenant_gets_the_error_that_clients_know() {
    let server = start_with(Options::new(), |config, dir| {
        std::fs::write(dir.join("auth.toml"), "acme = \"one\"\nadmin = \"two\"\n").unwrap();
        let config =
            config.auth_file(dir.join("auth.toml")).unwrap().backup_dir(dir.join("backups"));
        assert!(config.clone().operator("nobody").check().is_err());
        config.operator("admin")
    });
    server.store.tenant("acme").unwrap().set_quota(Some(4)).unwrap();
    server.client().expect(
        "AUTH acme one => OK\nDBKV.BACKUP => NOPERM …\nSET k v => OK\nAPPEND k more => OOM …\nDEL k => 1
         AUTH admin two => OK\nDBKV.BACKUP => backup-…",
    );
}
