//! The wire format. Requests are flat lists of strings, so nothing here nests or recurses.

mod ahead;
mod args;
mod inline;
mod pieces;
mod replies;
mod requests;

pub use args::{Args, OwnedArgs, integer};
pub use pieces::parse_pieces;
pub use replies::Replies;
pub use requests::Requests;
