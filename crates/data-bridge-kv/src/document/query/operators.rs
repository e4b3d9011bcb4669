//! Reads MongoDB's query JSON into a [`Filter`].
//!
//! No index serves `$all`, `$elemMatch` or `$regex` as such. Each is joined with the plain conditions
//! that follow from it, which change no answer and which an index can serve.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::filter::{Filter, Test};
use super::pattern;
use crate::document::index::entry::AFTER;
use crate::document::json::order::{Key, NO_ELEMENTS, is_vacant, key_of, string_prefix};
use crate::document::json::{Json, Type, invalid, names, path};
use crate::{Error, Result};

/// Each takes time and memory to compile.
const MAX_PATTERNS: usize = 32;

pub(super) fn parse(filter: Json) -> Result<Filter> {
    Parser { patterns: 0, is_in_element: false }.filter(filter)
}

struct Parser {
    patterns: usize,
    /// Whether it is within an `$elemMatch`. What follows from another in there need not hold for
    /// the element itself.
    is_in_element: bool,
}

impl Parser {
    fn filter(&mut self, filter: Json) -> Result<Filter> {
        if filter.kind() != Type::Object {
            return Err(invalid(format!(
                r#"a filter is a JSON object such as {{"field": 1}}, not {filter}"#
            )));
        }
        all(filter.members().map(|(name, operand)| match &*name.string_lossy() {
            "$and" => all(branches("$and", operand)?.map(|branch| self.filter(branch))),
            "$or" => branches("$or", operand)?
                .map(|it| self.filter(it))
                .collect::<Result<_>>()
                .map(Filter::Any),
            "$not" => self.filter(operand).map(not),
            operator if operator.starts_with('$') => Err(unknown(operator, "in place of a field")),
            field => {
                let field = names::canonical(field)?;
                if has_operators(operand) {
                    self.operators(&field, operand)
                } else {
                    Ok(Filter::Field(field.into_owned(), one_of([operand])))
                }
            }
        }))
    }

    fn operators(&mut self, field: &str, object: Json) -> Result<Filter> {
        all(object.members().map(|(name, operand)| match &*name.string_lossy() {
            "$regex" => self.regex(field, operand, object.member("$options")),
            "$options" if object.member("$regex").is_some() => Ok(Filter::All(Vec::new())),
            "$options" => Err(invalid(format!("$options on {field:?} needs a $regex beside it"))),
            name => self.operator(field, name, operand),
        }))
    }

