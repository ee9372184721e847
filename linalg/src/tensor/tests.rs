use std::collections::BTreeMap;

use froth_core::{Policy, Runtime, Simulation};
use froth_partition::{Matrix, Placement, Tensor};
use ndarray::{ArrayD, Dimension, IxDyn};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::{Contraction, Expression, Operand, Role, Schedule, contract};
use crate::sparse::{Layout, SparseMatrix};

/// Small whole numbers, so that every order of a sum is exact.
fn numbers(shape: &[usize], salt: usize) -> ArrayD<f64> {
    ArrayD::from_shape_fn(shape, |at| {
        (at.slice().iter().fold(salt, |hash, i| (31 * hash + i * i + 7) % 1009) % 7) as f64 - 3.0
    })
}

fn by_definition(expression: &str, operands: &[ArrayD<f64>]) -> ArrayD<f64> {
    let expression: Expression = expression.parse().unwrap();
    let axes = expression.operands().zip(operands).flat_map(|(indices, array)| indices.iter().zip(array.shape()));
    let extents = BTreeMap::from_iter(axes.map(|(&index, &extent)| (index, extent)));
    let mut result = ArrayD::zeros(Vec::from_iter(expression.result().iter().map(|index| extents[index])));
    let places = |indices: &[char]| Vec::from_iter(indices.iter().map(|index| extents.range(..index).count()));
    let (of_operands, of_result) = (Vec::from_iter(expression.operands().map(places)), places(expression.result()));
    for at in ndarray::indices(Vec::from_iter(extents.values().copied())) {
        let pick = |places: &[usize]| IxDyn(&Vec::from_iter(places.iter().map(|&place| at[place])));
        result[pick(&of_result)] +=
            of_operands.iter().zip(operands).map(|(places, array)| array[pick(places)]).product::<f64>();
    }
    result
}

/// An expression of one to three operands, and their shapes.
fn draw(random: &mut SmallRng) -> (String, Vec<Vec<usize>>) {
    let mut letters = Vec::from_iter("ijklmn".chars().take(random.random_range(1..=6)));
    let most = [40, 24, 12, 7, 5, 4][letters.len() - 1];
    let extents = BTreeMap::from_iter(letters.iter().map(|&index| (index, random.random_range(1..=most))));
    let operands = Vec::from_iter((0..*[1, 2, 2, 2, 2, 3].choose(random).unwrap()).map(|_| {
        letters.shuffle(random);
        let mut indices = letters[..random.random_range(0..=letters.len())].to_vec();
        indices.extend(indices.first().copied().filter(|_| indices.len() < 4 && random.random_ratio(1, 8)));
        String::from_iter(indices)
    }));
    letters.retain(|&index| operands.concat().contains(index) && random.random_ratio(3, 5));
    let shapes = operands.iter().map(|indices| indices.chars().map(|index| extents[&index]).collect()).collect();
    (format!("{}->{}", operands.join(","), String::from_iter(letters)), shapes)
}

#[test]
fn random_contractions_equal_their_definition_in_any_blocks_under_any_schedule() {
    for seed in 0..150 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let (expression, shapes) = draw(random);
        let arrays = Vec::from_iter(shapes.iter().enumerate().map(|(salt, shape)| numbers(shape, salt)));
        let sides = Vec::from_iter(shapes.iter().map(|_| [(); 3].map(|()| *[3, 9, 99, 99].choose(random).unwrap())));
        let (ranks, mut indices) = (
            *[1, 2, 4].choose(random).unwrap(),
            Vec::from_iter("ijklmn".chars().filter(|&it| expression.contains(it))),
        );
        indices.shuffle(random);
        let schedule = match (random.random_range(0..4), &indices[..]) {
            _ if shapes.len() > 2 => None,
            (0, _) => Some(Schedule::keeping(Role::Left)),
            (1, &[i, j, k, ..]) if ranks == 4 => {
                Some(Schedule::on_grid([2, 2]).spread(i, 0).spread(j, 1).steps(k, 3).rotate([0, 1]))
            }
            (1 | 2, &[i, ..]) => Some(Schedule::on_grid([ranks]).spread(i, 0)),
            _ => None,
        };
        let policy = *[Policy::Whole, Policy::Size(12), Policy::Depth(2)].choose(random).unwrap();
        let settings = Runtime::builder().split_policy(policy).emulated_gpus(seed as usize % 2);
        let outcome = Simulation::hostile(ranks, seed).settings(settings).run(|rt| {
            let tensors = arrays
                .iter()
                .zip(&sides)
                .map(|(array, &sides)| Tensor::placed(rt, array.view(), Placement::boxes(sides)));
            let tensors = Vec::from_iter(tensors);
            let contraction = Contraction::new(&expression, tensors.iter().map(Operand::from)).unwrap();
            schedule.clone().into_iter().fold(contraction, Contraction::schedule).run(rt).unwrap().into_array().unwrap()
        });
        assert_eq!(
            outcome.unwrap().results[ranks - 1],
            by_definition(&expression, &arrays),
            "seed {seed}: {expression} of {shapes:?}"
        );
    }
}

