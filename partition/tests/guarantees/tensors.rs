//! What the random programs lack of tensors: any number of axes, parallel loops, halos and misuse.

use crate::language::hash;
use froth_core::{Builder, Contents, Kind, Policy, Reduce, Runtime, Saved, Scope, Simulation};
use froth_partition::{Halo, Matrix, Placement, Sum, Tensor, TensorCell, TensorHalo, TensorPart};
use ndarray::{Array2, Array3, ArrayD, Axis, Dimension, Ix0, Ix3, IxDyn, Zip, indices};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

type Field = Tensor<u64, IxDyn>;

/// Values stay below this, so that no sum overflows.
const MODULUS: u64 = 1 << 30;

fn mixed(values: impl IntoIterator<Item = u64>) -> u64 {
    hash(values) % MODULUS
}

fn first_value(index: IxDyn) -> u64 {
    mixed(index.slice().iter().map(|&at| at as u64))
}

/// Rounds of a stencil from one tensor into another, which is then mixed into the first, and added up.
#[derive(Debug)]
struct Sweeps {
    seed: u64,
    shape: Vec<usize>,
    /// Of the blocks of each tensor.
    sides: [[usize; 3]; 2],
    widths: [usize; 3],
    has_corners: bool,
    periodic: [bool; 3],
    /// What the stencil reads.
    offsets: Vec<[isize; 3]>,
    /// With more than one, they are a recorded loop.
    rounds: usize,
}

impl Sweeps {
    fn draw(seed: u64) -> Self {
        let (random, axes) = (&mut SmallRng::seed_from_u64(seed), seed as usize % 7);
        let mut shape = Vec::from_iter((3..axes).map(|_| random.random_range(1..=2)));
        let cut = [0, 1, 2].map(|axis| if axis < axes { *[1, 2, 4, 4, 5, 5].choose(random).unwrap() } else { 1 });
        shape.extend(cut.iter().take(axes));
        let mut widths = cut.map(|extent: usize| random.random_range(0..=3).min(extent / 2));
        if axes > 0 && random.random_ratio(1, 10) {
            let axis = random.random_range(0..axes.min(3));
            (shape[axes.saturating_sub(3) + axis], widths[axis]) = (0, 0);
        }
        let has_corners = random.random_ratio(1, 3);
        let ends = (0..3).flat_map(|axis| [(axis, -1), (axis, 1)]);
        let offsets = Vec::from_iter(ends.map(|(axis, sign)| {
            let mut offset = widths
                .map(|width| if has_corners { width as i32 } else { 0 })
                .map(|it| random.random_range(-it..=it) as isize);
            offset[axis] = sign * widths[axis] as isize;
            offset
        }));
        let sides = [(); 2].map(|()| [(); 3].map(|()| *[1, 2, 3, 8, 8].choose(random).unwrap()));
        let (periodic, rounds) = ([(); 3].map(|()| random.random()), *[1, 1, 3].choose(random).unwrap());
        Self { seed, shape, sides, widths, has_corners, periodic, offsets, rounds }
    }

    fn leading(&self) -> usize {
        self.shape.len().saturating_sub(3)
    }

    /// The first tensor, and the sum.
    fn expected(&self) -> (ArrayD<u64>, u64) {
        let (mut from, mut total) = (ArrayD::from_shape_fn(&self.shape[..], first_value), 0);
        let cut_axes = || (self.leading()..self.shape.len()).enumerate();
        for _ in 0..self.rounds {
            let neighbour = |mut index: IxDyn, offset: &[isize; 3]| {
                for (cut, axis) in cut_axes() {
                    index[axis] = (index[axis] as isize + offset[cut]).rem_euclid(self.shape[axis] as isize) as usize;
                }
                from[index]
            };
            from = ArrayD::from_shape_fn(from.raw_dim(), |index| {
                let is_in_centre = cut_axes().all(|(cut, axis)| {
                    self.periodic[cut] || (self.widths[cut]..self.shape[axis] - self.widths[cut]).contains(&index[axis])
                });
                let around = self.offsets.iter().map(|offset| neighbour(index.clone(), offset));
                mixed([from[&index], if is_in_centre { mixed(around) } else { 0 }])
            });
            total += from.sum();
        }
        (from, total)
    }

