//! Feeds bytes to import's readers, and checks what comes out. The fuzzer runs these too.

use std::io::Write;

use clap::Parser;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::read::{Reading, Records};

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    reading: Reading,
}

const EXTENSIONS: [&str; 5] = [".csv", ".tsv", ".json", ".jsonl", ""];
const FLAGS: [&str; 16] = [
    "",
    "--key id",
    "--key .a.[b.c]",
    "--with-ids",
    "--format csv --text id",
    "--format json",
    "--decimal-comma",
    "--thousands-point",
    "--thousands-comma",
    "--no-quotes --keep-spaces",
    "--header-line 2",
    "--lines 3..5",
    "--delimiter é",
    "--encoding utf-16le",
    "--encoding shift_jis",
    "--encoding iso-2022-jp",
];

/// The documents that import reads from a file, each of which must be one line of valid JSON, or
/// the reason that it refuses the file.
fn documents(content: &[u8], extension: &str, flags: &str) -> Result<Vec<String>, String> {
    let mut file = tempfile::Builder::new().suffix(extension).tempfile().unwrap();
    file.write_all(content).unwrap();
    let CommandLine { reading } =
        CommandLine::parse_from(["dbkv"].into_iter().chain(flags.split_whitespace()));
    let mut documents = Vec::new();
    let outcome = Records::open(file.path(), &reading).and_then(|records| {
        records.doubts(|| Ok(Vec::new())).unwrap();
        records.each("checking", |record| {
            let json = record.json;
            assert!(serde_json::from_str::<IgnoredAny>(json).is_ok(), "{json:?} is not JSON");
            assert!(!json.contains(['\n', '\r']), "{json:?} spans lines");
            crate::dotted::fields_in(json);
            documents.push(json.to_owned());
            Ok(())
        })
    });
    outcome.map(|()| documents).map_err(|error| format!("{error:#}"))
}

fn values(documents: Vec<String>) -> Vec<Value> {
    documents.iter().map(|json| serde_json::from_str(json).unwrap()).collect()
}

/// The first two bytes pick the file's extension and the flags.
fn any_file(bytes: &[u8]) {
    let [extension, flags, content @ ..] = bytes else { return };
    let extension = EXTENSIONS[usize::from(*extension) % EXTENSIONS.len()];
    let _ = documents(content, extension, FLAGS[usize::from(*flags) % FLAGS.len()]);
}

/// Text gives the same documents, or the same refusal, however it is saved.
fn resaved(bytes: &[u8]) {
    let text = format!("\u{FEFF}{}", String::from_utf8_lossy(bytes).replace(['\r', '\0'], ""));
    let windows = text.replace('\n', "\r\n");
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(documents(&utf16, "", ""), documents(text.as_bytes(), "", ""));
}

/// What `serde_json` reads as one value comes out as that value, or as an array's elements.
fn json_value(bytes: &[u8]) {
    let found = documents(bytes, "", "--format json --encoding utf-8");
    let expected = match serde_json::from_slice(bytes) {
        Ok(Value::Array(elements)) => elements,
        Ok(value) => vec![value],
        Err(_) => return,
    };
    assert_eq!(found.map(values), Ok(expected));
}

/// Any text comes back from a quoted cell. A bar parts the input into cells.
fn quoted_cells(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace('\r', "");
    let (mut table, mut expected) = ("id,text\n".to_owned(), Vec::new());
    for (id, cell) in text.split('|').enumerate() {
        table += &format!("{id},\"{}\"\n", cell.replace('"', "\"\""));
        expected.push(json!({"id": id, "text": cell}));
    }
    let flags = "--format csv --encoding utf-8 --delimiter , --text text";
    assert_eq!(documents(table.as_bytes(), "", flags).map(values), Ok(expected));
}

/// A reader's name, the function that feeds it, and valid inputs to start from.
pub type Target = (&'static str, fn(&[u8]), Vec<Vec<u8>>);

pub fn all() -> [Target; 4] {
    let tables = [
        "id,city,height\n1,Orléans,1.50\n2,\"Say \"\"hi\"\"\nthen go\",-3e+2\n3,,\n",
        "sep=;\nid;n;m\na;1.200;1.234,5\nb;950;NA\nTotal;2.150;\n",
        "# Title\n\n\ta.b\tn\n\t\tkg\n0\tx\t1,200\n1\ty\t15,300.5\n",
    ];
    let json = [
        "[\n {\"id\": 1, \"a\": {\"b.c\": \"\\u00e9\\\"]\"}},\r\n [1.5e3, null],\n \"é\"\n]",
        "{\"id\":\"a\",\"document\":{\"$x\":[true]}}\n{\"id\":\"\",\"document\":-0}\n",
    ];
    let list = |texts: &[&str]| Vec::from_iter(texts.iter().map(|text| text.as_bytes().to_vec()));
    let texts = [list(&tables), list(&json)].concat();
    let mut files = texts.clone();
    files.push(tables[0].encode_utf16().flat_map(u16::to_le_bytes).collect());
    files.push(encoding_rs::WINDOWS_1252.encode(tables[0]).0.into_owned());
    // The last extension is none at all, which leaves the format to be recognised.
    let with_flags = |file: &Vec<u8>| {
        Vec::from_iter((0..FLAGS.len() as u8).map(|flags| [&[4, flags], &file[..]].concat()))
    };
    [
        ("any_file", any_file, files.iter().flat_map(with_flags).collect()),
        ("resaved", resaved, texts),
        ("json_value", json_value, list(&json)),
        ("quoted_cells", quoted_cells, list(&["a,b|say \"hi\"\n\n| x |é||1.5"])),
    ]
}