    fn operator(&mut self, field: &str, name: &str, operand: Json) -> Result<Filter> {
        let on_field = |test: Test| Filter::Field(field.to_owned(), test);
        let beyond = |side: Ordering, inclusive: bool| {
            on_field(Test::Beyond { bound: key_of(operand), side, inclusive })
        };
        let needs =
            |what: &str| invalid(format!("{name} on {field:?} takes {what}, not {operand}"));
        let is_list = operand.kind() == Type::Array;
        Ok(match name {
            "$eq" => on_field(one_of([operand])),
            "$ne" => not(on_field(one_of([operand]))),
            "$gt" => beyond(Ordering::Greater, false),
            "$gte" => beyond(Ordering::Greater, true),
            "$lt" => beyond(Ordering::Less, false),
            "$lte" => beyond(Ordering::Less, true),
            "$all" if is_list && operand.items().next().is_none() => on_field(one_of([])),
            "$all" if is_list && operand.items().all(is_element_match) => {
                all(operand.items().map(|item| self.operators(field, item)))?
            }
            "$in" | "$nin" | "$all" if !is_list || operand.items().any(has_operators) => {
                return Err(needs("an array of values"));
            }
            "$in" => on_field(one_of(operand.items())),
            "$nin" => not(on_field(one_of(operand.items()))),
            "$all" => every(field, operand),
            "$size" => on_field(Test::Size(
                size(operand).ok_or_else(|| needs("a whole number from 0 on"))?,
            )),
            "$elemMatch" if operand.kind() == Type::Object => self.element_match(field, operand)?,
            "$elemMatch" => return Err(needs(r#"an object such as {"$gt": 1} or {"name": "a"}"#)),
            "$exists" => match operand.bytes() {
                b"true" | b"1" => on_field(Test::Exists),
                b"false" | b"0" => not(on_field(Test::Exists)),
                _ => return Err(needs("true or false")),
            },
            "$not" if has_operators(operand) => not(self.operators(field, operand)?),
            "$not" => return Err(needs(r#"an object of operators such as {"$eq": 1}"#)),
            _ => return Err(unknown(name, &format!("on the field {field:?}"))),
        })
    }

    fn regex(&mut self, field: &str, pattern: Json, options: Option<Json>) -> Result<Filter> {
        if let Some(other) =
            options.into_iter().chain([pattern]).find(|it| it.kind() != Type::String)
        {
            return Err(invalid(format!(
                "$regex and $options on {field:?} take strings, not {other}"
            )));
        }
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(invalid(format!(
                "a filter has at most {MAX_PATTERNS} of $regex; join them with |"
            )));
        }
        let (pattern, options) =
            (pattern.string_lossy(), options.map(Json::string_lossy).unwrap_or_default());
        let mut tests = vec![Test::Pattern(pattern::compile(&pattern, &options)?)];
        if let start @ [_, ..] = pattern::fixed_start(&pattern, &options).as_bytes() {
            let least = string_prefix(start);
            let bound = least.iter().copied().chain([AFTER]).collect();
            tests.push(Test::Within(vec![
                Test::Beyond { bound: least, side: Ordering::Greater, inclusive: true },
                Test::Beyond { bound, side: Ordering::Less, inclusive: false },
            ]));
        }
        all(tests.into_iter().map(|test| Ok(Filter::Field(field.to_owned(), test))))
    }

    fn element_match(&mut self, field: &str, operand: Json) -> Result<Filter> {
        let first = operand.members().next().map(|(name, _)| name.string()).unwrap_or_default();
        let is_on_value = first.starts_with(b"$") && !matches!(&*first, b"$and" | b"$or");
        let was_nested = std::mem::replace(&mut self.is_in_element, true);
        let inner =
            if is_on_value { self.operators(field, operand)? } else { self.filter(operand)? };
        self.is_in_element = was_nested;
        let implied = inner.conjuncts().iter().filter_map(|condition| {
            let Filter::Field(inner_field, test) = condition else { return None };
            let is_present = |key: &Key| !is_vacant(key);
            let needs_value = match test {
                Test::OneOf { values, .. } => values.iter().all(is_present),
                Test::Beyond { bound, .. } => is_present(bound),
                _ => false,
            };
            let whole =
                if is_on_value { field.to_owned() } else { format!("{field}.{inner_field}") };
            let is_plain = names::is_plain(field)
                && names::is_plain(inner_field)
                && !path::has_position(&whole);
            (needs_value && is_plain && !was_nested).then(|| Filter::Field(whole, test.clone()))
        });
        let mut implied = Vec::from_iter(implied);
        let bounds = Vec::from_iter(implied.iter().filter_map(|condition| match condition {
            Filter::Field(_, bound @ Test::Beyond { .. }) => Some(bound.clone()),
            _ => None,
        }));
        if is_on_value && bounds.len() > 1 {
            implied.insert(0, Filter::Field(field.to_owned(), Test::Within(bounds)));
        }
        let test = if is_on_value { Test::SomeValue } else { Test::SomeObject };
        all([Filter::Field(field.to_owned(), test(Box::new(inner)))]
            .into_iter()
            .chain(implied)
            .map(Ok))
    }
}

fn one_of<'a>(operands: impl IntoIterator<Item = Json<'a>>) -> Test {
    let (mut values, mut first_elements) = (SmallVec::<[Key; 1]>::new(), Vec::new());
    for operand in operands {
        values.push(key_of(operand));
        if operand.kind() == Type::Array {
            let first = operand.items().next();
            first_elements.push(first.map_or_else(|| Key::from_slice(&[NO_ELEMENTS]), key_of));
        }
    }
    values.sort_unstable();
    Test::OneOf { values, first_elements }
}

fn every(field: &str, list: Json) -> Filter {
    let first = Filter::Field(field.to_owned(), one_of(list.items().take(1)));
    let mut values = Vec::from_iter(list.items().map(key_of));
    values.sort_unstable();
    values.dedup();
    if values.len() == 1 {
        first
    } else {
        Filter::All(vec![first, Filter::Every(field.to_owned(), values)])
    }
}

fn size(operand: Json) -> Option<usize> {
    let size: f64 = str::from_utf8(operand.bytes()).ok()?.parse().ok()?;
    (size >= 0.0 && size.fract() == 0.0).then_some(size as usize)
}

/// Joins `parts` with "and", keeping the result flat so that the planner sees every condition.
fn all(parts: impl Iterator<Item = Result<Filter>>) -> Result<Filter> {
    let mut flat = SmallVec::<[Filter; 1]>::new();
    for part in parts {
        match part? {
            Filter::All(inner) => flat.extend(inner),
            other => flat.push(other),
        }
    }
    Ok(if flat.len() == 1 { flat.remove(0) } else { Filter::All(flat.into_vec()) })
}

fn not(filter: Filter) -> Filter {
    Filter::Not(Box::new(filter))
}

fn branches<'a>(
    operator: &str,
    list: Json<'a>,
) -> Result<impl Iterator<Item = Json<'a>> + use<'a>> {
    if list.kind() != Type::Array || list.items().next().is_none() {
        return Err(invalid(format!(
            "{operator} takes an array of one or more filters, not {list}"
        )));
    }
    Ok(list.items())
}

fn has_operators(value: Json) -> bool {
    value.kind() == Type::Object && value.members().any(|(name, _)| name.string().starts_with(b"$"))
}

fn is_element_match(value: Json) -> bool {
    has_operators(value) && value.members().all(|(name, _)| *name.string() == *b"$elemMatch")
}

fn unknown(operator: &str, place: &str) -> Error {
    invalid(format!(
        "unknown operator {operator:?} {place}; a field takes $eq, $ne, $gt, $gte, $lt, $lte, $in, \
         $nin, $all, $elemMatch, $size, $regex, $exists and $not, and whole filters combine with $and, \
         $or and $not"
    ))
}
