//! The examples and the criterion suite of `data-bridge-kv`; see `examples/` and `benches/`.
