//! Seeded random commands, right and wrong, over a few keys. No key expires by itself during a test.

use fastrand::Rng;

pub type Words = Vec<Vec<u8>>;

const KEYS: &[&[u8]] =
    &[b"a", b"b", b"ab", b"user:1", b"user:2", b"", b"\xff\0\r\n", b"a*", b"]", b"-"];
const VALUES: &[&[u8]] = &[
    b"0",
    b"1",
    b"-7",
    b"41",
    b"9223372036854775807",
    b"-9223372036854775808",
    b"9223372036854775808",
    b"007",
    b"+1",
    b"-0",
    b" 1",
    b"1.5",
    b"",
    b"text",
    b"\0\r\n\xfe",
];
const BAD_TIMES: &[&[u8]] = &[b"0", b"-5", b"soon", b"1.5", b"9223372036854775807"];

/// Each letter in lower case stands for a random word; see `fill`.
#[rustfmt::skip]
const FORMS: &[&str] = &[
    "GET k", "GET k", "SET k v", "SET k v", "SET k v", "SET k v o", "SET k v o o", "SET k v EX s", "SET k v PX m o",
    "SET k v o EX s", "SET k v EX s EX s", "SET k v EX s PX m", "SET k v EX", "SET k v EXAT 99999999999",
    "SETNX k v", "SETEX k s v", "PSETEX k m v", "GETDEL k", "MGET k k k", "MSET k v k v", "MSET k v k", "DEL k",
    "DEL k k k", "UNLINK k k", "EXISTS k", "EXISTS k k k", "INCR k", "INCR k", "DECR k", "INCRBY k v", "DECRBY k v",
    "EXPIRE k s", "PEXPIRE k m", "EXPIRE k s c", "PERSIST k", "TTL k", "TTL k", "PTTL k", "TYPE k", "DBSIZE", "SELECT d",
    "PING", "PING v", "ECHO v", "GET", "GET k k", "SET k", "TTL", "PING v v", "NOSUCH a1 B2", "SCAN x1", "SCAN 0 COUNT 0",
    "SCAN 0 MATCH", "FLUSHDB NEVER", "KEYS p", "EXPIREAT k a", "EXPIREAT k a c", "PEXPIREAT k n", "EXPIRETIME k", "PEXPIRETIME k",
    "SET k v PXAT n", "RENAME k k", "RENAMENX k k", "GETEX k", "GETEX k EX s", "GETEX k PXAT n", "GETEX k PERSIST", "GETEX k o",
    "GETEX k PERSIST PX m", "GETSET k v", "APPEND k v", "STRLEN k", "GETRANGE k i i", "INCRBYFLOAT k f", "INCRBYFLOAT k f",
    "INCRBYFLOAT k v", "MSETNX k v k v", "MSETNX k v k", "TOUCH k k", "TIME", "TIME v",
];
const SCRIPT_FORMS: &[&str] = &[
    "EVAL l 2 k k v",
    "EVAL l 2 k k v",
    "EVAL l i k",
    "EVAL_RO l 2 k k v",
    "EVALSHA h 2 k k v",
    "EVALSHA_RO h 2 k k v",
    "SCRIPT LOAD l",
    "SCRIPT EXISTS h h",
    "SCRIPT FLUSH NEVER",
];
const SCRIPTS: &[&[u8]] = &[
    b"return redis.call('get', KEYS[1])",
    b"return {redis.call('set', KEYS[1], ARGV[1]), redis.call('mget', unpack(KEYS))}",
    b"redis.call('append', KEYS[2], 1.5) return redis.call('incrby', KEYS[1], ARGV[1])",
    b"return {redis.pcall('incr', KEYS[1]), redis.pcall('rename', KEYS[1], KEYS[2])}",
    b"redis.call('del', KEYS[1]) error('after a write')",
    b"redis.call('select', 1) return redis.call('getset', KEYS[1], ARGV[1])",
    b"return {#redis.call('keys', '*'), redis.call('dbsize'), redis.call('type', KEYS[2])}",
    b"return cjson.encode({#KEYS, tonumber(ARGV[1]), redis.call('exists', KEYS[1])})",
    b"return (",
];

pub fn any_command(random: &mut Rng) -> Words {
    let form = match random.u8(..80) {
        0 => "FLUSHDB",
        1..12 if cfg!(feature = "lua") => random.choice(SCRIPT_FORMS).unwrap(),
        _ => random.choice(FORMS).unwrap(),
    };
    fill(form, random)
}

pub fn fill(form: &str, random: &mut Rng) -> Words {
    let word = |name: &str| {
        let choices: &[&[u8]] = match name {
            "k" => KEYS,
            "v" => VALUES,
            "s" | "m" | "a" if random.u8(..5) == 0 => BAD_TIMES,
            // The last is a moment that Redis keeps, and that is past the store's latest.
            "n" if random.u8(..5) == 0 => &BAD_TIMES[..4],
            "s" => return (random.u64(1..10_000) * 10_000).to_string().into_bytes(),
            "m" => {
                return (random.u64(1..10_000) * 10_000_000 + 5_000_000).to_string().into_bytes();
            }
            "a" => return (5_000_002_500 + random.u64(..9_000) * 10_000).to_string().into_bytes(),
            "n" => {
                return (9_000_007_500_499 + random.u64(..9_000) * 10_000_001)
                    .to_string()
                    .into_bytes();
            }
            "f" => &[
                b"0.1", b"-2.5e3", b".5", b"1e30", b"1E-19", b"0x1f", b"inf", b"nan", b"1e5000",
                b"1 ",
            ],
            "i" => &[b"0", b"1", b"3", b"-1", b"-2", b"-100", b"100", b"x"],
            "p" => return pattern(random),
            "l" => SCRIPTS,
            "h" => {
                return sha1_smol::Sha1::from(random.choice(SCRIPTS).unwrap())
                    .digest()
                    .to_string()
                    .into();
            }
            "o" => &[b"NX", b"xx", b"GET", b"KeepTTL", b"KEEPTTL", b"BOGUS"],
            "c" => &[b"NX", b"XX", b"gt", b"LT", b"BOGUS"],
            "d" => &[b"0", b"0", b"0", b"1", b"15", b"16", b"-1"],
            _ if random.bool() => return name.to_lowercase().into_bytes(),
            _ => return name.into(),
        };
        random.choice(choices).unwrap().to_vec()
    };
    form.split(' ').map(word).collect()
}

pub fn pattern(random: &mut Rng) -> Vec<u8> {
    let pieces = [
        "*", "*", "?", "a", "b", "user:", "[a-c]", "[^a]", "[2-1]", "[", "]", "\\*", "\\", "-",
        "[\\]a]",
    ];
    (0..random.usize(1..4)).flat_map(|_| random.choice(pieces).unwrap().bytes()).collect()
}
