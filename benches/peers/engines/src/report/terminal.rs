//! Lines up Markdown tables for reading on a terminal.

pub fn aligned(markdown: &str) -> String {
    let plain = markdown.replace("**", "");
    let lines: Vec<_> = plain.lines().filter(|line| !line.starts_with("| ---")).collect();
    lines
        .chunk_by(|above, below| above.starts_with('|') && below.starts_with('|'))
        .map(
            |block| {
                if block[0].starts_with('|') { table(block) } else { format!("{}\n", block[0]) }
            },
        )
        .collect()
}

fn table(lines: &[&str]) -> String {
    let rows: Vec<Vec<_>> = lines
        .iter()
        .map(|line| line.trim_matches('|').split('|').map(str::trim).collect())
        .collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let pad = |(column, cell): (usize, &&str)| match column {
        0 => format!("{cell:<0$}", width(column)),
        _ => format!("  {cell:>0$}", width(column)),
    };
    rows.iter().map(|row| row.iter().enumerate().map(pad).collect::<String>() + "\n").collect()
}
