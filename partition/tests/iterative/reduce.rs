use crate::hostile;
use froth_core::{Commute, Failure, In, Kind, Operator, Policy, Reduce, Runtime};
use froth_partition::{At, Matrix, Max, Min, Object, Objects, Placement, Sum, Tiles};
use ndarray::{Array2, Axis, s};

/// Associative but not commutative, so it shows the order.
struct Append;

impl Operator<Vec<u32>> for Append {
    fn identity() -> Vec<u32> {
        Vec::new()
    }

    fn combine(total: &mut Vec<u32>, partial: &Vec<u32>) {
        total.extend(partial);
    }
}

type List = Kind<(In<Matrix<u32>>, Reduce<Object<Vec<u32>>, Append>)>;
static LIST: List = List::new("list")
    .cpu(|_, (x, list)| {
        list.extend(x);
        Ok(())
    })
    .split(|s, args| s.divide(&LIST, args));

#[test]
fn partial_results_join_in_program_order() {
    for seed in 0..60 {
        let policy = [Policy::Size(2), Policy::Whole, Policy::Depth(4)][seed as usize / 4 % 3];
        let list = hostile(seed, policy, |rt| {
            let x = Matrix::from_fn(rt, (37, 1), Placement::block_cyclic(5), |i, _| i as u32 + 1);
            let list = Object::new(rt, vec![0]);
            rt.submit(&LIST, (x.part().slice(..20), &list));
            rt.submit(&LIST, (x.part().slice(20..), &list));
            rt.spawn(list.part().reduce(Append), |_, list| {
                list.push(38);
                Ok(())
            });
            list.into_inner().unwrap()
        });
        assert_eq!(list, Vec::from_iter(0..39), "seed {seed}");
    }
}

#[test]
fn one_of_many_objects_is_reduced_into() {
    for seed in 0..24 {
        let lists = hostile(seed, Policy::Size(2), |rt| {
            let x = Matrix::from_fn(rt, (12, 1), Placement::block_cyclic(5), |i, _| i as u32);
            let lists = Objects::placed(rt, vec![vec![99]; 7], Placement::block_cyclic(2));
            (0..7).step_by(3).for_each(|at| rt.submit(&LIST, (x.part().slice(at..), lists.part().at(at))));
            lists.into_vec().unwrap()
        });
        let expected = (0..7).map(|at| Vec::from_iter([99].into_iter().chain((at..12).filter(|_| at % 3 == 0))));
        assert_eq!(lists, Vec::from_iter(expected), "seed {seed}");
    }
}

#[test]
fn a_sum_has_the_same_bits_on_any_ranks_and_schedule() {
    let program = |rt: &Runtime| {
        let x = Matrix::from_fn(rt, (23, 19), Placement::block_cyclic(7), |i, j| ((i * 19 + j) as f64).tan());
        let [sum, least, most] = [0.0, 1e9, -1e9].map(|start| Object::new(rt, start));
        let totals = (sum.part().reduce(Sum), least.part().reduce(Min), most.part().reduce(Max));
        rt.for_each((x.part().input(), totals), |_, (x, (sum, least, most))| {
            for &x in x {
                (*sum, *least, *most) = (*sum + x, x.min(*least), x.max(*most));
            }
            Ok(())
        });
        [sum, least, most].map(|total| total.into_inner().unwrap())
    };
    let (first, values) = (hostile(0, Policy::Size(3), program), (0..23 * 19).map(|k| f64::from(k).tan()));
    assert!((first[0] - values.clone().sum::<f64>()).abs() < 1e-9);
    assert_eq!(first[1..], [values.clone().fold(0.0, f64::min), values.fold(0.0, f64::max)]);
    (1..16).for_each(|seed| assert_eq!(hostile(seed, Policy::Size(3), program), first));
}

