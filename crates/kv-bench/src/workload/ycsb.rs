//! YCSB's property files, with the defaults of its `CoreWorkload`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::distribution::{THETA, zeta};
use super::operation::checked_weight;
use super::properties::{self, Property};
use super::{Generated, Keys, Mix, Operation, Requests, Workload, limits};
use crate::text::excerpt;
use crate::text::units::ratio;
use crate::{Error, Result};

const PROPORTIONS: [(&str, Operation, f64); 6] = [
    ("readproportion", Operation::Read, 0.95),
    ("updateproportion", Operation::Update, 0.05),
    ("insertproportion", Operation::Create, 0.0),
    ("scanproportion", Operation::Scan, 0.0),
    ("readmodifywriteproportion", Operation::ReadModifyWrite, 0.0),
    ("deleteproportion", Operation::Delete, 0.0),
];

/// Properties that say nothing about the requests to a key-value store.
const IRRELEVANT: [&str; 6] = [
    "readallfields",
    "writeallfields",
    "table",
    "measurementtype",
    "histogram.buckets",
    "timeseries.granularity",
];

pub(super) fn is_ycsb(text: &str) -> bool {
    properties::read(text).filter_map(|property| name_of(&property).ok()).any(|name| {
        [
            "workload",
            "recordcount",
            "operationcount",
            "requestdistribution",
            "fieldcount",
            "fieldlength",
        ]
        .contains(&&*name)
            || PROPORTIONS.iter().any(|(known, ..)| name == *known)
    })
}

/// Java would take a name in another case for another property, and silently use the default.
fn name_of(property: &Property) -> Result<String, String> {
    Ok(property.name()?.trim().to_lowercase())
}

/// The properties not yet used, with their lines. As in Java, the last of a name wins.
struct Properties<'a> {
    file: &'a str,
    unused: BTreeMap<String, (u64, String)>,
}

impl Properties<'_> {
    fn take<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let Some((line, value)) = self.unused.remove(name) else { return Ok(None) };
        let value = Some(value.trim()).filter(|value| !value.is_empty());
        value
            .ok_or_else(|| "it has no value".to_owned())
            .and_then(parse)
            .map(Some)
            .map_err(|cause| Error::at_line(self.file, line, format!("{name}: {cause}")))
    }

    fn count(&mut self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        self.take(name, |value| {
            let count: i128 = value
                .parse()
                .map_err(|_| format!("\"{}\" is not a whole number", excerpt(value)))?;
            limits::within(count, range)
        })
    }

    /// A number from 0 to `most`, as a share of 1.
    fn fraction(&mut self, name: &str, most: f64, default: f64) -> Result<f64> {
        let parse = |value: &str| match number(value)? {
            fraction if (0.0..=most).contains(&fraction) => Ok(fraction),
            fraction => Err(format!("{fraction:?} is not from 0 to {most}")),
        };
        Ok(self.take(name, parse)?.unwrap_or(default) / most)
    }

    /// One of `choices`; the first by default.
    fn choice(&mut self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let parse = |value: &str| {
            let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(value));
            found
                .copied()
                .ok_or_else(|| format!("\"{}\" is none of {}", excerpt(value), choices.join(", ")))
        };
        Ok(self.take(name, parse)?.unwrap_or(choices[0]))
    }
}

fn number(value: &str) -> Result<f64, String> {
    value.parse().map_err(|_| format!("\"{}\" is not a number like 0.95", excerpt(value)))
}

