//! The progress bar, on a terminal's standard error.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use froth::Progress;
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

const WIDTH: usize = 30;

/// Shows the share that is done of the work submitted since the stage began.
pub struct Bar {
    bar: ProgressBar,
    progress: Progress,
    done_before_stage: Arc<Mutex<f64>>,
}

impl Bar {
    pub fn show(progress: Progress) -> Self {
        let done_before_stage = Arc::new(Mutex::new(0.0));
        let (before, source) = (done_before_stage.clone(), progress.clone());
        let draw = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
            let (done, remaining) = source.done_and_remaining();
            let done = done - before.lock().map_or(0.0, |before| *before);
            if done + remaining > 0.0 {
                let filled = (done / (done + remaining) * WIDTH as f64) as usize;
                _ = write!(out, "[{:WIDTH$}] ", "=".repeat(filled.min(WIDTH)));
            }
        };
        let style = ProgressStyle::with_template("{spinner} {msg} {work}{elapsed}").expect("the template is valid");
        let bar = ProgressBar::new_spinner().with_style(style.with_key("work", draw));
        bar.enable_steady_tick(Duration::from_millis(150));
        Self { bar, progress, done_before_stage }
    }

    pub fn stage(&self, name: &str) {
        if let Ok(mut before) = self.done_before_stage.lock() {
            *before = self.progress.done_and_remaining().0;
        }
        self.bar.set_message(name.to_owned());
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn suspend(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
