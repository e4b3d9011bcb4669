//! Importing CSV and TSV.

use crate::{Shell, imported, in_both_layouts, refused, resaved};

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
        ("a,,b\nx,0,y\n", "--header-line 1", r#"{"a":"x","column_2":0,"b":"y"}"#),
        (",Q1,Q2\nname,in,out\nx,1,2\n", "--header-line 2", r#"{"name":"x","in":1,"out":2}"#),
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
fn row_labels_under_an_empty_header_cell_become_a_column() {
    in_both_layouts(|shell, layout| {
        let ran = shell.import("f.csv", ",a,b\n0,x,1.5\n", &format!("--key column_1 {layout}"));
        assert!(ran.notes().contains("column_1"));
        assert_eq!(shell.ok("get db c 0"), "{\"column_1\":\"0\",\"a\":\"x\",\"b\":1.5}\n");
    });
    for (table, first) in [
        (",a\n0,x\n", r#"{"column_1":0,"a":"x"}"#),
        ("\"\",\"a\"\n\"1\",\"x\"\n", r#"{"column_1":1,"a":"x"}"#),
        ("\"\";\"a\";\"b\"\n\"Fiat\";\"x\";\"y\"\n", r#"{"column_1":"Fiat","a":"x","b":"y"}"#),
        (",n\nx,NA\ny,1\nz,2\n", r#"{"column_1":"x","n":"NA"}"#),
        (",born\nada,1815\nalan,1912\n", r#"{"column_1":"ada","born":1815}"#),
        (",0,1\n0,5,6\n", r#"{"column_1":0,"0":5,"1":6}"#),
        (",,n\nx,y,1\n", r#"{"column_1":"x","column_2":"y","n":1}"#),
        ("# By: us\n,a\n0,x\n", r#"{"column_1":0,"a":"x"}"#),
        ("Cars\n\n,a,b\nFiat,x,y\n", r#"{"column_1":"Fiat","a":"x","b":"y"}"#),
        ("Cars\n,a,n\nFiat,x,1\n", r#"{"column_1":"Fiat","a":"x","n":1}"#),
        (",Title\na,n\nx,1\n", r#"{"a":"x","n":1}"#),
        (",Title\nname,2020\na,1\nb,2\n", r#"{"name":"a","2020":1}"#),
        (",Title\n\na,b\nx,y\n", r#"{"a":"x","b":"y"}"#),
    ] {
        assert_eq!(imported("f.csv", table, "").lines().next(), Some(first), "{table}");
    }
    refused("f.csv", ",5,7\n0,5,6\n", "", &["line 1", "--header-line"]);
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
