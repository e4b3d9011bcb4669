//! Filters: MongoDB's query JSON, parsed once and then matched against documents in place.

use std::cmp::Ordering;

use smallvec::SmallVec;

use crate::document::json::order::{Key, NO_ELEMENTS, key_of};
use crate::document::json::path::{self, Reached};
use crate::document::json::{Json, Type, invalid, names};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Field(String, Test),
}

/// Holds for a field if it holds for any value there, or for any element of such a value.
#[derive(Clone, Debug)]
pub(super) enum Test {
    Exists,
    /// `values` is sorted. An index holds elements, not whole arrays, so `first_elements` has the
    /// key under which each array among the values is found.
    OneOf {
        values: SmallVec<[Key; 1]>,
        first_elements: Vec<Key>,
    },
    /// The value has the type of `bound` and lies on that `side` of it.
    Beyond {
        bound: Key,
        side: Ordering,
        inclusive: bool,
    },
}

impl Filter {
    pub(super) fn parse(filter: Json) -> Result<Filter> {
        if filter.kind() != Type::Object {
            return Err(invalid(format!(
                r#"a filter is a JSON object such as {{"field": 1}}, not {filter}"#
            )));
        }
        all(filter.members().map(|(name, operand)| match &*name.string_lossy() {
            "$and" => all(branches("$and", operand)?),
            "$or" => branches("$or", operand)?.collect::<Result<_>>().map(Filter::Any),
            "$not" => Filter::parse(operand).map(not),
            operator if operator.starts_with('$') => Err(unknown(operator, "in place of a field")),
            field => {
                let field = names::canonical(field)?;
                if has_operators(operand) {
                    operators(&field, operand)
                } else {
                    Ok(Filter::Field(field.into_owned(), Test::one_of([operand])))
                }
            }
        }))
    }

    pub(super) fn matches(&self, document: Json) -> bool {
        match self {
            Filter::All(parts) => parts.iter().all(|part| part.matches(document)),
            Filter::Any(parts) => parts.iter().any(|part| part.matches(document)),
            Filter::Not(part) => !part.matches(document),
            Filter::Field(field, test) => path::any(document, field, |found| test.holds(found)),
        }
    }

    /// The conditions that must all hold.
    pub(super) fn conjuncts(&self) -> &[Filter] {
        match self {
            Filter::All(parts) => parts,
            single => std::slice::from_ref(single),
        }
    }
}

impl Test {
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

    fn holds(&self, found: Reached) -> bool {
        match found {
            Reached::Missing => !matches!(self, Test::Exists) && self.accepts(Json::NULL),
            Reached::Member(array) if array.kind() == Type::Array => {
                self.accepts(array) || array.items().any(|element| self.accepts(element))
            }
            Reached::Member(value) | Reached::Element(value) => self.accepts(value),
        }
    }

    fn accepts(&self, value: Json) -> bool {
        let tag = value.kind() as u8;
        match self {
            Test::Exists => true,
            Test::OneOf { values, .. } => {
                values.binary_search_by_key(&tag, |key| key[0]).is_ok()
                    && values.binary_search(&key_of(value)).is_ok()
            }
            Test::Beyond { bound, side, inclusive } => {
                bound[0] == tag && {
                    let found = key_of(value).cmp(bound);
                    found == *side || *inclusive && found.is_eq()
                }
            }
        }
    }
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

fn branches(operator: &str, list: Json) -> Result<impl Iterator<Item = Result<Filter>>> {
    if list.kind() != Type::Array || list.items().next().is_none() {
        return Err(invalid(format!(
            "{operator} takes an array of one or more filters, not {list}"
        )));
    }
    Ok(list.items().map(Filter::parse))
}

fn has_operators(value: Json) -> bool {
    value.kind() == Type::Object && value.members().any(|(name, _)| name.string().starts_with(b"$"))
}

fn operators(field: &str, object: Json) -> Result<Filter> {
    all(object.members().map(|(name, operand)| operator(field, &name.string_lossy(), operand)))
}

fn operator(field: &str, name: &str, operand: Json) -> Result<Filter> {
    let on_field = |test: Test| Filter::Field(field.to_owned(), test);
    let beyond = |side: Ordering, inclusive: bool| {
        on_field(Test::Beyond { bound: key_of(operand), side, inclusive })
    };
    let needs = |what: &str| invalid(format!("{name} on {field:?} takes {what}, not {operand}"));
    Ok(match name {
        "$eq" => on_field(Test::one_of([operand])),
        "$ne" => not(on_field(Test::one_of([operand]))),
        "$gt" => beyond(Ordering::Greater, false),
        "$gte" => beyond(Ordering::Greater, true),
        "$lt" => beyond(Ordering::Less, false),
        "$lte" => beyond(Ordering::Less, true),
        "$in" | "$nin" if operand.kind() != Type::Array || operand.items().any(has_operators) => {
            return Err(needs("an array of values"));
        }
        "$in" => on_field(Test::one_of(operand.items())),
        "$nin" => not(on_field(Test::one_of(operand.items()))),
        "$exists" => match operand.bytes() {
            b"true" | b"1" => on_field(Test::Exists),
            b"false" | b"0" => not(on_field(Test::Exists)),
            _ => return Err(needs("true or false")),
        },
        "$not" if has_operators(operand) => not(operators(field, operand)?),
        "$not" => return Err(needs(r#"an object of operators such as {"$eq": 1}"#)),
        _ => return Err(unknown(name, &format!("on the field {field:?}"))),
    })
}

fn unknown(operator: &str, place: &str) -> Error {
    invalid(format!(
        "unknown operator {operator:?} {place}; a field takes $eq, $ne, $gt, $gte, $lt, $lte, $in, \
         $nin, $exists and $not, and whole filters combine with $and, $or and $not"
    ))
}
