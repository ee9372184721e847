//! A rank's settings, once the builder, the environment and the machine have had their say.

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub rank: usize,
    pub ranks: usize,
    pub workers: usize,
    pub margin: Margin,
    pub window: usize,
    /// The bytes of copies that a rank may hold from each other rank; `None` to fit it to the blocks.
    pub copy_budget: Option<u64>,
    /// False in a simulation that only predicts times: no kernel runs, and no block is allocated.
    pub has_data: bool,
}

/// How far an owned task is unrolled on paper.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Margin {
    pub levels: usize,
    /// A task with no part of at least this many bytes stays whole.
    pub least_bytes: u64,
}

impl Margin {
    /// A third level gains little for four times the messages, and small pieces cost more to pack than they gain.
    pub const DEFAULT: Self = Self { levels: 2, least_bytes: 4 << 20 };

    pub fn exactly(levels: usize) -> Self {
        Self { levels, least_bytes: 0 }
    }
}

impl std::fmt::Display for Margin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.least_bytes == 0 { self.levels.fmt(f) } else { f.write_str("default") }
    }
}