    fn submit(&self, s: &Scope, from: &Field, to: &Field, total: &Tensor<u64, Ix0>) {
        let shaped = if self.has_corners { TensorHalo::cube } else { TensorHalo::star };
        let (halo, leading, offsets) =
            (shaped(from.part(), self.widths).periodic(self.periodic), self.leading(), self.offsets.clone());
        let ranges = halo.ranges().into_iter().enumerate().skip(leading);
        let centre = ranges.fold(to.part(), |part, (axis, range)| part.narrow(axis, range));
        s.for_each_with_cuda(
            (centre.output(), halo),
            move |_, (mut to, from)| {
                let stencil = |cell: TensorCell<u64>| mixed(offsets.iter().map(|&[i, j, k]| cell.at(i, j, k)));
                if leading == 0 {
                    from.apply(to, stencil);
                    return Ok(());
                }
                for index in indices(&to.shape()[..leading]) {
                    let to = index.slice().iter().fold(to.view_mut(), |to, &at| to.index_axis_move(Axis(0), at));
                    from.component(index.slice()).apply(to.into_dimensionality()?, stencil);
                }
                Ok(())
            },
            |_, _| unreachable!("an emulated GPU runs the other kernel"),
        );
        s.for_each((from.part(), to.part().input(), total.part().reduce(Sum)), |_, (mut from, to, mut total)| {
            Zip::from(&mut from).and(to).for_each(|from, &to| *from = mixed([*from, to]));
            total += from.sum();
            Ok(())
        });
    }

    fn run(&self, rt: &Runtime) -> (ArrayD<u64>, u64) {
        let seed = self.seed;
        let [from, to] = self.sides.map(|sides| {
            let scattered = move |block: [usize; 3], ranks| (hash(block.map(|at| at as u64)) ^ seed) as usize % ranks;
            let boxes = Placement::boxes(sides);
            if seed.is_multiple_of(3) { boxes.box_owners(scattered).movable() } else { boxes }
        });
        let (from, to) =
            (Field::from_fn(rt, &self.shape[..], from, first_value), Field::zeros(rt, &self.shape[..], to));
        let total = Tensor::zeros(rt, (), Placement::single());
        rt.rebalance().unwrap();
        match self.rounds {
            1 => self.submit(rt, &from, &to, &total),
            rounds => rt.record_loop(|s| self.submit(s, &from, &to, &total)).repeat(rounds),
        }
        (from.into_array().unwrap(), total.into_array().unwrap().sum())
    }

    fn settings(&self) -> Builder {
        let policy = [Policy::Whole, Policy::Size(2), Policy::Depth(2)][self.seed as usize / 3 % 3];
        let builder = Runtime::builder().workers(2).split_policy(policy).restless();
        let builder = builder.gpus(0).emulated_gpus(usize::from(self.seed % 4 == 1));
        if self.seed % 5 == 2 { builder.memory(64 << 10).disk(std::env::temp_dir()) } else { builder }
    }
}

#[test]
fn stencils_and_sums_on_any_axes_match_plain_arrays_on_1_to_8_ranks() {
    for sweeps in (0..112).map(Sweeps::draw) {
        let (ranks, expected) = (1 + sweeps.seed as usize / 2 % 8, sweeps.expected());
        let outcome = Simulation::hostile(ranks, sweeps.seed).settings(sweeps.settings()).run(|rt| sweeps.run(rt));
        let results = outcome.unwrap_or_else(|error| panic!("{error}, in {sweeps:?}")).results;
        assert!(results.iter().all(|result| *result == expected), "{sweeps:?}");
    }
}

#[test]
fn stencils_and_sums_on_any_axes_match_plain_arrays_on_real_threads() {
    for sweeps in (100..128).map(Sweeps::draw) {
        let results = sweeps.settings().run_ranks(1 + sweeps.seed as usize % 2, |rt| sweeps.run(rt)).unwrap();
        assert!(results.iter().all(|result| *result == sweeps.expected()), "{sweeps:?}");
    }
}

