//! Importing CSV and TSV.

use crate::{Shell, imported, refused, resaved};

const TABLE: &str = "id,city,height\n1,Orléans,1.50\n2,\"Say \"\"hi\"\"\nthen go\",-3\n";
const DOCUMENTS: &str = r#"{"id":"1","city":"Orléans","height":1.50}
{"id":"2","city":"Say \"hi\"\nthen go","height":-3}
"#;

#[test]
fn a_table_as_people_save_it_gives_the_same_documents() {
    let reshaped = [
        TABLE.replace(',', ";"),
        TABLE.replace(',', "\t"),
        TABLE.replace(',', " , "),
        format!("sep=;\n{}", TABLE.replace(',', ";")),
        format!("Heights\n{TABLE}"),
        format!("Heights,,\n,,\n{TABLE},,\n"),
        format!("# Exported: today\n# By: us\n{TABLE}"),
        TABLE.replace("t\n", "t,\n").replace("0\n", "0,\n\n").replace("3\n", "3,\n"),
    ];
    for content in resaved(TABLE).into_iter().chain(reshaped.map(String::into_bytes)) {
        assert_eq!(
            imported("f.csv", &content, "--key id"),
            DOCUMENTS,
            "{}",
            content.escape_ascii()
        );
    }
}

#[test]
fn a_column_is_numeric_only_if_all_of_it_plainly_is() {
    let table =
        "a,b,c,d,e,f,g\n0E0,007,NA,,1e-05,12345678901234567890123,true\n1,1,1,1,2.5E3,0,false\n";
    let expected = r#"{"a":"0E0","b":"007","c":"NA","d":null,"e":1e-05,"f":12345678901234567890123,"g":"true"}
{"a":"1","b":"1","c":"1","d":1,"e":2.5E3,"f":0,"g":"false"}
"#;
    assert_eq!(imported("f.csv", table, ""), expected);

    let shell = Shell::new();
    let ran = shell.import("f.csv", format!("n\n{}NA\n", "1\n".repeat(5000)), "");
    assert!(ran.err.contains("\"NA\" on line 5002"), "{ran:?}");
    assert_eq!(shell.ok(r#"find db c {"n":"1"} --count"#), "5000\n");
}

#[test]
fn a_column_of_formatted_numbers_stays_text_with_a_note_and_one_of_codes_without() {
    for cell in ["−1.5", "(1.5)", "1.5-", "$2", "12%", "1,234.50", "007", "2031-05-01"] {
        let ran = Shell::new().import("f.tsv", format!("a\tb\nx\t{cell}\ny\t{cell}\n"), "");
        let is_code = matches!(cell, "007" | "2031-05-01");
        assert_eq!(ran.err.contains(&format!("stays text, since {cell:?}")), !is_code, "{ran:?}");
    }
}

#[test]
fn an_ambiguous_table_names_the_flag_and_the_flag_settles_it() {
    for (table, flag, expected) in [
        ("a;b\nx;1,5\n", "--decimal-comma", r#"{"a":"x","b":1.5}"#),
        ("a;b\nx;1,5\n", "--text b", r#"{"a":"x","b":"1,5"}"#),
        ("a,b;c\nx,y;z\n", "--delimiter ;", r#"{"a,b":"x,y","c":"z"}"#),
        ("Title\na,b\nx,y\n", "--header-line 2", r#"{"a":"x","b":"y"}"#),
        (",a\n0,x\n", "--header-line 1", r#"{"column_1":0,"a":"x"}"#),
        ("x,1\ny,2\n", "--header-line 1", r#"{"x":"y","1":2}"#),
        ("a,b\n\"Al\" Y,z\n", "--no-quotes", r#"{"a":"\"Al\" Y","b":"z"}"#),
        ("a,b\nx,1\nTotal,1\n", "--lines ..2", r#"{"a":"x","b":1}"#),
        ("a,b\n,kg\nx,1\ny,2\n", "--lines 3..", "{\"a\":\"x\",\"b\":1}\n{\"a\":\"y\",\"b\":2}"),
    ] {
        refused("f.csv", table, "", &[flag.split(' ').next().unwrap()]);
        assert_eq!(imported("f.csv", table, flag).trim_end(), expected);
    }
    assert_eq!(imported("f.csv", "a,b\n x ,y\n", "--keep-spaces"), "{\"a\":\" x \",\"b\":\"y\"}\n");
}

#[test]
fn a_bad_row_names_its_line() {
    for (last, cause) in [
        ("3,x\n", "2 cells"),
        ("3,x,1,extra\n", "4 cells"),
        ("3,x,\"open\n4,y,2\n", "not closed"),
        (",x,1\n", "key is empty"),
        ("1,x,1\n", "on line 2"),
        ("id,city,height\n", "repeats the header"),
    ] {
        refused(
            "f.csv",
            format!("{TABLE}{last}").replace('\n', "\r\n"),
            "--key id",
            &["line 5", cause],
        );
    }
    refused("f.csv", TABLE, "--key code", &["\"code\"", "\"city\""]);
    refused("f.csv", "a,a\nx,y\n", "", &["line 1", "two columns"]);
}
