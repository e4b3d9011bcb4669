//! Finds a preset by its name, or recognises a file by its content.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use super::lines::{Line, Lines};
use super::trace::{self, Trace};
use super::{Generated, Keys, Mix, Operation, Requests, Workload, toml_file, ycsb};
use crate::system::scratch;
use crate::text::excerpt;
use crate::{Error, Result};

const MAX_SETTINGS_BYTES: usize = 1 << 20;

impl Workload {
    /// Loads a preset (`crud`, `ycsb-a` to `ycsb-f`), standard input (`-`), or a file: TOML, YCSB properties, Redis
    /// `MONITOR` output, a Twitter or Meta cache trace, or a trace from the store's recorder.
    pub fn load(preset_or_file: impl AsRef<Path>) -> Result<Workload> {
        let path = preset_or_file.as_ref();
        if let Some(preset) = path.to_str().and_then(preset) {
            return Ok(preset);
        }
        if path == Path::new("-") {
            return from_stream("standard input", io::stdin().lock());
        }
        let name = path.display().to_string();
        let file = File::open(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::new(format!(
                "{name} is neither a file nor a preset (crud, ycsb-a to ycsb-f)"
            )),
            _ => Error::io("open", path, cause),
        })?;
        if file.metadata().is_ok_and(|metadata| metadata.is_file()) {
            read(Lines::new(&name, &file)?, &file)
        } else {
            from_stream(&name, file)
        }
    }
}

fn preset(name: &str) -> Option<Workload> {
    use Operation::{Create, Read, ReadModifyWrite, Scan, Update};
    let (weights, keys): (&[(Operation, f64)], Keys) = match name {
        "crud" => {
            return Some(Workload::new(name, "preset", Requests::Generated(Generated::default())));
        }
        "ycsb-a" => (&[(Read, 50.0), (Update, 50.0)], Keys::Zipfian),
        "ycsb-b" => (&[(Read, 95.0), (Update, 5.0)], Keys::Zipfian),
        "ycsb-c" => (&[(Read, 100.0)], Keys::Zipfian),
        "ycsb-d" => (&[(Read, 95.0), (Create, 5.0)], Keys::Latest),
        "ycsb-e" => (&[(Scan, 95.0), (Create, 5.0)], Keys::Zipfian),
        "ycsb-f" => (&[(Read, 50.0), (ReadModifyWrite, 50.0)], Keys::Zipfian),
        _ => return None,
    };
    let mix = Mix::new(weights.iter().copied()).ok()?;
    let generated = Generated { mix, keys, value_bytes: 1000, ..Generated::default() };
    Some(Workload::new(name, "preset", Requests::Generated(generated)))
}

/// A trace is read more than once, so a stream is copied to a nameless file as it goes by.
fn from_stream(name: &str, stream: impl Read) -> Result<Workload> {
    let parent = scratch::default_parent();
    let copy = tempfile::tempfile_in(&parent)
        .map_err(|cause| Error::io("make a temporary file in", &parent, cause))?;
    read(Lines::new(name, Copied { stream, copy: &copy })?, &copy)
}

struct Copied<'a, R> {
    stream: R,
    copy: &'a File,
}

impl<R: Read> Read for Copied<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.copy.write_all(&buffer[..count])?;
        Ok(count)
    }
}

fn read(mut lines: Lines<'_>, file: &File) -> Result<Workload> {
    let name = lines.name().to_owned();
    if let Some(reader) = trace::Reader::recognise(&mut lines)? {
        let trace = Trace::summarise(reader, lines, file)?;
        let (format, tenants, notes) = (trace.format, trace.summary.tenants.len(), trace.notes());
        let workload = Workload::new(&name, format, Requests::Trace(Arc::new(trace)));
        return Ok(Workload { tenants, workers_per_tenant: Vec::new(), notes, ..workload });
    }
    let settings = read_settings(&mut lines)?;
    let workload = if ycsb::is_ycsb(&settings) {
        ycsb::parse(&name, &settings)
    } else {
        toml_file::parse(&name, &settings)
    }?;
    workload.check().map_err(|cause| Error::new(format!("{name}: {cause}")))?;
    Ok(workload)
}

/// The lines of a file of settings, each at its own line number.
fn read_settings(lines: &mut Lines<'_>) -> Result<String> {
    let (mut text, mut line, mut number) = (String::new(), Line::default(), 1);
    let mut first = None;
    while text.len() <= MAX_SETTINGS_BYTES && lines.read(&mut line)? {
        if first.is_none() && !matches!(line.text().first(), Some(b'#' | b'!')) {
            first = Some(line.clone());
        }
        text.extend((number..line.number).map(|_| '\n'));
        number = line.number;
        text.push_str(&String::from_utf8_lossy(&line.bytes));
    }
    // Nearly any line is a property to Java, so such a file is known only by the names in it.
    let is_setting = |line: &Line| line.text().contains(&b'=') || line.text().starts_with(b"[");
    if let Some(first) = first.filter(|first| !is_setting(first) && !ycsb::is_ycsb(&text)) {
        let cause = format!(
            "\"{}\" starts none of the known formats: TOML, YCSB properties, Redis MONITOR output, \
             a Twitter or Meta cache trace, or a recorded trace",
            excerpt(first.text())
        );
        return Err(Error::at_line(lines.name(), first.number, cause));
    }
    if text.len() > MAX_SETTINGS_BYTES {
        let cause = "the settings are longer than the limit of 1MiB";
        return Err(Error::at_line(lines.name(), number, cause));
    }
    if text.is_empty() {
        return Err(Error::new(format!("{} is empty", lines.name())));
    }
    Ok(text)
}
