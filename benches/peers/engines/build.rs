//! Links the prebuilt RocksDB that `ROCKSDB_LIB_DIR` names, with the C++ runtime beside it.

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    if let Ok(dir) = std::env::var("ROCKSDB_LIB_DIR") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{dir}");
        println!("cargo::rustc-link-arg=-L{dir}");
        println!("cargo::rustc-link-arg=-Wl,--allow-shlib-undefined");
    }
}
