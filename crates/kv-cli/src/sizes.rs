//! Sizes, as flags give them.

pub fn parse_size(text: &str) -> Result<usize, String> {
    let bytes = parse_size::parse_size(text).ok().and_then(|bytes| usize::try_from(bytes).ok());
    bytes.ok_or_else(|| "write a size such as 64MiB".to_owned())
}
