//! How a core runs a nest of loops: as they are, or as matrix products, perhaps of copies in a better order.
//!
//! Costs are estimates, in the time of one multiplication inside a large product.

use super::loops::{A, B, C, Loop, Products, axes_of, merged, volume};

/// The costs for each element: of an iteration of plain loops, of packing an operand of a product, of updating its result,
/// and of a copy.
const PLAIN: f64 = 24.0;
const PACK: f64 = 16.0;
const UPDATE: f64 = 8.0;
const COPY: f64 = 24.0;
/// The cost of starting a product.
const CALL: f64 = 4000.0;
/// A product updates its result after this many terms at the latest.
const MOST_DEPTH: usize = 256;
/// The elements in a cache line, and the rows of a product's registers, more or less.
pub(super) const LINE: usize = 8;
/// Starting on a contiguous run costs as much as this many of its elements.
const RUN_START: f64 = 7.0;

/// Below this many iterations, comparing plans costs more than a copy can gain.
const LEAST_VOLUME_TO_COPY: f64 = 32768.0;

/// A batch is taken in smaller pieces until its copies take this share of the room, and so stay in cache.
const CACHED_SHARE: usize = 4;

pub(super) struct Plan {
    /// The loops, with the strides of the copies.
    pub loops: Vec<Loop>,
    pub is_copied: [bool; 3],
    /// `None` for plain loops.
    pub products: Option<Products>,
    /// For each iteration.
    cost: f64,
}

impl Plan {
    /// The cheapest.
    pub fn of(loops: &[Loop]) -> Self {
        let plain = Self { loops: loops.to_vec(), is_copied: [false; 3], products: None, cost: plain_cost(loops) };
        if loops.iter().all(|it| it.strides[B] == 0) {
            return plain;
        }
        let choices = if volume(loops) < LEAST_VOLUME_TO_COPY { 1 } else { 8 };
        let with_products = (0..choices).map(|set| Self::copying(loops, [A, B, C].map(|array| set >> array & 1 == 1)));
        with_products.fold(plain, |best, next| if next.cost < best.cost { next } else { best })
    }

    fn copying(original: &[Loop], is_copied: [bool; 3]) -> Self {
        let is_copied = [A, B, C].map(|array| is_copied[array] && original.iter().any(|it| it.strides[array] != 0));
        let sides = [A, B, C].map(|absent| side(original, absent, is_copied));
        let (mut loops, mut cost) = (original.to_vec(), 0.0);
        for array in (0..3).filter(|&array| is_copied[array]) {
            let mut own = Vec::from_iter((0..3).filter(|&absent| absent != array).map(|absent| &sides[absent]));
            own.sort_by_key(|side| side.iter().map(|&at| original[at].strides[array]).min());
            let own = Vec::from_iter(own.into_iter().flatten().copied());
            let mut stride = 1;
            for at in own.iter().copied().chain((0..original.len()).filter(|at| !own.contains(at))) {
                if original[at].strides[array] != 0 {
                    stride = if own.contains(&at) { stride } else { padded(stride) };
                    (loops[at].strides[array], stride) = (stride, stride * loops[at].extent);
                }
            }
            let uses = volume(original.iter().filter(|it| it.strides[array] == 0));
            cost += COPY * slowdown(original, array) / uses;
        }
        let products = Products::cheapest(&loops, product_cost);
        cost += product_cost(&products.sides);
        Self { loops, is_copied, products: Some(products), cost }
    }

    /// The elements in the copy of an array.
    pub fn copy_len(&self, array: usize) -> usize {
        let spans = self.loops.iter().map(|it| it.extent * it.strides[array]);
        spans.max().filter(|_| self.is_copied[array]).unwrap_or(0).next_multiple_of(LINE)
    }

    /// If the copies are too large for a `room` of so many elements: the loop whose halves have smaller ones at the least cost.
    pub fn loop_to_halve(&self, original: &[Loop], room: usize) -> Option<usize> {
        let len: usize = (0..3).map(|array| self.copy_len(array)).sum();
        if len <= room {
            let long_batch = original.iter().position(|it| !it.strides.contains(&0) && it.extent > LINE);
            return long_batch.filter(|_| len > room / CACHED_SHARE);
        }
        let largest = [A, B, C].into_iter().max_by_key(|&array| self.copy_len(array)).unwrap_or(C);
        let cost_of_half = |at: usize| {
            let mut half = original.to_vec();
            half[at].extent = half[at].extent.div_ceil(2);
            Self::copying(&half, self.is_copied).cost
        };
        let choices = (0..original.len()).filter(|&at| original[at].extent > 1 && original[at].strides[largest] != 0);
        choices.map(|at| (cost_of_half(at), at)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, at)| at)
    }
}

/// The places of the loops that only `absent` lacks, in the order of an array that has them: best one that is not copied.
fn side(loops: &[Loop], absent: usize, is_copied: [bool; 3]) -> Vec<usize> {
    let len = |array: usize| volume(loops.iter().filter(|it| it.strides[array] != 0)) as u64;
    let leader = (0..3).filter(|&array| array != absent).max_by_key(|&array| (!is_copied[array], len(array)));
    let mut side = Vec::from_iter((0..loops.len()).filter(|&at| loops[at].is_only_outside(absent)));
    side.sort_by_key(|&at| loops[at].strides[leader.unwrap_or(C)]);
    side
}

/// The distance between large matrices of a copy. An odd number of cache lines keeps them out of each other's cache sets.
fn padded(len: usize) -> usize {
    if len < 8 * LINE { len } else { (len.div_ceil(LINE) | 1) * LINE }
}

/// How much dearer it is to go through `array` by these loops than through one contiguous run.
fn slowdown(loops: &[Loop], array: usize) -> f64 {
    let mut run = 1;
    while let Some(next) = loops.iter().find(|it| it.strides[array] == run && it.extent > 1) {
        run *= next.extent;
    }
    1.0 + RUN_START / run as f64
}

fn plain_cost(loops: &[Loop]) -> f64 {
    let loops = merged(loops);
    let inner = &loops[..loops.len().min(1)];
    let moving = (0..3).filter(|&array| inner.iter().any(|it| it.strides[array] != 0));
    PLAIN * moving.map(|array| slowdown(inner, array)).fold(1.0, f64::max)
}

fn product_cost(sides: &[Loop; 3]) -> f64 {
    let [m, n, k] = sides.map(|it| it.extent as f64);
    let [a, b, c] = [A, B, C].map(|array| slowdown(&axes_of(sides, array), array));
    let unused = (LINE as f64 / m).max(1.0);
    unused * ((LINE as f64 / n).max(1.0) + PACK * a / n)
        + PACK * b / m
        + UPDATE * c / k.min(MOST_DEPTH as f64)
        + CALL / (m * n * k)
}
