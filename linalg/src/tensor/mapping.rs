//! Carrying out a schedule, and choosing one.
//!
//! A *tile* is a piece of the contraction that lies in one block of each array, and in one chunk of each index that the
//! schedule cuts. It runs where its result begins. So a rank that does not own that adds to a *partial result* of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use froth_core::Runtime;
use froth_core::internal::Axes;
use froth_core::mode::Mode;
use froth_partition::Placement;

use super::schedule::with_borders;
use super::task::{Array, Indexed, Term};
use super::{ContractError, Role, Schedule};
use crate::Scalar;

/// Every rank goes through all the tiles of a schedule, and through fewer to choose one.
const MOST_TILES: usize = 1 << 22;
const MOST_TILES_TO_COMPARE: usize = 1 << 15;

/// The nominal machine on which schedules are compared: a rank of a few cores, on a fast network.
const FLOPS_PER_SECOND: f64 = 400e9;
const BYTES_PER_SECOND: f64 = 10e9;

/// Keeping the result needs no partial results and no list of tiles, so another array must be clearly better.
const CLEAR_GAIN: f64 = 0.8;

struct Tiling<'a, T> {
    rt: &'a Runtime,
    term: &'a Term<T>,
    schedule: &'a Schedule,
    /// Each index with its borders, from 0 to its extent.
    borders: Vec<(char, Vec<usize>)>,
}

/// Its chunk along each index of the tiling.
type Tile = Vec<usize>;

impl<'a, T: Scalar> Tiling<'a, T> {
    fn new(rt: &'a Runtime, term: &'a Term<T>, schedule: &'a Schedule) -> Self {
        let borders = |(index, extent)| {
            (
                index,
                Vec::from_iter(BTreeSet::from_iter([term.borders(index), schedule.borders(index, extent)].concat())),
            )
        };
        Self { rt, term, schedule, borders: term.extents().into_iter().map(borders).collect() }
    }

    fn count(&self) -> usize {
        self.borders.iter().fold(1, |count: usize, (_, borders)| count.saturating_mul(borders.len() - 1))
    }

    fn tile(&self, mut number: usize) -> Tile {
        let chunk = |(_, borders): &(char, Vec<usize>)| {
            let (count, rest) = (borders.len() - 1, number);
            number /= count;
            rest % count
        };
        self.borders.iter().map(chunk).collect()
    }

    fn ranges(&self, tile: &Tile) -> impl Iterator<Item = (char, Range<usize>)> {
        self.borders
            .iter()
            .zip(tile.clone())
            .map(|((index, borders), chunk)| (*index, borders[chunk]..borders[chunk + 1]))
    }

    fn piece<M: Mode>(&self, array: &Indexed<T, M>, tile: &Tile) -> Indexed<T, M> {
        self.ranges(tile).fold(array.clone(), |piece, (index, range)| piece.narrowed(index, &range))
    }

    fn term(&self, tile: &Tile) -> Term<T> {
        self.ranges(tile).fold(self.term.clone(), |term, (index, range)| term.narrowed(index, &range))
    }

    /// The first tile that takes the same part of `array`.
    fn first_alike<M: Mode>(&self, array: &Indexed<T, M>, tile: &Tile) -> Tile {
        self.borders
            .iter()
            .zip(tile)
            .map(|(&(index, _), &chunk)| if array.is_cut_along(index) { chunk } else { 0 })
            .collect()
    }

    fn owner<M: Mode>(&self, array: &Indexed<T, M>, tile: &Tile) -> usize {
        self.rt.runner_of(&self.piece(array, tile).part)
    }

    /// When and where a tile runs.
    fn step_and_rank(&self, tile: &Tile) -> (usize, usize) {
        let start = |index| {
            self.borders
                .iter()
                .zip(tile)
                .find(|((own, _), _)| *own == index)
                .map(|((_, borders), &chunk)| (borders[chunk], borders[borders.len() - 1]))
        };
        let position = self.schedule.position(start);
        let stationary = self.schedule.stationary.and_then(|role| self.term.arrays()[role as usize].clone());
        (
            self.schedule.step(&position, start),
            stationary.map_or_else(|| self.schedule.rank_at(&position), |array| self.owner(&array, tile)),
        )
    }

    /// How long the busiest rank computes and communicates.
    fn seconds(&self) -> f64 {
        let (mut seconds, mut moved, arrays) = (vec![0.0; self.rt.ranks()], BTreeSet::new(), self.term.arrays());
        for tile in (0..self.count()).map(|number| self.tile(number)) {
            let (_, rank) = self.step_and_rank(&tile);
            seconds[rank] += self.term(&tile).flops() / FLOPS_PER_SECOND;
            for (role, array) in arrays.iter().enumerate().filter_map(|(role, array)| Some((role, array.as_ref()?))) {
                let owner = self.owner(array, &tile);
                if owner != rank && moved.insert((role, self.first_alike(array, &tile), rank)) {
                    let bytes = self.piece(array, &tile).shape().iter().product::<usize>() * size_of::<T>();
                    [owner, rank].iter().for_each(|&end| seconds[end] += bytes as f64 / BYTES_PER_SECOND / 2.0);
                }
            }
        }
        seconds.into_iter().fold(0.0, f64::max)
    }

