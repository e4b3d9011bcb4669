//! JSON Patch (RFC 6902), JSON Merge Patch (RFC 7396), and additions to numbers.
//!
//! The `json-patch` crate cannot serve here, as it edits a `serde_json::Value`. That rewrites what a
//! patch does not touch: it rounds long integers, turns `1.10` into `1.1`, and sorts the fields.

use std::ops::Range;

use serde::Serialize;

use super::names::{self, Names};
use super::order::key_of;
use super::path::position;
use super::sum::sum;
use super::text::{self, Json, MAX_DEPTH, MAX_DOCUMENT_BYTES, Type, invalid};
use super::tree::{Object, Tree};
use crate::{Error, ErrorKind, Result};

/// How much one patch may copy, move and test. Each `copy` can double a document.
const MAX_HANDLED_BYTES: usize = 8 * MAX_DOCUMENT_BYTES;

/// A change to part of a document. What it does not touch keeps its exact text.
///
/// ```
/// use data_bridge_kv::Patch;
/// use serde_json::json;
///
/// let rename = Patch::merge(&json!({"name": "Ada", "nickname": null}))?;
/// let tag = Patch::operations(&json!([{"op": "add", "path": "/tags/-", "value": "admin"}]))?;
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Patch {
    text: Vec<u8>,
    /// `None` for a merge patch.
    operations: Option<Vec<Operation>>,
}

#[derive(Clone, Debug)]
struct Operation {
    action: Action,
    path: Pointer,
}

/// A range is where the operation's value stands in the patch's text.
#[derive(Clone, Debug)]
enum Action {
    Add(Range<usize>),
    Replace(Range<usize>),
    Test(Range<usize>),
    Increment(Range<usize>),
    Remove,
    Move(Pointer),
    Copy(Pointer),
}

#[derive(Clone, Debug)]
struct Pointer {
    text: String,
    parts: Vec<String>,
}

impl Patch {
    /// A JSON Patch (RFC 6902): an array of `add`, `remove`, `replace`, `move`, `copy` and `test`.
    pub fn operations<T: Serialize + ?Sized>(operations: &T) -> Result<Patch> {
        let Patch { text, .. } = Patch::merge(operations)?;
        let list = Json::new(&text);
        if list.kind() != Type::Array {
            return Err(invalid(format!("a JSON Patch is an array of operations, not {list}")));
        }
        let parse = |(at, item)| Operation::parse(item, &text).map_err(|cause| at_step(at, &cause));
        let operations = list.items().enumerate().map(parse).collect::<Result<_>>()?;
        Ok(Patch { text, operations: Some(operations) })
    }

    /// A JSON Merge Patch (RFC 7396): its members replace the document's, and `null` removes one.
    pub fn merge<T: Serialize + ?Sized>(changes: &T) -> Result<Patch> {
        let mut text = Vec::new();
        text::serialize("patch", changes, &mut text)?;
        Ok(Patch { text, operations: None })
    }

    /// Adds to numbers, as MongoDB's `$inc` does: `{"views": 1, "stock.tea": -2}`. Each name is a
    /// dotted path, and a field that is missing starts at 0. A field that holds anything but a
    /// number is `InvalidInput`.
    pub fn increment<T: Serialize + ?Sized>(amounts: &T) -> Result<Patch> {
        let Patch { text, .. } = Patch::merge(amounts)?;
        let amounts = Json::new(&text);
        let is_number = |(_, amount): (Json, Json)| amount.kind() == Type::Number;
        if amounts.kind() != Type::Object || !amounts.members().all(is_number) {
            return Err(invalid(format!(
                r#"an increment gives a number for each field, as {{"views": 1}} does, and {amounts} does not"#
            )));
        }
        let parse = |(field, amount): (Json, Json)| {
            let field = names::canonical(&field.string_lossy())?.into_owned();
            let path =
                Pointer { parts: Names::of(&field).map(String::from).collect(), text: field };
            Ok(Operation { action: Action::Increment(place_in(&text, amount)), path })
        };
        let operations = amounts.members().map(parse).collect::<Result<_>>()?;
        Ok(Patch { text, operations: Some(operations) })
    }

