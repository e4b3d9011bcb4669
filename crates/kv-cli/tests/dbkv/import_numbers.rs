//! What import says when a column could be read as another type or another number.

use crate::{Shell, imported, in_both_layouts, refused};

/// The notes of an import into a new collection.
fn notes(table: &str, flags: &str) -> String {
    Shell::new().import("f.csv", table, flags).notes()
}

fn values(table: &str, flags: &str) -> String {
    let documents = imported("f.csv", table, flags);
    let values = documents.lines().map(|line| line.rsplit_once(':').unwrap().1.replace('}', ""));
    values.collect::<Vec<_>>().join(" ")
}

#[test]
fn points_that_may_group_thousands_are_noted_and_a_flag_reads_them_so() {
    let table = "ort;einwohner\nA;1.200\nB;15.300\nC;950\n";
    in_both_layouts(|shell, layout| {
        let notes = shell.import("f.csv", table, &format!("--key ort {layout}")).notes();
        for part in ["\"einwohner\"", "\"1.200\" on line 2", "--thousands-point"] {
            assert!(notes.contains(part), "{notes}");
        }
        assert_eq!(shell.ok("get db c A"), "{\"ort\":\"A\",\"einwohner\":1.200}\n");
        assert_eq!(
            shell.import("f.csv", table, "--key ort --replace --thousands-point").notes(),
            ""
        );
        assert_eq!(shell.ok("get db c B"), "{\"ort\":\"B\",\"einwohner\":15300}\n");
    });
}

#[test]
fn a_note_names_the_flag_that_reads_a_column_with_grouped_digits() {
    for (table, flags, flag, expected) in [
        ("a;n\nx;1.200\ny;15.300\n", "", "--thousands-point", "1200 15300"),
        ("a\tn\nx\t-1.200\ny\t\n", "", "--thousands-point", "-1200 null"),
        ("a,n\nx,1.200\ny,950\n", "", "--thousands-point", "1200 950"),
        ("a,n\n\"0,5\",1.200\n\"1,5\",2.100\n", "", "--thousands-point", "1200 2100"),
        ("a;n\nx;1.234.567\ny;2.000.000\n", "", "--thousands-point", "1234567 2000000"),
        ("a;n\nx;1.234,50\ny;0,5\n", "", "--thousands-point", "1234.50 0.5"),
        ("a;n\nx;1.200\ny;950\n", "--decimal-comma", "--thousands-point", "1200 950"),
        ("a;n\nx;1,200\ny;950\n", "--decimal-comma", "--thousands-comma", "1200 950"),
        ("a,n\nx,\"1,200\"\ny,950\n", "", "--thousands-comma", "1200 950"),
        ("a\tn\nx\t1,234,567.5\ny\t0.5\n", "", "--thousands-comma", "1234567.5 0.5"),
    ] {
        let noted = notes(table, flags);
        assert!(
            noted.lines().any(|it| it.contains("\"n\"") && it.contains(flag)),
            "{table}{noted}"
        );
        assert_eq!(values(table, flag), expected, "{table}");
        assert_eq!(notes(table, flag), "", "{table}");
    }
    refused("f.csv", "a;n\nx;1,200\n", "", &["\"n\"", "--decimal-comma", "--thousands-comma"]);
}

#[test]
fn numbers_that_can_be_read_only_one_way_are_not_noted() {
    for (table, flags) in [
        ("a;n\nx;1.200\ny;1.5\n", ""),
        ("a;n\nx;0.200\ny;1.500\n", ""),
        ("a;n\nx;1234.200\n", ""),
        ("a;n\nx;1200\ny;950\n", ""),
        ("a,n\nx,1.200\ny,15.300\n", ""),
        ("a;n\nx;1,200\ny;1,5\n", "--decimal-comma"),
        ("a;n\nx;1.200\n", "--text n"),
    ] {
        assert_eq!(notes(table, flags), "", "{table}");
    }
}

#[test]
fn digits_that_are_not_grouped_in_threes_stay_text_with_a_note() {
    for cell in ["1.20", "1.2345", "0.200", "1234.567", "1.200.", "1.200,5.000"] {
        let table = format!("a;n\nx;1.000\ny;{cell}\n");
        assert_eq!(values(&table, "--thousands-point"), format!("\"1.000\" \"{cell}\""));
        assert!(notes(&table, "--thousands-point").contains(&format!("{cell:?} on line 3")));
    }
}

#[test]
fn a_few_numbers_among_marks_for_missing_values_are_noted() {
    let noted = notes("a,n\nw,NA\nx,NA\ny,#N/A\nz,1.5\n", "");
    assert!(noted.contains("\"n\" stays text, since \"NA\" on line 2"), "{noted}");
}

#[test]
fn a_column_whose_type_differs_from_the_collections_is_noted() {
    for (held, cells, flags, mentions) in [
        ("\"01067\"", ["80331", "10115"], "", &["holds text", "--text \"n\""][..]),
        ("5", ["NA", "none"], "", &["holds numbers", "\"NA\" on line 2"]),
        ("5", ["", ""], "", &["holds numbers", "empty"]),
        ("5", ["6", "7"], "--key n", &["holds numbers", "key"]),
        ("15300", ["1.200", "2.100"], "", &["--thousands-point"]),
        ("1.5", ["1.200", "2.100"], "", &[]),
        ("null", ["1", "2"], "", &[]),
        ("5", ["6", "7"], "--text n", &[]),
        ("\"01067\"", ["80331", "10115"], "--text n", &[]),
    ] {
        in_both_layouts(|shell, layout| {
            shell.ok(&format!(r#"put db c old {{"a":"w","n":{held}}} {layout}"#));
            let table = format!("a,n\nx,{}\ny,{}\n", cells[0], cells[1]);
            let noted = shell.import("f.csv", &table, flags).notes();
            assert_eq!(noted.contains("\"n\""), !mentions.is_empty(), "{table}{noted}");
            assert!(mentions.iter().all(|part| noted.contains(part)), "{table}{noted}");
        });
    }
}
