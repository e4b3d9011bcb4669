//! Workloads in TOML. Every setting is optional, and an unknown one is an error.

use std::ops::RangeInclusive;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::operation::checked_weight;
use super::{Generated, Keys, Mix, Operation, Requests, Workload, limits};
use crate::text::excerpt;
use crate::text::units;
use crate::{Error, Result};

const SETTINGS: &str = "tenants, workers_per_tenant, records, value_bytes, keys, max_scan_rows, documents, \
                        durability, memory_budget, max_open_tenants, duration, think_time and [mix]";

/// A setting's lower-case name, the offset at which it stands, and its value.
type Entry<'a> = (String, usize, &'a DeValue<'a>);

pub(super) fn parse(name: &str, text: &str) -> Result<Workload> {
    let line_at = |offset: usize| text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    let fail =
        |offset: usize, cause: String| Error::at_line(name, line_at(offset) as u64 + 1, cause);
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.lines().nth(line_at(offset)).unwrap_or_default();
        fail(offset, format!("\"{}\" is not valid TOML: {}", excerpt(line), error.message()))
    })?;

    let mut generated = Generated::default();
    let mut workload = Workload::new(name, "toml", Requests::Generated(generated.clone()));
    let entries = entries_of(table.get_ref()).map_err(|(offset, cause)| fail(offset, cause))?;
    for (setting, offset, value) in &entries {
        if let ("mix", DeValue::Table(weights)) = (setting.as_str(), value) {
            generated.mix = mix(weights, *offset).map_err(|(offset, cause)| fail(offset, cause))?;
        } else {
            apply(setting, value, &mut workload, &mut generated)
                .map_err(|cause| fail(*offset, format!("{}: {cause}", excerpt(setting))))?;
        }
    }

    let find = |wanted: &str| entries.iter().find(|(setting, ..)| setting == wanted);
    if let Some((_, offset, DeValue::Array(counts))) = find("workers_per_tenant") {
        if find("tenants").is_some() && counts.len() != workload.tenants {
            let cause = format!(
                "workers_per_tenant: {} counts for {} tenants",
                counts.len(),
                workload.tenants
            );
            return Err(fail(*offset, cause));
        }
        workload.tenants = counts.len();
    }
    let records_offset = find("records").map_or(0, |(_, offset, _)| *offset);
    generated.check().map_err(|cause| fail(records_offset, format!("records: {cause}")))?;
    workload.requests = Requests::Generated(generated);
    Ok(workload)
}

fn entries_of<'a>(table: &'a DeTable<'a>) -> Result<Vec<Entry<'a>>, (usize, String)> {
    let mut entries: Vec<Entry<'a>> = table
        .iter()
        .map(|(key, value)| (key.get_ref().to_lowercase(), key.span().start, value.get_ref()))
        .collect();
    entries.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err((pair[1].1, format!("{}: set twice", excerpt(&pair[1].0))));
    }
    entries.sort_by_key(|(_, offset, _)| *offset);
    Ok(entries)
}

fn apply(
    setting: &str,
    value: &DeValue<'_>,
    workload: &mut Workload,
    generated: &mut Generated,
) -> Result<(), String> {
    match setting {
        "tenants" => workload.tenants = count(value, limits::TENANTS)?,
        "workers_per_tenant" => workload.workers_per_tenant = workers(value)?,
        "records" => generated.records = count(value, limits::RECORDS)?,
        "value_bytes" => generated.value_bytes = size(value, limits::VALUE_BYTES)?,
        "keys" => generated.keys = keys(string(value)?)?,
        "max_scan_rows" => generated.scan_rows.1 = count(value, limits::SCAN_ROWS)?,
        "documents" => workload.documents = value.as_bool().ok_or("expected true or false")?,
        "durability" => workload.durability = units::parse_durability(string(value)?)?,
        "memory_budget" => workload.memory_budget = size(value, limits::MEMORY_BUDGET)?,
        "max_open_tenants" => workload.max_open_tenants = count(value, limits::OPEN_TENANTS)?,
        "duration" => match duration(value)? {
            std::time::Duration::ZERO => return Err("it must be longer than 0s".to_owned()),
            duration => workload.duration = Some(duration),
        },
        "think_time" => workload.think_time = duration(value)?,
        "mix" => {
            return Err("expected a table of weights, as in [mix] and then read = 1".to_owned());
        }
        _ => return Err(format!("unknown setting; the settings are {SETTINGS}")),
    }
    Ok(())
}

fn mix(table: &DeTable<'_>, offset: usize) -> Result<Mix, (usize, String)> {
    let mut weights = Vec::new();
    for (name, offset, value) in entries_of(table)? {
        let fail = |cause: String| (offset, format!("mix.{}: {cause}", excerpt(&name)));
        let generated = || Operation::ALL.into_iter().take(Operation::GENERATED);
        let operation =
            generated().find(|operation| operation.name() == name).ok_or_else(|| {
                let known = Vec::from_iter(generated().map(Operation::name)).join(", ");
                fail(format!(
                    "unknown operation; they are {known}, and other settings go above [mix]"
                ))
            })?;
        let weight = match value {
            DeValue::Float(float) => {
                float.as_str().parse().map_err(|_| "expected a number".to_owned())
            }
            _ => integer(value).map(|weight| weight as f64),
        };
        weights.push((operation, weight.and_then(checked_weight).map_err(fail)?));
    }
    Mix::new(weights).map_err(|cause| (offset, format!("mix: {cause}")))
}

fn workers(value: &DeValue<'_>) -> Result<Vec<usize>, String> {
    match value {
        DeValue::Array(counts) if counts.is_empty() => Err("the list is empty".to_owned()),
        DeValue::Array(counts) => {
            counts.iter().map(Spanned::get_ref).map(|n| count(n, limits::WORKERS)).collect()
        }
        _ => Ok(vec![count(value, limits::WORKERS)?]),
    }
}

fn keys(name: &str) -> Result<Keys, String> {
    match name.to_lowercase().as_str() {
        "uniform" => Ok(Keys::Uniform),
        "zipfian" => Ok(Keys::Zipfian),
        "latest" => Ok(Keys::Latest),
        "one-shard" => Ok(Keys::OneShard),
        _ => {
            Err(format!("\"{}\" is none of uniform, zipfian, latest and one-shard", excerpt(name)))
        }
    }
}

fn integer(value: &DeValue<'_>) -> Result<i128, String> {
    let integer = value
        .as_integer()
        .ok_or_else(|| format!("expected a whole number, found a TOML {}", value.type_str()))?;
    i128::from_str_radix(integer.as_str(), integer.radix())
        .map_err(|_| "the number is far too large".to_owned())
}

fn count(value: &DeValue<'_>, range: RangeInclusive<usize>) -> Result<usize, String> {
    limits::within(integer(value)?, range)
}

fn size(value: &DeValue<'_>, range: RangeInclusive<usize>) -> Result<usize, String> {
    match value.as_str() {
        Some(text) => limits::within(units::parse_size(text)?, range),
        None => count(value, range),
    }
}

fn duration(value: &DeValue<'_>) -> Result<std::time::Duration, String> {
    units::parse_duration(value.as_str().ok_or("expected a duration in quotes, like \"10s\"")?)
}

fn string<'a>(value: &'a DeValue<'_>) -> Result<&'a str, String> {
    value
        .as_str()
        .ok_or_else(|| format!("expected text in quotes, found a TOML {}", value.type_str()))
}