#[test]
fn a_tensor_of_any_axes_is_saved_and_loaded_in_other_blocks_on_other_ranks() {
    let shapes: [&[usize]; 9] = [
        &[],
        &[7],
        &[5, 4],
        &[5, 1, 7],
        &[4, 0, 3],
        &[2, 3, 4, 0],
        &[3, 5, 4, 7],
        &[2, 3, 5, 4, 7],
        &[2, 1, 3, 1, 4, 3],
    ];
    for shape in shapes {
        let (folder, array) = (tempfile::tempdir().unwrap(), ArrayD::from_shape_fn(shape, first_value));
        let path = folder.path().join("save");
        let save = |rt: &Runtime| {
            let tensor = Tensor::placed(rt, array.view(), Placement::boxes([2, 3, 2]));
            rt.save(&path, Contents::new().data("field", &tensor)).unwrap();
        };
        let load = |rt: &Runtime| {
            let saved = Saved::open(rt, &path).unwrap();
            assert!(Matrix::<u64>::load(rt, &saved, "field", Placement::single()).is_err());
            assert_eq!(Tensor::<u64, Ix3>::load(rt, &saved, "field", Placement::single()).is_ok(), shape.len() == 3);
            let loaded = Field::load(rt, &saved, "field", Placement::boxes([3, 2, 5])).unwrap();
            loaded.redistributed(rt, Placement::block_cyclic(2)).into_array().unwrap()
        };
        Simulation::hostile(3, 1).run(save).unwrap();
        assert_eq!(Simulation::hostile(2, 2).run(load).unwrap().results[1], array);
    }
}

/// Each of eight ranks owns a cube of 4 x 4 x 4 cells, and has another rank beyond each of its faces.
#[test]
fn a_periodic_star_sends_only_faces() {
    let outcome = Simulation::hostile(8, 0).run(|rt| {
        let [from, to] = [(); 2].map(|()| Field::zeros(rt, vec![3, 8, 8, 8], Placement::boxes([4, 4, 4])));
        assert_eq!([[0, 0, 0, 0], [2, 4, 3, 3], [1, 7, 7, 7]].map(|index| from.owner(&index[..])), [0, 1, 7]);
        rt.for_each((to.part().output(), TensorHalo::star(from.part(), [1; 3]).periodic([true; 3])), |_, _| Ok(()));
        rt.stats().unwrap().bytes_sent
    });
    assert_eq!(outcome.unwrap().results[0], 8 * 6 * (4 * 4 * 3 * 8));
}

#[test]
fn a_split_body_cuts_a_halo_and_a_reduction_into_boxes() {
    type Shift = Kind<(TensorHalo<u64>, Reduce<Tensor<u64>, Sum>)>;
    static SHIFT: Shift = Shift::new("shift")
        .cpu(|_, (from, mut to)| {
            to.indexed_iter_mut().for_each(|((i, j, k), to)| *to += from.at(i as isize, j as isize, k as isize - 1));
            Ok(())
        })
        .split(|s, (from, to)| match (from.boxes(), from.shape()[2]) {
            (boxes, _) if boxes.len() > 1 => boxes.into_iter().zip(to.boxes()).for_each(|args| s.submit(&SHIFT, args)),
            (_, 1) => s.decline(),
            (_, layers) => (0..layers).for_each(|k| s.submit(&SHIFT, (from.narrow(2, k..=k), to.narrow(2, k..=k)))),
        });
    let entry = |(i, j, k)| (100 * i + 10 * j + k) as u64;
    let shifted = |rt: &Runtime| {
        let [from, to] = [(); 2].map(|()| Tensor::from_fn(rt, (4, 3, 7), Placement::boxes([3, 2, 3]), entry));
        let halo = TensorHalo::star(from.part(), [0, 0, 1]);
        rt.submit(&SHIFT, (halo, to.part().reduce(Sum).narrow(2, 1..6)));
        to.into_array().unwrap()
    };
    let before = |(i, j, k)| if (1..6).contains(&k) { entry((i, j, k - 1)) } else { 0 };
    let settings = Runtime::builder().split_policy(Policy::Depth(3));
    let results = Simulation::hostile(4, 3).settings(settings).run(shifted).unwrap().results;
    assert_eq!(results[3], Array3::from_shape_fn((4, 3, 7), |index| entry(index) + before(index)));
}