    /// Appends the patched `document` to `out`.
    pub(crate) fn apply(&self, document: Json, out: &mut Vec<u8>) -> Result<()> {
        let mut editor = Editor { root: Tree::of(document), patch: &self.text, handled_bytes: 0 };
        match &self.operations {
            None => merge(&mut editor.root, Json::new(&self.text)),
            Some(operations) => {
                for (at, operation) in operations.iter().enumerate() {
                    editor.apply(operation).map_err(|cause| at_step(at, &cause))?;
                }
            }
        }
        let start = out.len();
        editor.root.write(out);
        text::check_limits("patched document", Json::new(&out[start..]))
    }
}

impl Operation {
    fn parse(item: Json, patch: &[u8]) -> Result<Operation> {
        let member = |name: &str| {
            let mut named = item.members().filter(|(key, _)| *key.string() == *name.as_bytes());
            match (item.kind(), named.next(), named.next()) {
                (Type::Object, Some((_, value)), None) => Ok(value),
                (Type::Object, _, Some(_)) => {
                    Err(invalid(format!("{item} has more than one {name:?}")))
                }
                _ => Err(invalid(format!("{item} has no {name:?}"))),
            }
        };
        let value = || member("value").map(|value| place_in(patch, value));
        let op = member("op")?;
        let action = match (op.kind(), &*op.string()) {
            (Type::String, b"add") => Action::Add(value()?),
            (Type::String, b"replace") => Action::Replace(value()?),
            (Type::String, b"test") => Action::Test(value()?),
            (Type::String, b"remove") => Action::Remove,
            (Type::String, b"move") => Action::Move(Pointer::parse(member("from")?)?),
            (Type::String, b"copy") => Action::Copy(Pointer::parse(member("from")?)?),
            _ => {
                let known = "add, remove, replace, move, copy or test";
                return Err(invalid(format!("the op {op} is not one of {known}")));
            }
        };
        Ok(Operation { action, path: Pointer::parse(member("path")?)? })
    }
}

/// Where `value`, which is a part of `patch`, stands in it.
fn place_in(patch: &[u8], value: Json) -> Range<usize> {
    let start = value.bytes().as_ptr().addr() - patch.as_ptr().addr();
    start..start + value.bytes().len()
}

impl Pointer {
    fn parse(pointer: Json) -> Result<Pointer> {
        let text = pointer.string_lossy().into_owned();
        let rooted = text.is_empty() || text.starts_with('/');
        let escaped = text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
        if pointer.kind() != Type::String || !rooted || !escaped {
            return Err(invalid(format!(
                r#"{pointer} is not a JSON Pointer; write it like "/a/0/b", with ~0 for ~ and ~1 for /"#
            )));
        }
        let unescape = |part: &str| part.replace("~1", "/").replace("~0", "~");
        Ok(Pointer { parts: text.split('/').skip(1).map(unescape).collect(), text })
    }

    fn missing(&self) -> Error {
        invalid(format!("the document has no place {:?}", self.text))
    }
}

struct Editor<'a> {
    root: Tree<'a>,
    patch: &'a [u8],
    handled_bytes: usize,
}

impl<'a> Editor<'a> {
    fn apply(&mut self, Operation { action, path }: &Operation) -> Result<()> {
        let patch = self.patch;
        let value = |range: &Range<usize>| Json::new(&patch[range.clone()]);
        match action {
            Action::Add(range) => self.add(path, fitting(path, value(range)).map(Tree::of)?),
            Action::Replace(range) => {
                *self.find(path, &path.parts)? = Tree::of(fitting(path, value(range))?);
                Ok(())
            }
            Action::Increment(range) => self.increment(path, value(range)),
            Action::Remove => self.remove(path),
            Action::Test(range) => {
                let (found, expected) = (self.text_at(path)?, value(range));
                let found = Json::new(&found);
                if key_of(found) == key_of(expected) {
                    return Ok(());
                }
                let message = format!("the test of {:?} found {found}, not {expected}", path.text);
                Err(Error::new(ErrorKind::Conflict, message))
            }
            Action::Move(from) if from.parts == path.parts => {
                self.find(from, &from.parts).map(drop)
            }
            Action::Move(from) if path.parts.starts_with(&from.parts) => {
                Err(invalid(format!("{:?} cannot be moved into itself", from.text)))
            }
            Action::Move(from) | Action::Copy(from) => {
                let text = self.text_at(from)?;
                fitting(path, Json::new(&text))?;
                if let Action::Move(_) = action {
                    self.remove(from)?;
                }
                self.add(path, Tree::Text(text.into()))
            }
        }
    }

