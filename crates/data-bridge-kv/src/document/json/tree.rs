//! A JSON value that is taken apart only along the paths that are edited. The rest keeps its text.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use super::text::{Json, Type};

pub(super) enum Tree<'a> {
    Text(Cow<'a, [u8]>),
    Array(VecDeque<Tree<'a>>),
    Object(Object<'a>),
}

#[derive(Default)]
pub(super) struct Object<'a> {
    members: BTreeMap<Vec<u8>, Member<'a>>,
    next_rank: usize,
}

struct Member<'a> {
    /// Its place among the members when they are written.
    rank: usize,
    quoted_name: Vec<u8>,
    value: Tree<'a>,
}

impl<'a> Tree<'a> {
    pub(super) fn of(value: Json<'a>) -> Tree<'a> {
        Tree::Text(Cow::Borrowed(value.bytes()))
    }

    /// Takes the outermost array or object apart, if that is what this is.
    pub(super) fn open(&mut self) -> &mut Tree<'a> {
        let opened = match &*self {
            Tree::Text(Cow::Borrowed(text)) => split(Json::new(text), Tree::of),
            Tree::Text(Cow::Owned(text)) => {
                split(Json::new(text), |part| Tree::Text(part.bytes().to_vec().into()))
            }
            _ => None,
        };
        if let Some(opened) = opened {
            *self = opened;
        }
        self
    }

    pub(super) fn to_text(&self) -> Vec<u8> {
        let mut text = Vec::new();
        self.write(&mut text);
        text
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        match self {
            Tree::Text(text) => out.extend_from_slice(text),
            Tree::Array(elements) => write_list(*b"[]", elements, out, Tree::write),
            Tree::Object(object) => {
                let mut members: Vec<&Member> = object.members.values().collect();
                members.sort_unstable_by_key(|member| member.rank);
                write_list(*b"{}", members, out, |member, out| {
                    out.extend_from_slice(&member.quoted_name);
                    out.push(b':');
                    member.value.write(out);
                });
            }
        }
    }
}

impl<'a> Object<'a> {
    pub(super) fn get(&mut self, name: &[u8]) -> Option<&mut Tree<'a>> {
        self.members.get_mut(name).map(|member| &mut member.value)
    }

    /// The member called `quoted_name`, added at the end as null if there is none.
    pub(super) fn slot(&mut self, quoted_name: Json) -> &mut Tree<'a> {
        self.next_rank += 1;
        let member = self.members.entry(quoted_name.string().into_owned()).or_insert_with(|| {
            let quoted_name = quoted_name.bytes().to_vec();
            Member { rank: self.next_rank, quoted_name, value: Tree::of(Json::NULL) }
        });
        &mut member.value
    }

    /// As [`Object::slot`], for a name that is not quoted yet.
    pub(super) fn slot_named(&mut self, name: &str) -> &mut Tree<'a> {
        self.slot(Json::new(serde_json::Value::from(name).to_string().as_bytes()))
    }

    pub(super) fn remove(&mut self, name: &[u8]) -> Option<Tree<'a>> {
        self.members.remove(name).map(|member| member.value)
    }
}

fn split<'a, 'b>(value: Json<'b>, leaf: impl Fn(Json<'b>) -> Tree<'a>) -> Option<Tree<'a>> {
    match value.kind() {
        Type::Array => Some(Tree::Array(value.items().map(leaf).collect())),
        Type::Object => {
            let mut object = Object::default();
            value.members().for_each(|(name, member)| *object.slot(name) = leaf(member));
            Some(Tree::Object(object))
        }
        _ => None,
    }
}

pub(super) fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (at, item) in items.into_iter().enumerate() {
        if at > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}
