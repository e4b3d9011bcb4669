//! Internal: a disk in memory that fails and forgets, for tests. It may change in any release.
//!
//! A crash does not stop the disk. It gives a second disk, as the first would be found afterwards,
//! so one run can be crashed at many points, and a hook can do so in the middle of any call.
//!
//! ```
//! use kv_wal::fs::Fs;
//! use kv_wal::sim::{Fault, Op, SimDisk};
//!
//! let disk = SimDisk::new(1);
//! let file = disk.create("/a".as_ref())?;
//! file.write_at(0, b"kept")?;
//! file.sync()?;
//! disk.sync_dir("/".as_ref())?;
//! assert_eq!(disk.after_power_loss(7).read("/a")?, b"kept");
//!
//! disk.set_hook(|_, call| (call.op == Op::Sync).then_some(Fault::Io));
//! assert!(file.sync().is_err());
//! # Ok::<(), std::io::Error>(())
//! ```

mod call;
mod contents;
mod disk;
mod file_system;
mod luck;
mod tree;

pub use call::{Call, Fault, Op};
pub use disk::SimDisk;
