//! How a path is spelled.
//!
//! A plain path is names with a dot between them, and no other character is special in it. A path
//! that starts with a dot may also put a name in brackets, where `]]` stands for `]`, and so can
//! name any field: `.flower.[petal.length]`. No plain path starts with a dot, so the two never meet.

use std::borrow::Cow;

use super::text::invalid;
use crate::Result;

const MAX_PATH_BYTES: usize = 1024;

/// The names in a path, first to last.
#[derive(Clone)]
pub(crate) struct Names<'a> {
    rest: Option<&'a str>,
    has_brackets: bool,
}

impl<'a> Names<'a> {
    /// The names end early in a path that [`canonical`] would refuse for its brackets.
    pub(crate) fn of(path: &'a str) -> Names<'a> {
        Names { rest: Some(path.strip_prefix('.').unwrap_or(path)), has_brackets: !is_plain(path) }
    }

    /// The text of the names that are still to come.
    pub(crate) fn rest(&self) -> Option<&'a str> {
        self.rest
    }
}

impl<'a> Iterator for Names<'a> {
    type Item = Cow<'a, str>;

    fn next(&mut self) -> Option<Cow<'a, str>> {
        let text = self.rest?;
        let (name, after) = match text.strip_prefix('[') {
            Some(inside) if self.has_brackets => split_bracketed(inside)?,
            _ => {
                let (name, after) = text.split_at(text.find('.').unwrap_or(text.len()));
                (Cow::Borrowed(name), after)
            }
        };
        self.rest = after.strip_prefix('.');
        Some(name)
    }
}

/// The name that follows an opening bracket, and the text after its closing one.
fn split_bracketed(inside: &str) -> Option<(Cow<'_, str>, &str)> {
    let mut end = inside.find(']')?;
    while inside[end..].starts_with("]]") {
        end += 2 + inside[end + 2..].find(']')?;
    }
    let (name, after) = (&inside[..end], &inside[end + 1..]);
    let name = if name.contains(']') { name.replace("]]", "]").into() } else { name.into() };
    (after.is_empty() || after.starts_with('.')).then_some((name, after))
}

pub(crate) fn is_plain(path: &str) -> bool {
    !path.starts_with('.')
}

/// Checks `path` and gives its one spelling, by which a filter or a sort finds its index.
pub(crate) fn canonical(path: &str) -> Result<Cow<'_, str>> {
    if path.len() > MAX_PATH_BYTES {
        return Err(invalid(format!("a field's path is at most {MAX_PATH_BYTES} bytes long")));
    }
    let mut names = Names::of(path);
    while let Some(rest) = names.rest() {
        if rest.is_empty() || rest.starts_with('.') {
            return Err(invalid(format!(
                "the field {path:?} has an empty part; write names with one dot between them, and \
                 a name that holds a dot like .a.[b.c]"
            )));
        }
        if names.next().is_none() {
            return Err(invalid(format!(
                "in the field {path:?}, a bracket does not close at the end of its name; write it \
                 like .a.[b.c], with ]] for a ] in the name"
            )));
        }
    }
    if is_plain(path) {
        return Ok(path.into());
    }
    Ok(spell(&Names::of(path).collect::<Vec<_>>()).into())
}

/// The path through `names`, which is plain if it can be.
pub(crate) fn spell(names: &[impl AsRef<str>]) -> String {
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    let is_bare = |name: &&str| !name.is_empty() && !name.contains('.');
    // A filter would take a leading `$` for an operator.
    if names.iter().all(is_bare) && !names.first().is_some_and(|first| first.starts_with('$')) {
        return names.join(".");
    }
    let part = |name: &&str| {
        if is_bare(name) && !name.starts_with('[') {
            format!(".{name}")
        } else {
            format!(".[{}]", name.replace(']', "]]"))
        }
    };
    names.iter().map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_names_come_back_from_their_spelling_which_is_canonical() -> Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut names = vec![String::new(); random.usize(1..4)];
            for name in &mut names {
                (0..random.u8(..4))
                    .for_each(|_| name.extend(random.choice(['.', '[', ']', '$', 'é'])));
            }
            let path = spell(&names);
            assert_eq!(Names::of(&path).collect::<Vec<_>>(), names, "{path}");
            assert_eq!(canonical(&path)?, path);
        }
        Ok(())
    }
}
