//! The threads that drive a writer or a follower, and the handles that users hold.

mod follower;
mod shipper;
mod shipping;
mod status;

pub use follower::Follower;
pub use shipper::Shipper;
pub use status::Status;
