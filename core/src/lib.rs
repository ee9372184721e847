//! The runtime of froth.