type ColumnMaxima = Kind<(In<Matrix<i32>>, Reduce<Matrix<i32>, Max>)>;
static COLUMN_MAXIMA: ColumnMaxima = ColumnMaxima::new("column maxima")
    .cpu(|cx, (a, mut maxima)| {
        assert_eq!(cx.args().0.cols(), cx.args().1.cols());
        a.indexed_iter().for_each(|((_, j), &value)| maxima[[0, j]] = value.max(maxima[[0, j]]));
        Ok(())
    })
    .split(|s, (a, maxima)| {
        let Some(size) = s.tile_size() else { return s.decline() };
        for tile in a.tiles(size) {
            let left = tile.cols().start - a.cols().start;
            s.submit(&COLUMN_MAXIMA, (tile, maxima.submatrix(.., left..left + tile.ncols())));
        }
    });

#[test]
fn boxes_of_a_matrix_are_reduced_element_by_element() {
    let array = Array2::from_shape_fn((11, 14), |(i, j)| -(((i * 5 + j * j) % 17) as i32) - 1);
    let mut expected = Array2::from_elem((2, 14), -3);
    expected.slice_mut(s![1, 2..]).assign(&array.slice(s![.., 2..]).fold_axis(Axis(0), -3, |&a, &b| a.max(b)));
    for seed in 0..24 {
        let maxima = hostile(seed, Policy::Size(3), |rt| {
            let a = Matrix::placed(rt, array.clone(), Placement::block_cyclic(4));
            let maxima = Matrix::from_fn(rt, (2, 14), Placement::block_cyclic(4), |_, _| -3);
            rt.submit(&COLUMN_MAXIMA, (a.part().submatrix(.., 2..), maxima.part().submatrix(1.., 2..)));
            maxima.into_array().unwrap()
        });
        assert_eq!(maxima, expected, "seed {seed}");
    }
}

#[test]
fn partial_results_travel_along_a_tree_and_the_data_stays() {
    let stats = Runtime::builder().workers(1).run_ranks(4, |rt| {
        let x = Matrix::<u32>::zeros(rt, (1600, 1), Placement::block_cyclic(100).owners(|block, _, _| block / 4));
        let count = Object::new(rt, 0);
        rt.for_each((x.part().input(), count.part().reduce(Sum)), |_, (x, count)| {
            *count += x.len();
            Ok(())
        });
        assert_eq!(count.into_inner().unwrap(), 1600);
        rt.stats().unwrap()
    });
    let stats = stats.unwrap()[0];
    assert!(stats.messages == 3 && stats.bytes_sent < 64, "{stats:?}");
}

#[test]
fn a_failed_contribution_poisons_the_total() {
    for seed in 0..8 {
        let message = hostile(seed, Policy::Size(1), |rt| {
            let (x, total) = (Matrix::<u32>::zeros(rt, (9, 1), Placement::block_cyclic(2)), Object::new(rt, 0));
            rt.for_each((x.part().input(), total.part().reduce(Sum)), |cx, _| match cx.args().0.rows().start {
                row @ 5.. => Err(Failure::new(format!("row {row}"))),
                _ => Ok(()),
            });
            let error = total.into_inner().unwrap_err();
            assert_eq!(rt.wait().unwrap_err().message(), "row 5");
            error.task().map(str::to_owned)
        });
        assert_eq!(message.as_deref(), Some("for_each"));
    }
}

#[test]
fn commuting_tiles_each_count_once_between_their_neighbours() {
    for seed in 0..40 {
        let mut seen = hostile(seed, Policy::Size(2), |rt| {
            let x = Matrix::from_fn(rt, (21, 1), Placement::block_cyclic(4), |i, _| i as u32 + 1);
            let seen = Object::new(rt, vec![0]);
            let shared: Commute<_> = seen.part().with_mode();
            for half in [0..9, 9..21] {
                rt.for_each((x.part().input().slice(half), shared), |_, (x, seen)| {
                    seen.extend(x);
                    Ok(())
                });
            }
            rt.spawn(seen.part(), |_, seen| {
                seen.push(22);
                Ok(())
            });
            seen.into_inner().unwrap()
        });
        seen[1..22].sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..23), "seed {seed}");
    }
}
