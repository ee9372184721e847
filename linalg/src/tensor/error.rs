//! Why a contraction cannot be done.

/// Why a contraction cannot be done. Operands are counted from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ContractError {
    /// The text is no expression, or does not suit the operands.
    #[error("cannot contract `{expression}`: {cause}")]
    #[non_exhaustive]
    Expression {
        /// The text.
        expression: String,
        /// What is wrong, with the index if one is to blame.
        cause: String,
    },
    /// The schedule does not suit the expression or the ranks.
    #[error("cannot use the schedule: {0}")]
    Schedule(String),
    /// A task has failed, or the job has ended.
    #[error(transparent)]
    Runtime(#[from] froth_core::Error),
}
