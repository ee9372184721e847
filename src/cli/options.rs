//! The options of every command, and parsers for the numbers that commands take.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use froth::{Builder, Policy, Runtime, Scheduling};

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command", next_display_order = 1000)]
pub struct Options {
    /// CPU workers per rank [default: the cores that the rank may use]
    #[arg(long, global = true, value_name = "N", value_parser = whole(1..=4096))]
    pub workers: Option<usize>,
    /// GPUs per rank [default: its share of those found]
    #[arg(long, global = true, value_name = "N")]
    pub gpus: Option<usize>,
    /// When to split tasks: auto, whole (only where forced), size:N (down to sides of N) or depth:N [default: auto]
    #[arg(long, global = true, value_name = "P")]
    pub policy: Option<Policy>,
    /// Which ready task goes where: local, priority, earliest-finish or random [default: local]
    #[arg(long, global = true, value_name = "NAME")]
    pub scheduler: Option<Scheduling>,
    /// Whether work that allows it may move between ranks [default: on]
    #[arg(long, global = true, value_name = "on|off", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub balance: Option<bool>,
    /// Side of a block, the unit of ownership [default: chosen from the size and the machine]
    #[arg(long, global = true, value_name = "N", value_parser = positive)]
    pub block: Option<usize>,
    /// Levels of a dry run below the shared ones, to cut messages into pieces
    #[arg(long, global = true, value_name = "N", value_parser = whole(0..=6))]
    pub margin: Option<usize>,
    /// What one rank may hold in host memory, such as 500M or 8G [default: its share of the host's]
    #[arg(long, global = true, value_name = "SIZE", value_parser = bytes)]
    pub memory: Option<u64>,
    /// A folder for what does not fit in that memory [default: none, and what cannot fit is an error]
    #[arg(long, global = true, value_name = "DIR")]
    pub disk: Option<PathBuf>,
    /// Write a timeline of all ranks, which Perfetto opens
    #[arg(long, global = true, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Write the task graph of all ranks, as DOT
    #[arg(long, global = true, value_name = "FILE")]
    pub graph: Option<PathBuf>,
    /// Write the time per kind, the idle time, the critical path and the bytes moved; - for standard error
    #[arg(long, global = true, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// Write the tasks and their times, for `replay` and `simulate --calibrate`
    #[arg(long, global = true, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Print one JSON object in place of the summary
    #[arg(long, global = true)]
    pub json: bool,
}

impl Options {
    /// A builder with the options that were given. It takes the others from `FROTH_*` variables.
    pub fn builder(&self) -> Builder {
        fn given<T>(builder: Builder, value: Option<T>, set: fn(Builder, T) -> Builder) -> Builder {
            value.into_iter().fold(builder, set)
        }
        let builder = given(Runtime::builder(), self.workers, Builder::workers);
        let builder = given(builder, self.gpus, Builder::gpus);
        let builder = given(builder, self.policy, Builder::split_policy);
        let builder = given(builder, self.scheduler, Builder::scheduler);
        let builder = given(builder, self.balance, Builder::balance);
        let builder = given(builder, self.margin, Builder::margin);
        let builder = given(builder, self.memory, Builder::memory);
        let builder = given(builder, self.disk.as_ref(), Builder::disk);
        let builder = given(builder, self.trace.as_ref(), Builder::trace);
        let builder = given(builder, self.stats.as_ref(), Builder::stats);
        let builder = given(builder, self.record.as_ref(), Builder::record);
        given(builder, self.graph.as_ref(), Builder::graph)
    }
}

/// A parser of whole numbers in a range.
pub fn whole(range: RangeInclusive<usize>) -> impl Fn(&str) -> Result<usize, String> + Clone {
    move |text| {
        let value = text.trim().parse().ok().filter(|value| range.contains(value));
        value.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
    }
}

/// A size or a count.
pub fn positive(text: &str) -> Result<usize, String> {
    text.trim().parse().ok().filter(|&value| value > 0).ok_or_else(|| "expected a whole number, 1 or more".into())
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    let froth_core::internal::Size(bytes) = text.trim().parse()?;
    if bytes > 0 { Ok(bytes) } else { Err("expected 1 byte or more") }
}

pub fn finite(text: &str) -> Result<f64, String> {
    real(text, |_| true, "a finite number")
}

pub fn above_zero(text: &str) -> Result<f64, String> {
    real(text, |value| value > 0.0, "a number above 0")
}

pub fn not_negative(text: &str) -> Result<f64, String> {
    real(text, |value| value >= 0.0, "a number, 0 or more")
}

pub fn tolerance(text: &str) -> Result<f64, String> {
    real(text, |value| 0.0 < value && value < 1.0, "a number between 0 and 1, such as 1e-6")
}

fn real(text: &str, holds: fn(f64) -> bool, expected: &str) -> Result<f64, String> {
    let value = text.trim().parse().ok().filter(|&value: &f64| value.is_finite() && holds(value));
    value.ok_or_else(|| format!("expected {expected}"))
}
