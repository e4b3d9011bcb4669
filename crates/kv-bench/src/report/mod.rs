//! Results as text, CSV and a page.

mod charts;
mod csv_files;
mod diagnosis_text;
mod html;
mod live;
mod page;
mod run_text;
mod tables;
mod waits;