    fn find(&mut self, pointer: &Pointer, parts: &[String]) -> Result<&mut Tree<'a>> {
        let found = parts.iter().try_fold(&mut self.root, |tree, part| match tree.open() {
            Tree::Object(object) => object.get(part.as_bytes()),
            Tree::Array(elements) => elements.get_mut(position(part)?),
            Tree::Text(_) => None,
        });
        found.ok_or_else(|| pointer.missing())
    }

    fn text_at(&mut self, pointer: &Pointer) -> Result<Vec<u8>> {
        let text = self.find(pointer, &pointer.parts)?.to_text();
        self.handled_bytes += text.len();
        if self.handled_bytes > MAX_HANDLED_BYTES {
            let message = "the patch copies, moves or tests more than 128 MiB; split it";
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(text)
    }

    fn add(&mut self, pointer: &Pointer, value: Tree<'a>) -> Result<()> {
        let Some((last, parents)) = pointer.parts.split_last() else {
            self.root = value;
            return Ok(());
        };
        match self.find(pointer, parents)?.open() {
            Tree::Object(object) => *object.slot_named(last) = value,
            Tree::Array(elements) if last == "-" => elements.push_back(value),
            Tree::Array(elements) => {
                let at = position(last).filter(|&at| at <= elements.len());
                elements.insert(at.ok_or_else(|| pointer.missing())?, value);
            }
            Tree::Text(_) => return Err(pointer.missing()),
        }
        Ok(())
    }

    fn increment(&mut self, pointer: &Pointer, amount: Json) -> Result<()> {
        if pointer.parts.len() > MAX_DEPTH {
            return Err(too_deep());
        }
        let mut tree = &mut self.root;
        for (depth, part) in pointer.parts.iter().enumerate() {
            tree = match tree.open() {
                Tree::Object(object) => {
                    let is_new = object.get(part.as_bytes()).is_none();
                    let slot = object.slot_named(part);
                    if is_new {
                        let is_last = depth + 1 == pointer.parts.len();
                        *slot = Tree::of(Json::new(if is_last { b"0" } else { b"{}" }));
                    }
                    Some(slot)
                }
                Tree::Array(elements) => position(part).and_then(|at| elements.get_mut(at)),
                Tree::Text(_) => None,
            }
            .ok_or_else(|| pointer.missing())?;
        }
        let sum = sum(Json::new(&tree.to_text()), amount);
        let sum =
            sum.map_err(|cause| invalid(format!("cannot add to {:?}: {cause}", pointer.text)))?;
        *tree = Tree::Text(sum.into_bytes().into());
        Ok(())
    }

    fn remove(&mut self, pointer: &Pointer) -> Result<()> {
        let Some((last, parents)) = pointer.parts.split_last() else {
            return Err(invalid("a patch cannot remove the whole document; delete it instead"));
        };
        let removed = match self.find(pointer, parents)?.open() {
            Tree::Object(object) => object.remove(last.as_bytes()),
            Tree::Array(elements) => position(last).and_then(|at| elements.remove(at)),
            Tree::Text(_) => None,
        };
        removed.map(drop).ok_or_else(|| pointer.missing())
    }
}

/// Holding every step to the depth limit bounds the recursion over the tree.
fn fitting<'a>(place: &Pointer, value: Json<'a>) -> Result<Json<'a>> {
    if value.is_deeper_than(MAX_DEPTH.saturating_sub(place.parts.len())) {
        return Err(too_deep());
    }
    Ok(value)
}

fn too_deep() -> Error {
    Error::new(
        ErrorKind::TooLarge,
        format!("the document would be nested more than {MAX_DEPTH} deep"),
    )
}

fn merge<'a>(target: &mut Tree<'a>, changes: Json<'a>) {
    if changes.kind() != Type::Object {
        *target = Tree::of(changes);
        return;
    }
    let mut object = match target.open() {
        Tree::Object(object) => std::mem::take(object),
        _ => Object::default(),
    };
    for (name, change) in changes.members() {
        if change.kind() == Type::Null {
            object.remove(&name.string());
        } else {
            merge(object.slot(name), change);
        }
    }
    *target = Tree::Object(object);
}

fn at_step(at: usize, cause: &Error) -> Error {
    Error::new(cause.kind(), format!("operation {} of the patch: {cause}", at + 1))
}