    /// A tensor like the result, cut as the tiles are. Each piece belongs to the `layer`th of the ranks that add to it.
    fn partial_results(&self, helpers: &BTreeMap<Tile, Vec<usize>>, layer: usize) -> Array<T> {
        let (indices, shape) = (&self.term.result.window.indices, self.term.result.shape());
        let cut = &indices[Axes::cut(indices.len())];
        let places =
            Vec::from_iter(cut.iter().filter_map(|index| self.borders.iter().position(|(own, _)| own == index)));
        let block = |tile: &Tile| std::array::from_fn::<_, 3, _>(|axis| places.get(axis).map_or(0, |&at| tile[at]));
        let owners =
            BTreeMap::from_iter(helpers.iter().filter_map(|(tile, ranks)| Some((block(tile), *ranks.get(layer)?))));
        let blocks =
            with_borders(Placement::single(), &Vec::from_iter(places.iter().map(|&at| self.borders[at].1.clone())));
        Array::zeros(self.rt, shape, blocks.box_owners(move |block, _| owners.get(&block).copied().unwrap_or(0)))
    }

    fn submit(&self) {
        let Self { rt, term: Term { result, .. }, schedule, .. } = *self;
        let mut order =
            Vec::from_iter((0..self.count()).map(|number| (self.step_and_rank(&self.tile(number)), number)));
        order.sort_by_key(|&((step, _), _)| step);
        // For each piece of the result, the other ranks that add to it.
        let mut helpers = BTreeMap::<Tile, Vec<usize>>::new();
        for (rank, tile) in order.iter().map(|&((_, rank), number)| (rank, self.tile(number))) {
            let ranks = helpers.entry(self.first_alike(result, &tile)).or_default();
            ranks.extend((!ranks.contains(&rank) && self.owner(result, &tile) != rank).then_some(rank));
        }
        let layers = helpers.values().map(Vec::len).max().unwrap_or(0);
        let tensors = Vec::from_iter((0..layers).map(|layer| self.partial_results(&helpers, layer)));
        let partials = Vec::from_iter(tensors.iter().map(|it| Indexed::new(it.part(), result.window.indices.to_vec())));
        for step in order.chunk_by(|a, b| a.0.0 == b.0.0) {
            for (rank, tile) in step.iter().map(|&((_, rank), number)| (rank, self.tile(number))) {
                let layer = helpers[&self.first_alike(result, &tile)].iter().position(|&helper| helper == rank);
                Term { result: self.piece(layer.map_or(result, |layer| &partials[layer]), &tile), ..self.term(&tile) }
                    .submit(rt);
            }
            for (role, operand) in [Role::Left, Role::Right].into_iter().zip(self.term.arrays()) {
                let is_spent =
                    |operand: &Indexed<T, _>| schedule.steps.is_some_and(|(index, _)| operand.is_cut_along(index));
                if let Some(operand) =
                    operand.filter(|operand| is_spent(operand) && !schedule.replicated.contains(&role))
                {
                    rt.drop_copies(operand.part);
                }
            }
        }
        for (tile, ranks) in &helpers {
            let cut = || self.ranges(tile).filter(|(index, _)| result.is_cut_along(*index));
            for partial in &partials[..ranks.len()] {
                let sum = Term { left: partial.input(), right: None, result: result.clone() };
                cut().fold(sum, |sum, (index, range)| sum.narrowed(index, &range)).submit(rt);
            }
        }
    }
}

pub(super) fn submit<T: Scalar>(rt: &Runtime, term: Term<T>, schedule: &Schedule) -> Result<(), ContractError> {
    let tiling = Tiling::new(rt, &term, schedule);
    if tiling.count() > MOST_TILES {
        return Err(ContractError::Schedule(format!(
            "it makes {} tiles, and the limit is {MOST_TILES}",
            tiling.count()
        )));
    }
    tiling.submit();
    Ok(())
}

/// Keeps the array with which the busiest rank ends soonest.
pub(super) fn submit_unscheduled<T: Scalar>(rt: &Runtime, term: Term<T>) {
    let schedules = [Role::Left, Role::Right, Role::Result].map(Schedule::keeping);
    let [left, right, result] = schedules.each_ref().map(|schedule| Tiling::new(rt, &term, schedule));
    if rt.ranks() == 1 || result.count() > MOST_TILES_TO_COMPARE {
        return term.submit(rt);
    }
    let operands = [left].into_iter().chain(term.right.is_some().then_some(right));
    match operands.map(|tiling| (tiling.seconds(), tiling)).min_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((seconds, tiling)) if seconds < CLEAR_GAIN * result.seconds() => tiling.submit(),
        _ => term.clone().submit(rt),
    }
}
