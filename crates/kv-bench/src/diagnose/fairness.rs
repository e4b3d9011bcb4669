//! How tenants fare beside each other.

use serde::Serialize;

use crate::run::{Run, TenantRun};
use crate::text::units::ratio;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Fairness {
    /// The tenant with the most workers, or else the most operations.
    pub busy: Standing,
    pub quiet: Standing,
    /// The operations of a worker in the worst-served tenant, over those in the best-served. It is `None` for a
    /// trace, which decides itself how many requests each tenant gets.
    pub evenness: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Standing {
    pub name: String,
    pub workers: Option<usize>,
    pub ops_per_s: f64,
    pub p99_us: f64,
}

impl Fairness {
    /// `None` for one tenant.
    pub(super) fn of(run: &Run) -> Option<Fairness> {
        let mut tenants: Vec<&TenantRun> = run
            .tenants
            .iter()
            .filter(|tenant| tenant.workers.is_some() || tenant.all.ops > 0)
            .collect();
        tenants.sort_by_key(|tenant| (tenant.workers, tenant.all.ops));
        let [quiet, .., busy] = tenants[..] else { return None };
        let served: Option<Vec<f64>> = tenants
            .iter()
            .map(|tenant| Some(tenant.all.ops as f64 / tenant.workers? as f64))
            .collect();
        let evenness = served.map(|served| {
            ratio(
                served.iter().copied().fold(f64::MAX, f64::min),
                served.iter().copied().fold(0.0, f64::max),
            )
        });
        let standing = |tenant: &TenantRun| Standing {
            name: tenant.name.clone(),
            workers: tenant.workers,
            ops_per_s: tenant.all.ops_per_s,
            p99_us: tenant.all.p99_us,
        };
        Some(Fairness { busy: standing(busy), quiet: standing(quiet), evenness })
    }
}