/// These are large enough for their arrays to be copied into a better order.
#[test]
fn scrambled_operands_are_copied_and_matrices_serve_in_either_order() {
    let rt = Runtime::builder().workers(2).gpus(0).split_policy(Policy::Whole).build().unwrap();
    for (expression, extent) in
        [("ikl,lkj->ij", 17), ("kilm,mjkn->jinl", 5), ("bik,bkj->bij", 18), ("ijk,lj->lki", 17), ("ik,jk->ji", 40)]
    {
        let (operands, _) = expression.split_once("->").unwrap();
        let arrays =
            Vec::from_iter(operands.split(',').enumerate().map(|(salt, it)| numbers(&vec![extent; it.len()], salt)));
        let left = Tensor::placed(&rt, arrays[0].view(), Placement::single());
        let right = Tensor::placed(&rt, arrays[1].view(), Placement::single());
        let row_major = arrays[1].clone().into_dimensionality().ok().map(|array| Matrix::new(&rt, array));
        let right = row_major.as_ref().map_or((&right).into(), Operand::from);
        let result = contract(&rt, expression, [(&left).into(), right]).unwrap();
        assert_eq!(result.into_array().unwrap(), by_definition(expression, &arrays), "{expression}");
    }
}

#[test]
fn a_bad_expression_shape_or_schedule_names_its_index() {
    let rt = Runtime::builder().workers(1).gpus(0).build().unwrap();
    let [a, b] = [(2, 3), (3, 4)].map(|shape| Matrix::<f64>::zeros(&rt, shape, Placement::single()));
    let error = |expression, schedule: Option<Schedule>| {
        let contraction = Contraction::new(expression, [&a, &b].map(Operand::from));
        contraction
            .and_then(|it| schedule.into_iter().fold(it, Contraction::schedule).run(&rt))
            .err()
            .unwrap()
            .to_string()
    };
    assert_eq!(
        error("ik, jk", None),
        "cannot contract `ik,jk->ij`: the index `k` has the extent 3 in operand 1, and 4 in operand 2"
    );
    for (expression, schedule, cause) in [
        ("ik,kj->il", None, "`l`, which no operand has"),
        ("ik,kj->ii", None, "`i` twice"),
        ("...k,kj", None, "`.` is none"),
        ("ik,kj->i->j", None, "`-` is none"),
        ("ijk,kj", None, "operand 1 has the shape [2, 3], and the indices `ijk`"),
        ("ik", None, "1 operands, and was given 2"),
        ("abcdefg,kj", None, "`abcdefg` has more than the limit of 6 axes"),
        ("ik,kj", Some(Schedule::on_grid([2])), "does not fit 1 ranks"),
        ("ik,kj", Some(Schedule::on_grid([1]).spread('x', 0)), "no index `x`"),
        ("ik,kj", Some(Schedule::on_grid([1]).spread('i', 1)), "no axis 1"),
        ("ik,kj", Some(Schedule::on_grid([1]).spread('k', 0).steps('k', 2)), "`k` is spread or stepped twice"),
    ] {
        assert!(error(expression, schedule.clone()).contains(cause), "{}", error(expression, schedule));
    }
}

#[test]
#[should_panic(expected = "the result of `ik,kj->ij` overlaps operand 2")]
fn a_result_may_not_overlap_an_operand() {
    let rt = Runtime::builder().workers(1).gpus(0).build().unwrap();
    let [a, b] = [(); 2].map(|()| Tensor::<f64, _>::zeros(&rt, (4, 4), Placement::boxes([2; 3])));
    let contraction = Contraction::new("ik,kj->ij", [&a, &b].map(Operand::from)).unwrap();
    _ = contraction.schedule(Schedule::keeping(Role::Left)).add_to(&rt, b.part());
}

