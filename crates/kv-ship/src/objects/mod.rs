//! All that is asked of object storage, behind one seam.

mod address;
mod bucket;
mod failure;
mod seam;

pub use address::Address;
pub use bucket::{Abort, Bucket};
pub use seam::{Found, Listing, MARKER, Objects, Part, Pending};
