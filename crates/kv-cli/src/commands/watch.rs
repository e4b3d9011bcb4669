//! `watch`: a line of JSON for each change.

use std::ffi::OsString;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use clap::Args;
use data_bridge_kv::internal::Session;
use data_bridge_kv::internal::request::{self, Bytes, Changed};
use data_bridge_kv::{ChangeKind, Position};
use serde_json::{Value, json};

use crate::access::Access;
use crate::messages::note;
use crate::output::Output;
use crate::place::Place;
use crate::printed::{on_one_line, parse, print, print_alone};

/// The last second of the year 9999, after which RFC 3339 has no times.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

#[derive(Debug, Args)]
pub struct Watch {
    #[command(flatten)]
    place: Place,
    /// Only keys or ids that start with this
    #[arg(long, value_name = "P", allow_hyphen_values = true)]
    prefix: Option<OsString>,
    /// Go on after the change that had this position [default: from now on]
    #[arg(long, value_name = "POSITION")]
    after: Option<Position>,
}

pub fn run(access: Access, Watch { place, prefix, after }: Watch) -> Result<()> {
    let prefix = Bytes(parse(prefix.unwrap_or_default().as_encoded_bytes()));
    access.run(&place.dir, |store| {
        // Its drop may be among the changes that are asked for.
        if after.is_none() {
            place.kind(store)?;
        }
        share(store);
        store.ask_for_rows(
            request::Watch { target: place.target(), prefix, after },
            |start, json| {
                if json.is_empty() {
                    note(format!(
                        "dbkv: listening for changes to {:?} after {}",
                        place.name,
                        print(start)
                    ));
                    return Ok(());
                }
                let Some(line) = line(&serde_json::from_slice(json)?)? else { return Ok(()) };
                let mut output = Output::new();
                output.json(&line)?;
                output.finish()
            },
        )
    })
}

/// If this process has the store, other commands must go through it for anything to change.
#[cfg_attr(not(unix), expect(unused_variables, reason = "there is no socket"))]
fn share(session: &Session) {
    #[cfg(unix)]
    if let Session::Own(store) = session
        && let Err(cause) = store.listen()
    {
        note(format!("dbkv: other commands cannot reach the store while it is watched: {cause}"));
    }
}

fn line(
    Changed { position, kind, is_collection, key, value, end, expires_at }: &Changed,
) -> Result<Option<String>> {
    let text = |bytes: &Bytes| Value::from(print(&bytes.0));
    let key = match kind {
        ChangeKind::Create => return Ok(None),
        ChangeKind::Clear | ChangeKind::Drop => Value::Null,
        _ if *is_collection => str::from_utf8(&key.0)?.into(),
        _ => text(key),
    };
    let value = match value {
        Some(Bytes(json)) if *is_collection => on_one_line(str::from_utf8(json)?).into_owned(),
        value => json!(value.as_ref().map(|value| print_alone(&value.0))).to_string(),
    };
    let time = expires_at
        .map(|at| humantime::format_rfc3339_micros(at.min(UNIX_EPOCH + LATEST)).to_string());
    let more = match kind {
        ChangeKind::DeleteRange => format!(r#","end":{}"#, json!(end.as_ref().map(text))),
        _ if *kind == ChangeKind::Expire || time.is_some() => {
            format!(r#","expires_at":{}"#, json!(time))
        }
        _ => String::new(),
    };
    Ok(Some(format!(
        r#"{{"position":"{position}","op":{},"key":{key},"value":{value}{more}}}"#,
        json!(kind)
    )))
}
