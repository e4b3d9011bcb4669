//! Which layout to use, in a word and in a sentence.

use super::compare::{Comparison, Outcome, Rounds};
use crate::text::units::grouped;

const NAMES: [&str; 2] = ["single-file", "file-per-tenant"];

/// Returns the recommended layout, and why. `unit` says what the throughput is in.
pub(super) fn verdict(tenants: usize, rounds: [&Rounds; 2], unit: &str) -> (&'static str, String) {
    if tenants == 1 {
        let why = "Use either layout. The workload has one tenant, so the layouts cannot differ.";
        return ("either", why.to_owned());
    }
    let (ahead, behind) = if rounds[0].median() >= rounds[1].median() { (0, 1) } else { (1, 0) };
    let comparison = Comparison::new(rounds[behind], rounds[ahead]);
    let [fast, slow] = [ahead, behind].map(|layout| grouped(rounds[layout].median()));
    let figures =
        format!("does {fast} {unit}, {} the {slow} of {}", comparison.times(), NAMES[behind]);
    let name = NAMES[ahead];
    match comparison.outcome {
        Outcome::Faster | Outcome::Slower => (name, format!("Use {name}: it {figures}.")),
        Outcome::Alike => {
            ("either", format!("Use either layout, as they are about as fast: {name} {figures}."))
        }
        Outcome::TooNoisy => (
            "either",
            format!(
                "Too noisy to tell: {name} {figures}. Run it for longer, or on a quieter machine."
            ),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_is_recommended_only_beyond_the_noise_and_with_several_tenants() {
        let [slow, near, fast] = [100.0, 103.0, 200.0].map(|rate| Rounds::from_iter([rate; 3]));
        assert_eq!(verdict(3, [&slow, &fast], "ops/s").0, "file-per-tenant");
        assert_eq!(
            verdict(3, [&fast, &slow], "ops/s").1,
            "Use single-file: it does 200 ops/s, 2.00 times (1.90 to 2.10) the 100 of file-per-tenant."
        );
        assert_eq!(verdict(3, [&slow, &near], "ops/s").0, "either");
        let (layout, why) = verdict(1, [&slow, &fast], "ops/s");
        assert!(layout == "either" && why.contains("one tenant"));
        let (layout, why) = verdict(3, [&slow, &Rounds::from_iter([90.0, 280.0, 400.0])], "ops/s");
        assert!(
            layout == "either" && why.starts_with("Too noisy to tell: file-per-tenant does 280")
        );
    }
}
