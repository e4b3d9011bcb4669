//! The tables of `kb/60-kv-store/benchmarks/shipping.md`.

mod load;
#[path = "../../../../testing/minio.rs"]
mod minio;
mod ours;
mod peer;
mod rows;
mod sqlite;
#[path = "../../../../examples/common/timing.rs"]
mod timing;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let mut parts = Vec::from_iter(std::env::args().skip(1));
    if parts.is_empty() {
        parts = ["cost", "lag", "restore", "tenant"].map(String::from).into();
    }
    for part in parts {
        match &*part {
            "cost" => rows::cost()?,
            "lag" => rows::lag()?,
            "restore" => rows::restore()?,
            "tenant" => rows::one_tenant()?,
            _ => bail!("there is no part {part:?}; name cost, lag, restore or tenant"),
        }
        println!();
    }
    Ok(())
}
