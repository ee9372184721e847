//! Data and its cuts.
