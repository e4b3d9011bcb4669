//! Commands about the server itself, most of which clients send as they connect.

use super::failure::{Outcome, refuse, unknown_subcommand, wrong_arity};
use super::glob;
use crate::limits::PATTERN_BYTES;
use crate::resp::{Args, Replies};

/// The release whose replies these are. Clients choose their commands by it.
pub const REDIS_VERSION: &str = "7.2.0";

pub fn ping(args: Args, out: &mut Replies) -> Outcome {
    match args.len() {
        1 => out.status("PONG"),
        2 => out.bulk(&args[1]),
        _ => return wrong_arity("ping"),
    }
    Ok(())
}

pub fn echo(args: Args, out: &mut Replies) -> Outcome {
    out.bulk(&args[1]);
    Ok(())
}

pub fn config(args: Args, out: &mut Replies) -> Outcome {
    const SETTINGS: [(&str, &str); 5] = [
        ("appendonly", "yes"),
        ("databases", "16"),
        ("maxmemory", "0"),
        ("maxmemory-policy", "noeviction"),
        ("save", ""),
    ];
    if !args.is(1, "get") {
        return unknown_subcommand(args, "CONFIG has only GET");
    }
    if args.len() < 3 {
        return wrong_arity("config|get");
    }
    if args.size_bytes() > PATTERN_BYTES {
        return refuse(format!("ERR the patterns are longer than {PATTERN_BYTES} bytes"));
    }
    let is_asked = |name: &str| {
        args.from(2).any(|pattern| glob::matches(&pattern.to_ascii_lowercase(), name.as_bytes()))
    };
    let asked: Vec<_> = SETTINGS.into_iter().filter(|(name, _)| is_asked(name)).collect();
    out.map(asked.len());
    asked.into_iter().flat_map(<[_; 2]>::from).for_each(|word| out.bulk(word));
    Ok(())
}
