//! The stores in `fixtures/`. Each file there is one store: for each of its files a path and the
//! contents, each after its length (`u32`), all deflated.

use data_bridge_kv::Layout;
use kv_wal::envelope::{Envelope, Fields};
use kv_wal::fs::Fs;
use kv_wal::sim::SimDisk;
use std::path::{Path, PathBuf};

/// Each store of a format, its layout, and whether it had crashed.
pub fn stores(format: u32) -> impl Iterator<Item = (PathBuf, Layout, bool)> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/operations/fixtures");
    let layouts = [("single-file", Layout::SingleFile), ("file-per-tenant", Layout::FilePerTenant)];
    let both = |layout| [(layout, ("closed", false)), (layout, ("crashed", true))];
    layouts.into_iter().flat_map(both).map(move |((name, layout), (state, crashed))| {
        (dir.join(format!("{format}-{name}-{state}.deflate")), layout, crashed)
    })
}

/// The files of a store, as they would be in `dir`.
pub fn unpack(fixture: &Path, dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let archive = miniz_oxide::inflate::decompress_to_vec(&std::fs::read(fixture).unwrap());
    let archive = archive.unwrap();
    let mut fields = Fields(&archive);
    let mut field = || fields.u32().and_then(|length| fields.bytes(length as usize));
    let files = std::iter::from_fn(|| field().zip(field()));
    files.map(|(name, bytes)| (dir.join(str::from_utf8(name).unwrap()), bytes.to_vec())).collect()
}

/// Puts a store into `dir` on the disk, durably.
pub fn install(fixture: &Path, disk: &SimDisk, dir: &str) {
    for (path, bytes) in unpack(fixture, dir.as_ref()) {
        let dirs = Vec::from_iter(path.ancestors().skip(1));
        for dir in dirs.iter().rev().filter(|dir| disk.list(dir).is_err()) {
            disk.create_dir(dir).unwrap();
        }
        let file = disk.create(&path).unwrap();
        file.write_at(0, &bytes).and_then(|()| file.sync()).unwrap();
        dirs.iter().for_each(|dir| disk.sync_dir(dir).unwrap());
    }
}

/// The format that the store in `dir` declares. `None` if its `STORE` file is missing or damaged.
pub fn format_of(disk: &SimDisk, dir: &str) -> Option<u32> {
    let path = Path::new(dir).join("STORE");
    let bytes = disk.read(&path).ok()?;
    (1..=2).find(|&version| Envelope { magic: b"DBKVSTOR", version }.unseal(&path, &bytes).is_ok())
}