pub(super) fn parse(file: &str, text: &str) -> Result<Workload> {
    let mut properties = Properties { file, unused: BTreeMap::new() };
    for property in properties::read(text) {
        let fail = |cause| Error::at_line(file, property.line, cause);
        let (name, value) = (name_of(&property).map_err(fail)?, property.value().map_err(fail)?);
        properties.unused.insert(name, (property.line, value));
    }
    properties.take("workload", |class| match class.to_lowercase().ends_with("coreworkload") {
        true => Ok(()),
        false => Err(format!("only CoreWorkload can be run, not \"{}\"", excerpt(class))),
    })?;

    let mut notes = Vec::new();
    let generated = generated(&mut properties, &mut notes)?;
    let mut workload = Workload::new(file, "ycsb", Requests::Generated(generated));
    workload.operation_count = properties
        .count("operationcount", limits::OPERATIONS)?
        .filter(|n| *n > 0)
        .map(|n| n as u64);
    let seconds = properties.count("maxexecutiontime", 0..=7 * 24 * 3600)?;
    workload.duration =
        seconds.filter(|seconds| *seconds > 0).map(|seconds| Duration::from_secs(seconds as u64));
    if let Some(threads) = properties.count("threadcount", limits::WORKERS)? {
        workload.workers_per_tenant = vec![threads];
    }
    let unused: Vec<String> = properties
        .unused
        .keys()
        .filter(|name| !IRRELEVANT.contains(&name.as_str()))
        .take(20)
        .map(excerpt)
        .collect();
    if !unused.is_empty() {
        notes.push(format!("Properties that have no effect here: {}.", unused.join(", ")));
    }
    Ok(Workload { notes, ..workload })
}

fn generated(properties: &mut Properties<'_>, notes: &mut Vec<String>) -> Result<Generated> {
    let file = properties.file;
    let fail = |setting: &str, cause: String| Error::new(format!("{file}: {setting}: {cause}"));
    let mut weights = Vec::new();
    for (name, operation, default) in PROPORTIONS {
        weights.push((
            operation,
            properties.take(name, |value| checked_weight(number(value)?))?.unwrap_or(default),
        ));
    }
    let fields = properties.count("fieldcount", limits::VALUE_BYTES)?.unwrap_or(10);
    let mut field_bytes = properties.count("fieldlength", limits::VALUE_BYTES)?.unwrap_or(100);
    let lengths =
        properties.choice("fieldlengthdistribution", &["constant", "uniform", "zipfian"])?;
    if lengths != "constant" {
        field_bytes =
            if lengths == "uniform" { field_bytes.div_ceil(2) } else { zipfian_mean(field_bytes) };
        notes.push(format!(
            "Every field has the mean of the {lengths} field lengths, {field_bytes} bytes."
        ));
    }
    let longest_scan = properties.count("maxscanlength", limits::SCAN_ROWS)?.unwrap_or(1000);
    let generated = Generated {
        mix: Mix::new(weights).map_err(|cause| fail("the proportions", cause))?,
        records: properties.count("recordcount", limits::RECORDS)?.unwrap_or(1000),
        value_bytes: limits::within(fields.saturating_mul(field_bytes), limits::VALUE_BYTES)
            .map_err(|cause| fail("fieldcount × fieldlength", cause))?,
        keys: keys(properties)?,
        ordered: properties.choice("insertorder", &["hashed", "ordered"])? == "ordered",
        scan_rows: (
            properties.count("minscanlength", 1..=longest_scan)?.unwrap_or(1),
            longest_scan,
        ),
        zipfian_scans: properties.choice("scanlengthdistribution", &["uniform", "zipfian"])?
            == "zipfian",
    };
    generated.check().map_err(|cause| fail("recordcount", cause))?;
    Ok(generated)
}

fn keys(properties: &mut Properties<'_>) -> Result<Keys> {
    let names = ["uniform", "zipfian", "latest", "sequential", "hotspot", "exponential"];
    Ok(match properties.choice("requestdistribution", &names)? {
        "zipfian" => Keys::Zipfian,
        "latest" => Keys::Latest,
        "sequential" => Keys::Sequential,
        "hotspot" => Keys::Hotspot {
            records: properties.fraction("hotspotdatafraction", 1.0, 0.2)?,
            requests: properties.fraction("hotspotopnfraction", 1.0, 0.8)?,
        },
        "exponential" => Keys::Exponential {
            records: properties.fraction("exponential.frac", 1.0, 6.0 / 7.0)?,
            requests: properties.fraction("exponential.percentile", 100.0, 95.0)?,
        },
        _ => Keys::Uniform,
    })
}

fn zipfian_mean(most: usize) -> usize {
    ratio(zeta(most as u64, THETA - 1.0), zeta(most as u64, THETA)).round() as usize
}
