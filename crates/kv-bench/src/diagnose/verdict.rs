//! Which layout to use, in a word and in a sentence.

use super::compare::{Comparison, Rounds};
use crate::text::units::{grouped, percent};

/// Returns the recommended layout, and why.
pub(super) fn verdict(
    tenants: usize,
    single: &Rounds,
    per_tenant: &Rounds,
) -> (&'static str, String) {
    if tenants == 1 {
        return (
            "either",
            "Use either layout. The workload has one tenant, so the layouts cannot differ."
                .to_owned(),
        );
    }
    let comparison = Comparison::new(single, per_tenant);
    let (noise, rates) =
        (percent(comparison.noise), [single, per_tenant].map(|rounds| grouped(rounds.median())));
    if comparison.within_noise {
        let [single, per_tenant] = rates;
        let why = format!("single-file does {single} ops/s and file-per-tenant {per_tenant}");
        return (
            "either",
            format!("Use either layout: {why}, which is within the measured noise of {noise}."),
        );
    }
    let (names, medians) =
        (["single-file", "file-per-tenant"], [single.median(), per_tenant.median()]);
    let (winner, loser) = if medians[0] > medians[1] { (0, 1) } else { (1, 0) };
    let times = if medians[loser] > 0.0 {
        format!("{:.2} times", medians[winner] / medians[loser])
    } else {
        "against".to_owned()
    };
    let why = format!(
        "it does {} ops/s, {times} the {} of {}",
        rates[winner], rates[loser], names[loser]
    );
    (names[winner], format!("Use {}: {why}. The measured noise is {noise}.", names[winner]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_is_recommended_only_beyond_the_noise_and_with_several_tenants() {
        let [slow, near, fast] = [100.0, 103.0, 200.0].map(|rate| Rounds(vec![rate; 3]));
        assert_eq!(verdict(3, &slow, &fast).0, "file-per-tenant");
        assert!(
            verdict(3, &fast, &slow)
                .1
                .starts_with("Use single-file: it does 200 ops/s, 2.00 times the 100 of")
        );
        assert_eq!(verdict(3, &slow, &near).0, "either");
        let (layout, why) = verdict(1, &slow, &fast);
        assert_eq!(layout, "either");
        assert!(why.contains("one tenant"));
    }
}
