//! `MONITOR` logs with what `redis-cli`, a shell or a kill leaves in them.

use serde_json::Value;

use crate::{Desk, list};

const GET: &str = "1700000000.000001 [0 10.0.0.1:6002] \"GET\" \"a\"\n";
const CLOSED: &str = "Error: Server closed the connection\n";
const REFUSED: &str = "Could not connect to Redis at 127.0.0.1:6379: Connection refused\n";

/// The requests that were read, and the notes.
fn inspect(log: &str) -> (u64, Vec<String>) {
    let found = Desk::with("w", log).json("inspect w");
    let notes = list(&found["notes"]).iter().filter_map(Value::as_str).map(str::to_owned);
    (found["requests"].as_u64().unwrap(), notes.collect())
}

#[test]
fn a_log_that_ends_in_an_error_of_redis_cli_is_read_with_a_note() {
    let note =
        "Line 3 is a message of redis-cli and was left out: Error: Server closed the connection.";
    for last in [CLOSED, CLOSED.trim_end()] {
        assert_eq!(inspect(&format!("OK\n{GET}{last}")), (1, vec![note.to_owned()]));
    }
}

#[test]
fn what_is_printed_after_a_log_or_between_two_is_left_out_with_a_note() {
    let others = [
        CLOSED,
        REFUSED,
        "Error: Connection reset by peer\n",
        "^CError: Server closed the connection\n",
        "(error) NOAUTH Authentication required.\n",
        "Warning: Using a password with '-a' or '-u' option on the command line interface may not be safe.\n",
        "^C\n(12.04s)\n127.0.0.1:6379> monitor\n",
        "ada@db:~$ redis-cli -a secret monitor\n",
        "Script done on 2024-03-01 10:51:24+00:00 [COMMAND_EXIT_CODE=\"1\"]\n",
    ];
    for other in others {
        for (rest, expected) in [(String::new(), 1), (format!("OK\n{GET}"), 2)] {
            let (requests, notes) = inspect(&format!("OK\n{GET}{other}{rest}"));
            assert_eq!((requests, notes.len()), (expected, 1), "{other}: {notes:?}");
            assert!(!notes[0].contains("secret"));
        }
    }
}

#[test]
fn a_line_cut_anywhere_by_the_end_of_its_log_loses_no_other() {
    let line = r#"1700000000.000002 [0 [::1]:6002] "GET" "\x00\"k""#;
    for bytes in 1..line.len() {
        for end in [CLOSED, "^C\n", "OK\n", "\nOK\n"] {
            let log = format!("OK\n{GET}{}{end}OK\n{GET}", &line[..bytes]);
            let (requests, notes) = inspect(&log);
            assert!(requests == 2 && notes.len() == 1, "{log}: {notes:?}");
        }
    }
    for end in [CLOSED, "^C\n"] {
        let (requests, notes) = inspect(&format!("{GET}{}{end}", &line[..41]));
        assert!(requests == 1 && notes[0].contains("cut short"), "{notes:?}");
    }
}

#[test]
fn the_echo_of_ctrl_c_loses_no_command() {
    assert_eq!(inspect(&format!("OK\n{GET}^C{GET}{}^C\n", GET.trim_end())), (3, vec![]));
}

#[test]
fn any_number_of_failed_attempts_may_come_first_and_their_notes_are_few() {
    let (requests, notes) = inspect(&format!("{}OK\n{GET}", REFUSED.repeat(500)));
    assert_eq!((requests, notes.len()), (1, 11));
    assert_eq!(notes[10], "Also left out: 490 lines with no command.");
}

#[test]
fn a_log_saved_with_the_csv_or_json_flag_reads_the_same() {
    let plain = "OK\n1.5 [0 a:1] \"SET\" \"k\\x00\\\"\" \"a,b\"\n";
    let quoted: String = plain.lines().map(|line| format!("{}\n", Value::from(line))).collect();
    assert_eq!(Desk::with("w", quoted).json("inspect w"), Desk::with("w", plain).json("inspect w"));
}

#[test]
fn other_text_among_the_commands_is_refused_and_a_log_of_an_error_quotes_it() {
    let cases = [
        (format!("{GET}Dear diary\n{GET}"), "line 2: \"Dear diary\" is not a line of MONITOR"),
        (
            format!("{GET}{}", "0,k,1,10,7,get,0\n".repeat(20)),
            "line 2: \"0,k,1,10,7,get,0\" is not",
        ),
        ("NOAUTH Authentication required.\n".to_owned(), "redis-cli and was left out: NOAUTH"),
        ("OK\n".to_owned(), "holds no request"),
    ];
    for (log, expected) in cases {
        let message = Desk::with("w", &log).refusal("inspect w");
        assert!(message.contains(expected), "{log}: {message}");
    }
}
