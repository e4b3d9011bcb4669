//! The ways in which a table may write its numbers.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Notation {
    /// `1234.5`
    #[default]
    Plain,
    /// `1234,5`
    DecimalComma,
    /// `1.234,5`
    ThousandsPoint,
    /// `1,234.5`
    ThousandsComma,
}

impl Notation {
    pub const ALL: [Notation; 4] =
        [Self::Plain, Self::DecimalComma, Self::ThousandsPoint, Self::ThousandsComma];

    pub fn flag(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::DecimalComma => Some("--decimal-comma"),
            Self::ThousandsPoint => Some("--thousands-point"),
            Self::ThousandsComma => Some("--thousands-comma"),
        }
    }

    /// The decimal mark, and the mark between thousands.
    fn marks(self) -> (char, Option<char>) {
        match self {
            Self::Plain => ('.', None),
            Self::DecimalComma => (',', None),
            Self::ThousandsPoint => (',', Some('.')),
            Self::ThousandsComma => ('.', Some(',')),
        }
    }

    /// Whether `cell` is a number that cannot be a code. `007` is not JSON, and `0E0` or `12E4` may
    /// be an identifier: an exponent counts only with a decimal mark or a sign.
    pub fn reads(self, cell: &str) -> bool {
        let unsigned = cell.strip_prefix('-').unwrap_or(cell);
        if !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
            return false;
        }
        let (decimal_mark, thousands_mark) = self.marks();
        let (mantissa, exponent) = split(unsigned, &['e', 'E']);
        let (whole, fraction) = split(mantissa, &[decimal_mark]);
        let is_grouped = |mark| exponent.is_none() && is_grouped_by(whole, mark);
        (is_digits(whole) || thousands_mark.is_some_and(is_grouped))
            && (whole == "0" || !whole.starts_with('0'))
            && fraction.is_none_or(is_digits)
            && exponent.is_none_or(|exponent| match exponent.strip_prefix(['+', '-']) {
                Some(digits) => is_digits(digits),
                None => is_digits(exponent) && fraction.is_some(),
            })
    }

    /// The JSON for a cell that this notation reads. It keeps its digits, so nothing is rounded.
    pub fn to_json(self, cell: &str) -> impl Iterator<Item = u8> {
        let (_, thousands_mark) = self.marks();
        let significant =
            cell.bytes().filter(move |&byte| Some(char::from(byte)) != thousands_mark);
        significant.map(|byte| if byte == b',' { b'.' } else { byte })
    }
}

/// Numbers as a spreadsheet formats them, such as `(5)`, `−5`, `$5`, `.5` or `12%`.
pub fn is_formatted_number(cell: &str) -> bool {
    let bare = cell.trim_matches(|it: char| it.is_whitespace() || "()+-−–%$€£¥".contains(it));
    let is_grouping = |it: char| matches!(it, ',' | '\'' | '\u{A0}' | '\u{202F}');
    Notation::ALL.iter().any(|notation| notation.reads(bare))
        || bare.strip_prefix('.').is_some_and(is_digits)
        || bare.contains(is_grouping) && Notation::Plain.reads(&bare.replace(is_grouping, ""))
}

/// What R, pandas, databases and spreadsheets write in place of a number that is missing.
pub fn is_missing_mark(cell: &str) -> bool {
    ["NA", "N/A", "#N/A", "NaN", "NULL", "\\N"].iter().any(|mark| mark.eq_ignore_ascii_case(cell))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_grouped_by(whole: &str, mark: char) -> bool {
    let mut groups = whole.split(mark);
    groups.next().is_some_and(|first| first.len() <= 3 && is_digits(first))
        && groups.all(|group| group.len() == 3 && is_digits(group))
}

fn split<'a>(text: &'a str, marks: &[char]) -> (&'a str, Option<&'a str>) {
    text.split_once(marks).map_or((text, None), |(before, after)| (before, Some(after)))
}
