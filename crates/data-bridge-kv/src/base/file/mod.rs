pub(super) mod checksums;
pub(super) mod coalesce;
pub(super) mod overlay;
pub(super) mod pages;