/// The words that travel in a product of two matrices of 720 rows, over the words of one.
fn matrices_sent(ranks: usize, schedule: Schedule) -> f64 {
    let outcome = Simulation::modelled(ranks).run(|rt| {
        let [a, b] = ["ik", "kj"]
            .map(|indices| Tensor::<f64, _>::zeros(rt, (720, 720), schedule.placement(indices, &[720, 720])));
        let _c = Contraction::new("ik,kj->ij", [&a, &b].map(Operand::from))
            .unwrap()
            .schedule(schedule.clone())
            .run(rt)
            .unwrap();
        rt.stats().unwrap().bytes_sent
    });
    outcome.unwrap().results[0] as f64 / (8.0 * 720.0 * 720.0)
}

#[test]
fn the_classic_schedules_send_their_textbook_bytes() {
    let plane = |grid: [usize; 2]| Schedule::on_grid(grid).spread('i', 0).spread('j', 1);
    // In SUMMA and Cannon's algorithm, each block reaches the other ranks of its row or column. In Johnson's, each block of
    // all three matrices travels along one line of the cube.
    for (ranks, schedule, textbook) in [
        (12, plane([3, 4]).steps('k', 12), 3.0 + 2.0),
        (16, plane([4, 4]).steps('k', 4).rotate([0, 1]), 2.0 * 3.0),
        (27, Schedule::on_grid([3, 3, 3]).spread('i', 0).spread('j', 1).spread('k', 2), 3.0 * 2.0),
    ] {
        let sent = matrices_sent(ranks, schedule);
        assert!((sent / textbook - 1.0).abs() < 0.05, "{sent} matrices on {ranks} ranks");
    }
}

#[test]
fn without_a_schedule_a_large_operand_stays_where_it_is() {
    let outcome = Simulation::modelled(4).run(|rt| {
        let a = Matrix::<f64>::zeros(rt, (64, 1 << 16), Placement::blocks(64, 1 << 14));
        let _gram = contract(rt, "ik,jk->ij", [&a, &a].map(Operand::from)).unwrap();
        rt.stats().unwrap().bytes_sent
    });
    assert_eq!(outcome.unwrap().results[0], 3 * 8 * 64 * 64);
}

#[test]
fn a_sparse_matrix_multiplies_and_samples_as_its_dense_twin_does() {
    let dense = numbers(&[23, 17], 1).mapv(|value| if value.abs() == 2.0 { value } else { 0.0 });
    let check = |rt: &Runtime| {
        let entries = Vec::from_iter(dense.indexed_iter().map(|(at, &value)| (at[0], at[1], value)));
        let sparse = SparseMatrix::from_triplets(rt, (23, 17), Layout::by_rows(), entries).unwrap();
        let placed = |array: &ArrayD<f64>| Tensor::placed(rt, array.view(), Placement::boxes([5, 4, 1]));
        for (expression, shape) in
            [("ij,jk->ik", &[17, 6][..]), ("ij,kj->ki", &[6, 17]), ("ij,j", &[17]), ("ij,ki->kj", &[6, 23])]
        {
            let x = numbers(shape, 2);
            let operand = placed(&x);
            let product = contract(rt, expression, [(&sparse).into(), (&operand).into()]);
            assert_eq!(product.unwrap().into_array().unwrap(), by_definition(expression, &[dense.clone(), x]));
        }
        let (a, b) = (numbers(&[23, 6], 3), numbers(&[6, 17], 4));
        let (left, right) = (placed(&a), placed(&b));
        let sampled = Contraction::new("ij,ik,kj->ij", [(&sparse).into(), (&left).into(), (&right).into()])
            .unwrap()
            .sample(rt)
            .unwrap();
        let mut entries = ArrayD::zeros(dense.shape());
        sampled.to_triplets(rt).unwrap().into_iter().for_each(|(row, column, value)| entries[[row, column]] = value);
        assert_eq!(entries, by_definition("ij,ik,kj->ij", &[dense.clone(), a, b]));
        let scaled = contract(rt, "ij,ik->ik", [(&sparse).into(), (&left).into()]);
        assert!(scaled.err().unwrap().to_string().contains("can be summed over one index"));
    };
    [1, 3].into_iter().for_each(|ranks| _ = Simulation::hostile(ranks, 1).run(check).unwrap());
}