/// On one rank the matrix is the row-major array itself. Some blocks are thinner than the borders.
#[test]
fn a_periodic_halo_of_a_matrix_wraps_around() {
    let array = Array2::from_shape_fn((5, 6), |(i, j)| (100 * i + j) as u64);
    let placements = [Placement::single(), Placement::blocks(3, 4), Placement::blocks(1, 2)];
    for (ranks, placement) in [1, 2, 3, 8].into_iter().flat_map(|ranks| placements.iter().map(move |it| (ranks, it))) {
        let shifted = |rt: &Runtime| {
            let from = Matrix::placed(rt, array.clone(), placement.clone());
            let to = Matrix::zeros(rt, (5, 6), placement.clone());
            let halo = Halo::square(from.part(), (2, 3)).periodic((true, true));
            rt.for_each((to.part().output(), halo), |_, (to, from)| {
                from.apply(to, |cell| [cell.at(-2, 3), cell.at(1, -2)]);
                Ok(())
            });
            to.into_array().unwrap()
        };
        let around = |(i, j)| [array[[(i + 3) % 5, (j + 3) % 6]], array[[(i + 1) % 5, (j + 4) % 6]]];
        let outcome = Simulation::hostile(ranks, 5).run(shifted).unwrap();
        assert_eq!(outcome.results[0], Array2::from_shape_fn((5, 6), around));
    }
}

/// Checks that `misuse` panics on the line of this call, and says `cause`.
#[track_caller]
fn refuses<T>(cause: &str, misuse: impl FnOnce() -> T) {
    thread_local!(static PLACE: Cell<(String, u32)> = Cell::default());
    static HOOK: std::sync::Once = std::sync::Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            _ = PLACE.try_with(|place| place.set(panic.location().map(|at| (at.file().into(), at.line())).unwrap()));
            report(panic);
        }));
    });
    let panic = catch_unwind(AssertUnwindSafe(misuse)).map(drop).expect_err("it was accepted");
    let message = panic.downcast_ref::<String>().map_or_else(|| *panic.downcast_ref::<&str>().unwrap(), String::as_str);
    assert!(message.contains(cause), "{message}");
    assert_eq!(PLACE.take(), (file!().into(), std::panic::Location::caller().line()), "{message}");
}

#[test]
fn bad_shapes_panic_at_the_line_of_the_caller() {
    let (rt, single) = (&Runtime::builder().workers(1).build().unwrap(), Placement::single);
    refuses("at most 6 axes, not 7", || Field::zeros(rt, vec![1; 7], single()));
    refuses("may be empty", || Field::from_fn(rt, vec![0, 2, 2, 2], single(), first_value));
    refuses("at most 2147483647 indices", || Field::zeros(rt, vec![2, 2, 1 << 31], single()));
    refuses("limit of 4611686018427387904 elements", || Field::zeros(rt, vec![1 << 30; 6], single()));
    refuses("blocks are more than the limit", || Field::zeros(rt, vec![1000; 3], Placement::boxes([1; 3])));
    refuses("a side of 0", || Placement::boxes([1, 1, 0]));
    refuses("rise strictly", || single().layer_borders([0, 2, 2]));
    let [field, flat] = [vec![2, 4, 4, 3], vec![4, 4]].map(|shape| Field::zeros(rt, shape, single()));
    refuses("must end at 3", || field.redistributed(rt, single().layer_borders([0, 2])));
    refuses("along axes 1..4, not 0", || field.part().narrow(0, ..1));
    refuses("along axes 0..2, not 2", || flat.part().reduce(Sum).narrow(2, ..1));
    refuses("2..4 is not inside a part of length 3", || field.part().narrow(3, 2..4));
    refuses("not inside a part of length 3", || field.part().inner(2));
    refuses("[2, 0, 0, 0] is not inside", || field.owner(vec![2, 0, 0, 0]));
    refuses("[0, 0, 0] is not inside", || field.owner(vec![0, 0, 0]));
    refuses("(4, 4, 3) cannot hold borders of (1, 1, 2)", || TensorHalo::cube(field.part(), [1, 1, 2]));
    refuses("2 axes cannot have borders of [1, 1, 1]", || TensorHalo::star(flat.part(), [1; 3]));
    refuses("not inside a part of length 1", || TensorHalo::star(field.part(), [1; 3]).narrow(3, ..2));
    refuses("differ in shape, (4, 4, 3) and (4, 4)", || rt.for_each((field.part(), flat.part()), |_, _| Ok(())));
    refuses("4 axes cannot have 3", || field.into_dimensionality::<Ix3>());
}
