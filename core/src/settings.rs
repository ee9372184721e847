//! A rank's settings, once the builder, the environment and the machine have had their say.

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub rank: usize,
    pub ranks: usize,
    pub workers: usize,
    pub margin: usize,
    pub window: usize,
    /// The bytes of copies that a rank may hold from each other rank; `None` to fit it to the blocks.
    pub copy_budget: Option<u64>,
    /// False in a simulation that only predicts times: no kernel runs, and no block is allocated.
    pub has_data: bool,
}
