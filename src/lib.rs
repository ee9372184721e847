//! A runtime for recursive dividable tasks.
