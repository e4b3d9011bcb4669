//! Shipping, restoring, following and taking over.

mod damage;
mod minio;
mod objects;
mod paths;
mod refusals;
mod simulation;
mod stepped;
mod support;
mod tasks;
