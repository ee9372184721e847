//! Where and in which order the pieces of a contraction run, apart from what they compute.

use froth_core::internal::Axes;
use froth_partition::Placement;

use super::ContractError;

/// One of the three arrays of a contraction of two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The first operand.
    Left,
    /// The second operand.
    Right,
    /// The result.
    Result,
}

/// How a contraction of one or two operands is mapped to the ranks. Any schedule gives the same result, to rounding.
///
/// A rank fetches the pieces of the operands that it needs, from wherever they lie. What it adds to another rank's piece of
/// the result, it sums up first and sends once.
///
/// ```
/// # use froth_linalg::tensor::Schedule;
/// // For "ik,kj->ij":
/// let summa = Schedule::on_grid([2, 4]).spread('i', 0).spread('j', 1).steps('k', 4);
/// let cannon = Schedule::on_grid([4, 4]).spread('i', 0).spread('j', 1).steps('k', 4).rotate([0, 1]);
/// let johnson = Schedule::on_grid([2, 2, 2]).spread('i', 0).spread('j', 1).spread('k', 2);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Schedule {
    grid: Vec<usize>,
    /// Indices, each with an axis of the grid.
    spread: Vec<(char, usize)>,
    pub(super) stationary: Option<Role>,
    pub(super) steps: Option<(char, usize)>,
    rotation: Vec<usize>,
    pub(super) replicated: Vec<Role>,
}

/// The chunk that holds `at`, when `extent` indices are cut into `count` even ones.
pub(super) fn chunk_of(at: usize, extent: usize, count: usize) -> usize {
    (((at as u128 + 1) * count as u128 - 1) / extent as u128) as usize
}

/// Where those chunks begin, and where the last ends. Some may be empty.
fn chunk_borders(extent: usize, count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(extent).max(1);
    (0..=count).map(move |chunk| chunk * extent / count)
}

impl Schedule {
    /// Runs on a grid of ranks with these sides, which is numbered along its last axis first.
    pub fn on_grid(sides: impl Into<Vec<usize>>) -> Self {
        Self { grid: sides.into(), ..Self::default() }
    }

    /// Runs each piece where that array has it, so that only the other two move.
    pub fn keeping(array: Role) -> Self {
        Self { stationary: Some(array), ..Self::default() }
    }

    /// Cuts `index` into even chunks, one for each position along an axis of the grid. An array that lacks the index is
    /// replicated along that axis.
    pub fn spread(mut self, index: char, axis: usize) -> Self {
        self.spread.push((index, axis));
        self
    }

    /// Takes `index` in so many steps, one after the other. After each, ranks drop their copies of the operands that have it.
    pub fn steps(self, index: char, count: usize) -> Self {
        Self { steps: Some((index, count)), ..self }
    }

    /// Has each rank begin at another step: the sum of its positions along these axes of the grid. No two ranks of a line then
    /// need the same piece at once.
    pub fn rotate(self, axes: impl Into<Vec<usize>>) -> Self {
        Self { rotation: axes.into(), ..self }
    }

    /// Has ranks keep their copies of an operand after each step, as far as their budget allows: for a next contraction.
    pub fn replicate(mut self, operand: Role) -> Self {
        self.replicated.push(operand);
        self
    }

    /// The placement in which an array with these indices and this shape moves least.
    ///
    /// Its spread indices lie as they are spread. Its stepped index takes the first axis of the grid that those leave free,
    /// and along any other it lies at position 0.
    ///
    /// # Panics
    /// If the indices and the shape differ in length, or the schedule spreads an index along an axis that its grid lacks.
    #[track_caller]
    pub fn placement(&self, indices: &str, shape: &[usize]) -> Placement {
        let indices = Vec::from_iter(indices.chars());
        assert!(indices.len() == shape.len(), "an array of shape {shape:?} cannot have {} indices", indices.len());
        assert!(
            self.spread.iter().all(|&(_, axis)| axis < self.grid.len()),
            "an index is spread along an axis that the grid lacks"
        );
        let cut = Vec::from_iter(indices.into_iter().zip(shape.iter().copied()).skip(Axes::cut(shape.len()).start));
        let mut layout = self.clone();
        layout.spread.retain(|(index, _)| cut.iter().any(|(own, _)| own == index));
        let free = (0..self.grid.len()).find(|axis| layout.spread.iter().all(|(_, taken)| taken != axis));
        layout.spread.extend(self.steps.map(|(index, _)| index).zip(free));
        let borders = Vec::from_iter(cut.iter().map(|&(index, extent)| layout.borders(index, extent)));
        with_borders(Placement::single(), &borders).box_owners(move |block, _| {
            let start = |index| {
                cut.iter().position(|&(own, _)| own == index).map(|axis| (borders[axis][block[axis]], cut[axis].1))
            };
            layout.rank_at(&layout.position(start))
        })
    }

