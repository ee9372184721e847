//! A transport, with the merging of frames that go to the same rank.

use super::frame::{self, Frame};
use crate::transport::Transport;
use std::collections::BTreeMap;

/// Up to about 4000 bytes, MPI sends a message at once; a longer one costs a round trip.
pub(super) const EAGER_BYTES: usize = 3800;

pub(super) struct Link {
    pub transport: Box<dyn Transport>,
    unsent: BTreeMap<usize, Vec<u8>>,
}

impl Link {
    pub fn new(transport: Box<dyn Transport>) -> Self {
        Self { transport, unsent: BTreeMap::new() }
    }

    pub fn post(&mut self, to: usize, frame: &Frame, payload: &[u8]) {
        let unsent = self.unsent.entry(to).or_default();
        if !unsent.is_empty() && unsent.len() + payload.len() > EAGER_BYTES {
            self.transport.send(to, std::mem::take(unsent));
        }
        frame::write(frame, payload, unsent);
    }

    pub fn flush(&mut self) {
        while let Some((to, frames)) = self.unsent.pop_first() {
            self.transport.send(to, frames);
        }
    }
}
