//! What the objects hold. It makes no request. `docs/formats.md` has the same in prose.

mod codec;
mod entry;
mod names;
mod note;
mod pack;

pub use codec::{checksum, decode, encode};
pub use entry::{Entry, Event, Local, Mark, Record, Snapshot, What};
pub use names::{BLOBS, BlobId, Extent, LOG, Object};
pub use note::{Note, START_AFRESH, Seen, floor_above, floor_of_follower};
pub use pack::{Header, Horizon, Pack, Page, Tail};