    pub(super) fn check(&self, indices: &[char], ranks: usize) -> Result<(), ContractError> {
        let mut named =
            Vec::from_iter(self.spread.iter().map(|&(index, _)| index).chain(self.steps.map(|(index, _)| index)));
        let mut axes = Vec::from_iter(self.spread.iter().map(|&(_, axis)| axis));
        named.sort_unstable();
        axes.sort_unstable();
        let (grid, size) = (&self.grid, self.grid.iter().fold(1, |size: usize, &side| size.saturating_mul(side)));
        let cause = if !(1..=ranks).contains(&size) {
            format!("a grid of {grid:?} does not fit {ranks} ranks")
        } else if let Some(index) = named.iter().find(|index| !indices.contains(index)) {
            format!("the expression has no index `{index}`")
        } else if let Some(twice) = named.windows(2).find(|pair| pair[0] == pair[1]) {
            format!("the index `{}` is spread or stepped twice", twice[0])
        } else if let Some(axis) = axes.iter().chain(&self.rotation).find(|&&axis| axis >= grid.len()) {
            format!("a grid of {grid:?} has no axis {axis}")
        } else if let Some(twice) = axes.windows(2).find(|pair| pair[0] == pair[1]) {
            format!("two indices are spread along axis {}", twice[0])
        } else if let Some((index, 0)) = self.steps {
            format!("the index `{index}` cannot be taken in 0 steps")
        } else {
            return Ok(());
        };
        Err(ContractError::Schedule(cause))
    }

    /// Where it cuts an index, from 0 to its extent.
    pub(super) fn borders(&self, index: char, extent: usize) -> Vec<usize> {
        let counts =
            self.spread.iter().map(|&(index, axis)| (index, self.grid[axis])).chain(self.steps).chain([(index, 1)]);
        let mut borders =
            Vec::from_iter(counts.filter(|&(own, _)| own == index).flat_map(|(_, count)| chunk_borders(extent, count)));
        borders.sort_unstable();
        borders.dedup();
        borders
    }

    /// The position in the grid of a piece, given where it begins along an index and the extent of that.
    pub(super) fn position(&self, start: impl Fn(char) -> Option<(usize, usize)>) -> Vec<usize> {
        let mut position = vec![0; self.grid.len()];
        for &(index, axis) in &self.spread {
            position[axis] = start(index).map_or(0, |(at, extent)| chunk_of(at, extent, self.grid[axis]));
        }
        position
    }

    pub(super) fn rank_at(&self, position: &[usize]) -> usize {
        position.iter().zip(&self.grid).fold(0, |rank, (at, side)| rank * side + at)
    }

    /// In which of its steps the rank at `position` takes a piece.
    pub(super) fn step(&self, position: &[usize], start: impl Fn(char) -> Option<(usize, usize)>) -> usize {
        let Some(((at, extent), count)) = self.steps.and_then(|(index, count)| Some((start(index)?, count))) else {
            return 0;
        };
        let first = self.rotation.iter().map(|&axis| position[axis]).sum::<usize>() % count;
        let chunk = chunk_of(at, extent, count);
        if chunk >= first { chunk - first } else { count - (first - chunk) }
    }
}

/// Cuts the rows, the columns and the layers at these borders, as far as there are any.
pub(super) fn with_borders(placement: Placement, borders: &[Vec<usize>]) -> Placement {
    let cuts: [fn(Placement, Vec<usize>) -> Placement; 3] =
        [Placement::row_borders, Placement::column_borders, Placement::layer_borders];
    cuts.iter().zip(borders).fold(placement, |placement, (cut, borders)| cut(placement, borders.clone()))
}
