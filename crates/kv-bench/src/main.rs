//! The `kv-bench` command; `docs/kv-bench.md` is its manual.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    kv_bench::internal::main(std::env::args_os())
}
