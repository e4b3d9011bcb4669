//! Messages and progress, on standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::printed::is_unprintable;

/// `text` with nothing in it that a terminal would act on.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c != '\n' && is_unprintable(c), "\u{FFFD}")
}

/// Writes a message.
pub fn note(message: impl AsRef<str>) {
    // If standard error is gone, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{}", harmless(message.as_ref()));
}

/// "1 document", "2 documents".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of `names`, for a message.
pub fn listing(names: Vec<String>) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}

/// A line for each of `items`.
pub fn labelled(label: &str, items: &[impl Display]) -> Vec<String> {
    items.iter().map(|item| harmless(&format!("{label}: {item}"))).collect()
}

/// A bar over `total_bytes`. Like a spinner, it shows only on a terminal and clears when dropped.
pub fn bar(activity: &'static str, total_bytes: u64) -> ProgressBar {
    styled(
        ProgressBar::new(total_bytes),
        activity,
        "{msg:9} {wide_bar} {bytes}/{total_bytes} {eta}",
    )
}

pub fn spinner(activity: &'static str) -> ProgressBar {
    let spinner = styled(ProgressBar::new_spinner(), activity, "{spinner} {msg} {elapsed}");
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(120));
    }
    spinner
}

fn styled(bar: ProgressBar, activity: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style());
    bar.with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear)
}
