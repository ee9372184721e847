//! Data and tasks for the unit tests of the pipeline's stages.

use crate::data::{Cuts, DatumId, DatumState, DenseStore, Grid, Owners, Store};
use crate::digest::Digest;
use crate::graph::Node;
use crate::region::Region;
use crate::settings::{Margin, Settings};
use crate::task::mode::Use;
use crate::task::{Task, Work};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub const BLOCK_BYTES: u64 = 1 << 20;

pub fn settings() -> Settings {
    Settings {
        rank: 0,
        ranks: 1,
        workers: 2,
        margin: Margin::DEFAULT,
        window: 100,
        copy_budget: None,
        fan_out: None,
        balance: crate::settings::Balance::On,
        stops_on_error: false,
        has_data: true,
        has_disk: false,
        has_real_clock: false,
    }
}

/// A temporary with a row of so many blocks.
pub fn blocks(count: usize) -> Arc<DatumState> {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let grid = Grid::new((BLOCK_BYTES as usize, count), [Cuts::none(), Cuts::even(1)]);
    let (id, store) = (Digest::default().with(MADE.fetch_add(1, Ordering::Relaxed)), DenseStore::zeroed::<u8>(&grid));
    Arc::new(DatumState::new(DatumId::temporary(id), grid, Owners::Single(0), Store::Dense(store)))
}

/// The `number`th task of a program, on some of those blocks.
pub fn task_on(number: usize, datum: &Arc<DatumState>, blocks: Range<usize>, mode: Use) -> Arc<Node> {
    let region = Region::new(0..BLOCK_BYTES as usize, blocks);
    Node::top_level(Task::pseudo(Work::Hold, datum, region, mode), number as u64)
}
