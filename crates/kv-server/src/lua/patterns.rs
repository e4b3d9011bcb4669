//! Lua's patterns. The library's own matcher can take exponential time and any amount of stack, and
//! cannot be interrupted. This one counts its steps and its depth.

use std::ops::Range;

use super::budget::Steps;

const MOST_CAPTURES: usize = 32;
const MOST_DEPTH: usize = 200;

#[derive(Clone, Debug)]
pub enum Capture {
    Text(Range<usize>),
    Position(usize),
    /// It has not been closed yet.
    From(usize),
}

pub enum Fault {
    /// The pattern is wrong.
    Pattern(&'static str),
    Stopped(mlua::Error),
}

impl From<mlua::Error> for Fault {
    fn from(error: mlua::Error) -> Fault {
        Fault::Stopped(error)
    }
}

/// Where a match ends, if there is one.
type End = Result<Option<usize>, Fault>;

pub struct Matcher<'a> {
    pub text: &'a [u8],
    pub captures: Vec<Capture>,
    pub steps: Steps<'a>,
}

impl Matcher<'_> {
    /// Tries `pattern`, which has no anchor at its start, at exactly `start`.
    pub fn at(&mut self, start: usize, pattern: &[u8]) -> End {
        self.captures.clear();
        self.rest(start, pattern, 0)
    }

    /// The first match from `start` on.
    pub fn find(
        &mut self,
        start: usize,
        pattern: &[u8],
        is_anchored: bool,
    ) -> Result<Option<Range<usize>>, Fault> {
        let last = if is_anchored { start.min(self.text.len()) } else { self.text.len() };
        for start in start..=last {
            if let Some(end) = self.at(start, pattern)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    fn rest(&mut self, mut at: usize, mut pattern: &[u8], depth: usize) -> End {
        if depth > MOST_DEPTH {
            return Err(Fault::Pattern("pattern too complex"));
        }
        loop {
            self.steps.take(4)?;
            let (end, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', rest @ ..] => {
                    return self.open(Capture::Position(at), at, rest, depth);
                }
                [b'(', rest @ ..] => return self.open(Capture::From(at), at, rest, depth),
                [b')', rest @ ..] => return self.close(at, rest, depth),
                [b'%', b'b', open, close, rest @ ..] => (self.balanced(at, *open, *close)?, rest),
                [b'%', b'b', ..] => return Err(Fault::Pattern("unbalanced pattern")),
                [b'%', b'f', set @ ..] => self.frontier(at, set)?,
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.repeated(at, *digit)?, rest),
                _ => match self.item(pattern)? {
                    (item, [b'?', rest @ ..]) => {
                        return self.longest(at..at + 1, item, rest, depth);
                    }
                    (item, [b'*', rest @ ..]) => {
                        return self.longest(at..usize::MAX, item, rest, depth);
                    }
                    (item, [b'+', rest @ ..]) if self.has(at, item) => {
                        return self.longest(at + 1..usize::MAX, item, rest, depth);
                    }
                    (item, [b'-', rest @ ..]) => return self.shortest(at, item, rest, depth),
                    (item, rest) => (self.has(at, item).then_some(at + 1), rest),
                },
            };
            let Some(end) = end else { return Ok(None) };
            (at, pattern) = (end, rest);
        }
    }

    /// Splits off the part of the pattern that stands for one byte.
    fn item<'p>(&mut self, pattern: &'p [u8]) -> Result<(&'p [u8], &'p [u8]), Fault> {
        let mut end = match pattern {
            [b'%'] => return Err(Fault::Pattern("malformed pattern (ends with '%')")),
            [b'%', ..] => return Ok(pattern.split_at(2)),
            [b'[', b'^', ..] => 2,
            [b'[', ..] => 1,
            _ => return Ok(pattern.split_at(1)),
        };
        // The first byte of a set cannot end it.
        loop {
            let byte = pattern.get(end).ok_or(Fault::Pattern("malformed pattern (missing ']')"))?;
            end += if *byte == b'%' { 2 } else { 1 };
            if pattern.get(end) == Some(&b']') {
                self.steps.take(end)?;
                return Ok(pattern.split_at(end + 1));
            }
        }
    }

    fn has(&self, at: usize, item: &[u8]) -> bool {
        self.text.get(at).is_some_and(|byte| fits(*byte, item))
    }

    /// Takes as many of `item` as it can within `span`, and gives them back until `rest` matches.
    fn longest(&mut self, span: Range<usize>, item: &[u8], rest: &[u8], depth: usize) -> End {
        let mut end = span.start;
        while end < span.end && self.has(end, item) {
            self.steps.take(item.len())?;
            end += 1;
        }
        let mut tries = (span.start..=end).rev().map(|at| self.rest(at, rest, depth + 1));
        tries.find_map(Result::transpose).transpose()
    }

    fn shortest(&mut self, mut at: usize, item: &[u8], rest: &[u8], depth: usize) -> End {
        loop {
            self.steps.take(item.len())?;
            match self.rest(at, rest, depth + 1)? {
                None if self.has(at, item) => at += 1,
                end => return Ok(end),
            }
        }
    }

    fn open(&mut self, capture: Capture, at: usize, rest: &[u8], depth: usize) -> End {
        if self.captures.len() == MOST_CAPTURES {
            return Err(Fault::Pattern("too many captures"));
        }
        self.captures.push(capture);
        let end = self.rest(at, rest, depth + 1)?;
        self.captures.pop_if(|_| end.is_none());
        Ok(end)
    }

    fn close(&mut self, at: usize, rest: &[u8], depth: usize) -> End {
        let open = |(nth, capture): (usize, &Capture)| match capture {
            Capture::From(start) => Some((nth, *start)),
            _ => None,
        };
        let last = self.captures.iter().enumerate().rev().find_map(open);
        let (nth, start) = last.ok_or(Fault::Pattern("invalid pattern capture"))?;
        self.captures[nth] = Capture::Text(start..at);
        let end = self.rest(at, rest, depth + 1)?;
        if end.is_none() {
            self.captures[nth] = Capture::From(start);
        }
        Ok(end)
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> End {
        if self.text.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1_usize;
        for (end, byte) in (at + 2..).zip(&self.text[at + 1..]) {
            self.steps.take(1)?;
            unclosed =
                if *byte == close { unclosed - 1 } else { unclosed + usize::from(*byte == open) };
            if unclosed == 0 {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn frontier<'p>(
        &mut self,
        at: usize,
        pattern: &'p [u8],
    ) -> Result<(Option<usize>, &'p [u8]), Fault> {
        if !pattern.starts_with(b"[") {
            return Err(Fault::Pattern("missing '[' after '%f' in pattern"));
        }
        let (set, rest) = self.item(pattern)?;
        let is_in = |at: usize| fits(self.text.get(at).copied().unwrap_or(0), set);
        Ok(((!is_in(at.wrapping_sub(1)) && is_in(at)).then_some(at), rest))
    }

    fn repeated(&mut self, at: usize, digit: u8) -> End {
        match self.captures.get(usize::from(digit.wrapping_sub(b'1'))).cloned() {
            Some(Capture::Text(range)) => {
                self.steps.take(range.len())?;
                let end = at + range.len();
                Ok(self.text[at..].starts_with(&self.text[range]).then_some(end))
            }
            Some(Capture::Position(_)) => Ok(None),
            _ => Err(Fault::Pattern("invalid capture index")),
        }
    }
}

fn fits(byte: u8, item: &[u8]) -> bool {
    match item {
        [b'.'] => true,
        [b'%', class] => is_of_class(byte, *class),
        [b'[', b'^', members @ .., b']'] => !is_among(byte, members),
        [b'[', members @ .., b']'] => is_among(byte, members),
        _ => item == [byte],
    }
}

fn is_among(byte: u8, mut members: &[u8]) -> bool {
    loop {
        let (is_member, rest) = match members {
            [] => return false,
            [b'%', class, rest @ ..] => (is_of_class(byte, *class), rest),
            [first, b'-', last, rest @ ..] => ((*first..=*last).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if is_member {
            return true;
        }
        members = rest;
    }
}

fn is_of_class(byte: u8, class: u8) -> bool {
    let is_member = match class.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == b'\x0b',
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return byte == class,
    };
    is_member == class.is_ascii_lowercase()
}
