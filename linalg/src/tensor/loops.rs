//! A contraction of views as nested loops, and the matrix product inside them.

use std::ops::Range;

/// The left operand, the right one, and the result.
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;

/// One index, or several that are laid out as one in all three arrays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Loop {
    pub extent: usize,
    /// 0 in an array that lacks it.
    pub strides: [usize; 3],
}

impl Loop {
    pub const NONE: Self = Self { extent: 1, strides: [0; 3] };

    /// Whether it is in both arrays but `absent`, and not in that one.
    pub fn is_only_outside(&self, absent: usize) -> bool {
        (0..3).all(|array| (self.strides[array] == 0) == (array == absent))
    }
}

/// The fewest loops that do what these do. The first has the least strides.
pub(super) fn merged(loops: &[Loop]) -> Vec<Loop> {
    let mut sorted = Vec::from_iter(loops.iter().copied().filter(|it| it.extent != 1));
    sorted.sort_by_key(|it| it.strides.iter().sum::<usize>());
    let mut merged = Vec::<Loop>::new();
    for next in sorted {
        match merged.iter_mut().find(|inner| next.strides == inner.strides.map(|stride| stride * inner.extent)) {
            Some(inner) => inner.extent *= next.extent,
            None => merged.push(next),
        }
    }
    merged
}

/// Calls `body` with the offsets in the three arrays, for every iteration.
#[inline]
pub(super) fn iterate(loops: &[Loop], mut body: impl FnMut([usize; 3])) {
    if loops.iter().any(|it| it.extent == 0) {
        return;
    }
    let (mut counters, mut offsets) = (vec![0; loops.len()], [0; 3]);
    loop {
        body(offsets);
        let Some(moving) = (0..loops.len()).find(|&at| counters[at] + 1 < loops[at].extent) else { return };
        for (counter, Loop { strides, .. }) in counters.iter_mut().zip(loops).take(moving) {
            (0..3).for_each(|array| offsets[array] -= *counter * strides[array]);
            *counter = 0;
        }
        counters[moving] += 1;
        (0..3).for_each(|array| offsets[array] += loops[moving].strides[array]);
    }
}

/// `C[rows, cols] += A[rows, depth] B[depth, cols]`, for each iteration of the other loops.
pub(super) struct Products {
    /// The rows, the columns and the depth.
    pub sides: [Loop; 3],
    pub outer: Vec<Loop>,
}

impl Products {
    /// Those whose sides have the least `cost`.
    pub fn cheapest(loops: &[Loop], cost: impl Fn(&[Loop; 3]) -> f64) -> Self {
        let loops = merged(loops);
        let choices = |absent| {
            Vec::from_iter(
                [Loop::NONE].into_iter().chain(loops.iter().copied().filter(|it| it.is_only_outside(absent))),
            )
        };
        let (all_rows, all_cols, all_depths) = (choices(B), choices(A), choices(C));
        let (mut least, mut sides) = (f64::INFINITY, [Loop::NONE; 3]);
        for &rows in &all_rows {
            for (&cols, &depth) in all_cols.iter().flat_map(|cols| all_depths.iter().map(move |depth| (cols, depth))) {
                let cost = cost(&[rows, cols, depth]);
                if cost < least {
                    (least, sides) = (cost, [rows, cols, depth]);
                }
            }
        }
        Self { sides, outer: loops.into_iter().filter(|it| !sides.contains(it)).collect() }
    }

    /// The largest that cuBLAS takes, which needs each matrix contiguous along one axis.
    pub fn for_gpus(loops: &[Loop]) -> Self {
        Self::cheapest(loops, |sides| {
            let is_usable = |array| axes_of(sides, array).iter().any(|it| it.extent == 1 || it.strides[array] == 1);
            if (0..3).all(is_usable) { -volume(sides) } else { f64::INFINITY }
        })
    }
}

/// Of the sides of a product, the two that are the rows and the columns of `array`.
pub(super) fn axes_of(&[rows, cols, depth]: &[Loop; 3], array: usize) -> [Loop; 2] {
    [[rows, depth], [depth, cols], [rows, cols]][array]
}

/// The number of iterations.
pub(super) fn volume<'a>(loops: impl IntoIterator<Item = &'a Loop>) -> f64 {
    loops.into_iter().map(|it| it.extent as f64).product()
}

/// Vector kernels like whole registers and cache lines.
pub(super) fn halves(extent: usize) -> [Range<usize>; 2] {
    let unit = match extent {
        33.. => 16,
        9.. => 8,
        _ => 1,
    };
    let half = extent.div_ceil(2).next_multiple_of(unit);
    [0..half, half..extent]
}

#[test]
fn neighbouring_axes_merge_and_the_rest_loop_around_the_product() {
    // ijk,kl->ijl on whole arrays of 2 x 3 x 4 x 5, and then with only half of each column.
    let loops = |rows| {
        [(rows, [1, 0, 1]), (3, [2, 0, 2]), (4, [6, 1, 0]), (5, [0, 4, 6])]
            .map(|(extent, strides)| Loop { extent, strides })
    };
    let whole = Products::for_gpus(&loops(2));
    assert_eq!((whole.sides[0].extent, volume(&whole.sides), whole.outer.len()), (6, 120.0, 0));
    let thin = Products::for_gpus(&loops(1));
    assert_eq!((volume(&thin.sides), thin.outer.len()), (20.0, 1));
    let mut visited = Vec::new();
    iterate(&loops(2)[..2], |offsets| visited.push(offsets[C]));
    assert_eq!(visited, [0, 1, 2, 3, 4, 5]);
}
