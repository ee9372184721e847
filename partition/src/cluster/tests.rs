use ndarray::{Array2, array};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Coordinates come from a small grid, so many points coincide.
    #[test]
    fn leaves_tile_the_lower_triangle(
        coordinates in prop::collection::vec(0..6u8, 3..400),
        dimension in 1..=3usize,
        leaf_size in 0..20usize,
        first_level in 0..4u32,
    ) {
        let n = coordinates.len() / dimension;
        let points = Array2::from_shape_fn((n, dimension), |(i, k)| f64::from(coordinates[i * dimension + k]));
        let tree = ClusterTree::new(points.view(), leaf_size).unwrap();
        let mut rows = tree.order().to_vec();
        rows.sort_unstable();
        prop_assert_eq!(rows, (0..n).collect::<Vec<_>>());
        prop_assert!(tree.level(tree.depth()).all(|leaf| (1..=leaf_size.max(2)).contains(&tree.range(leaf).len())));

        let root = Block::root(&tree, Admissibility::standard(2.0).from_level(first_level));
        let mut covered = Array2::<u8>::zeros((n, n));
        for (number, leaf) in root.leaf_blocks().enumerate() {
            prop_assert_eq!(leaf.leaves(), number..number + 1);
            prop_assert!(leaf.clusters().0.level() >= first_level.min(tree.depth()));
            let mut coincidences = 0;
            for (i, j) in leaf.rows().flat_map(|i| leaf.columns().map(move |j| (i, j))) {
                covered[[i, j]] += 1;
                coincidences += usize::from(points.row(tree.order()[i]) == points.row(tree.order()[j]));
            }
            prop_assert!(!leaf.is_admissible() || [0, leaf.dim().0 * leaf.dim().1].contains(&coincidences));
        }
        prop_assert!(covered.indexed_iter().all(|((i, j), &count)| i < j || count == 1));
    }
}

#[test]
fn bad_points_are_refused() {
    let refusal = |points: Array2<f64>| ClusterTree::new(points.view(), 8).unwrap_err();
    assert_eq!(refusal(Array2::zeros((0, 2))), ClusterError::Empty);
    assert_eq!(refusal(Array2::zeros((5, 0))), ClusterError::Dimension(0));
    assert_eq!(refusal(array![[0.0, 1.0], [2.0, f64::INFINITY]]), ClusterError::NotFinite { row: 1 });
}

#[test]
fn coincident_rows_are_paired() {
    let points = array![[0.0, 1.0], [2.0, 2.0], [-0.0, 1.0], [2.0, 3.0], [0.0, 1.0]];
    assert_eq!(ClusterTree::new(points.view(), 2).unwrap().coincident_rows(), [(0, 2), (2, 4)]);
}

#[test]
fn the_closest_facing_pair_comes_first_at_any_scale() {
    for unit in [1.0, 1e-200, 1e200] {
        let tree = ClusterTree::new(Array2::from_shape_fn((64, 1), |(i, _)| i as f64 * unit).view(), 4).unwrap();
        let halves: Vec<_> = tree.level(1).collect();
        let (rows, columns) = tree.sub_blocks(halves[1], halves[0])[0];
        assert_eq!(tree.facing_points(rows, columns), (32, 31));
    }
}

#[test]
fn the_ends_of_a_period_face_each_other() {
    // Every other point is given a period further on.
    let points = Array2::from_shape_fn((64, 1), |(i, _)| (i + i % 2 * 64) as f64);
    let tree = ClusterTree::of(&points.view().into(), None, &[64.0], 4).unwrap();
    let quarters: Vec<_> = tree.level(2).collect();
    let (rows, columns) = tree.sub_blocks(quarters[3], quarters[0])[0];
    assert_eq!(tree.facing_points(rows, columns), (63, 0));
    assert_eq!(tree.distance(63, 0), tree.distance(1, 0));
    for periods in [&[0.0][..], &[f64::NAN], &[-1.0], &[1.0, 1.0], &[]] {
        assert_eq!(ClusterTree::of(&points.view().into(), None, periods, 4).unwrap_err(), ClusterError::Periods);
    }
}

#[test]
fn neighbours_are_the_nearest_points() {
    let points = Array2::from_shape_fn((300, 2), |(i, axis)| (i as f64 * [0.754_877_666, 0.569_840_291][axis]).fract());
    let tree = ClusterTree::of(&points.view().into(), None, &[1.0, f64::INFINITY], 8).unwrap();
    for position in 0..300 {
        let mut distances: Vec<_> = (0..300).map(|other| tree.distance(position, other)).collect();
        distances.sort_by(f64::total_cmp);
        let found: Vec<_> = tree.neighbours(position, 12).iter().map(|&other| tree.distance(position, other)).collect();
        assert_eq!(found, distances[..12]);
    }
}

#[test]
fn groups_are_never_parted_and_leave_no_cluster_empty() {
    let points = Array2::from_shape_fn((500, 2), |(i, axis)| (i as f64 * [0.754_877_666, 0.569_840_291][axis]).fract());
    for label in [|i| i / 7, |i| i % 3, |i: usize| i.min(40), |i| i * i / 900] {
        let labels = Vec::from_iter((0..500).map(label));
        let tree =
            ClusterTree::of(&Geometry::new(points.view()).groups(&labels), None, &[f64::INFINITY; 2], 8).unwrap();
        let mut leaf_of = std::collections::HashMap::new();
        for leaf in tree.level(tree.depth()) {
            assert!(!tree.range(leaf).is_empty());
            assert!(
                tree.order()[tree.range(leaf)].iter().all(|&row| *leaf_of.entry(labels[row]).or_insert(leaf) == leaf)
            );
        }
    }
}

#[test]
fn each_side_of_a_pair_keeps_its_clusters_and_the_leaves_tile_the_whole() {
    let side = |n: usize| Array2::from_shape_fn((n, 1), |(i, _)| (i as f64 * 0.618).fract());
    for (m, n) in [(1, 1), (3, 90), (90, 7), (50, 60)] {
        let (rows, columns) = (side(m), side(n));
        let tree = ClusterTree::of(&rows.view().into(), Some(&columns.view().into()), &[f64::INFINITY], 4).unwrap();
        let alone = |points: &Array2<f64>| ClusterTree::new(points.view(), 4).unwrap().order().to_vec();
        assert_eq!(tree.order(), [alone(&columns), alone(&rows)].concat());
        let root = Block::root(&tree, Admissibility::standard(2.0));
        for (root, shape) in [(root.unfolded(true), (n, m)), (root, (m, n))] {
            let mut covered = Array2::<u8>::zeros(shape);
            for (number, leaf) in root.leaf_blocks().enumerate() {
                assert_eq!(leaf.leaves(), number..number + 1);
                let places = leaf.rows().flat_map(|i| leaf.columns().map(move |j| (i, j)));
                places.for_each(|(i, j)| covered[[i - root.rows().start, j - root.columns().start]] += 1);
            }
            assert!(covered.iter().all(|&count| count == 1));
        }
    }
}
