//! Reading. [`point`] reads a key's newest version, a [`view`] reads a tenant as of one record, and
//! a [`scan`] walks a range of a view. What memory does not hold comes from the [`stored`] rows.

pub mod point;
#[cfg(feature = "documents")]
pub mod row_count;
pub mod scan;
pub mod sizes;
pub mod stored;
pub mod view;
