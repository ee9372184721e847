//! How a datum is cut into blocks, and which rank owns each.

use crate::symmetric;
use froth_core::internal::{AXES, Cuts, Grid, Owners};
use froth_core::{MAX_BLOCKS, Split, Team};
use std::sync::Arc;

/// The blocks of a datum and their owners. It is chosen apart from the algorithms, which never mention it.
///
/// A block is the unit of ownership and of residence on a device. A kernel's view of a dense part lies in one block.
///
/// ```
/// # use froth_partition::Placement;
/// let tiles = Placement::block_cyclic(1024);
/// let panels = Placement::blocks(usize::MAX, 256).owners(|_, column, ranks| column % ranks);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Placement {
    cuts: [Cuts; AXES],
    deal: Deal,
    /// The ranks that it deals to, if not all.
    team: Option<Team>,
    is_movable: bool,
}

#[derive(Clone)]
enum Deal {
    /// Over a grid of ranks with this many rows, or else the squarest that the blocks can use.
    Cyclic(Option<usize>),
    Symmetric,
    /// A box of neighbouring blocks to each rank.
    Boxes,
    Custom(Arc<dyn Fn([usize; AXES], usize) -> usize + Send + Sync>),
}

impl Placement {
    /// One block, on rank 0.
    pub fn single() -> Self {
        Self {
            cuts: [Cuts::none(), Cuts::none(), Cuts::none()],
            deal: Deal::Cyclic(None),
            team: None,
            is_movable: false,
        }
    }

    /// Square blocks of this side, dealt in turn to a grid of ranks that is as square as their number allows.
    ///
    /// A datum with one column of blocks is dealt to all the ranks, and so is one with one row.
    #[track_caller]
    pub fn block_cyclic(side: usize) -> Self {
        Self::blocks(side, side)
    }

    /// Square blocks of this side, dealt for work on one triangle of a symmetric matrix, to any number of ranks.
    ///
    /// A Cholesky factorization then sends each block about √(2P) times, where `block_cyclic` sends it 2√P times, and loads
    /// the ranks more evenly. A block has the same owner as its mirror image. A datum that has not as many rows of blocks as
    /// columns is dealt as by [`block_cyclic`](Self::block_cyclic).
    #[track_caller]
    pub fn symmetric(side: usize) -> Self {
        Self { deal: Deal::Symmetric, ..Self::block_cyclic(side) }
    }

    /// The owners that such a placement gives to a square of `blocks` blocks a side, by row and column of blocks.
    ///
    /// `work` weighs each block on or below the diagonal. It is 1 for a dense one, or half of that on the diagonal.
    #[doc(hidden)]
    #[track_caller]
    pub fn symmetric_owners<F: Fn(usize, usize) -> f64>(
        blocks: usize,
        ranks: usize,
        work: F,
    ) -> impl Fn(usize, usize) -> usize + Clone + Send + Sync + use<F> {
        assert!(ranks > 0 && blocks <= MAX_BLOCKS.isqrt(), "cannot deal {blocks} blocks a side to {ranks} ranks");
        let owners = Arc::<[u32]>::from(symmetric::deal(blocks, ranks, work));
        move |i, j| owners[i + j * blocks] as usize
    }

    /// Blocks of this many rows and columns, dealt as by [`block_cyclic`](Self::block_cyclic).
    #[track_caller]
    pub fn blocks(rows: usize, cols: usize) -> Self {
        Self { cuts: [Cuts::even(rows), Cuts::even(cols), Cuts::none()], ..Self::single() }
    }

    /// Blocks of this many rows, columns and layers: those are the last three axes of a [`Tensor`](crate::Tensor).
    ///
    /// Each rank gets one box of neighbouring blocks, as near a cube as can be, which suits stencils.
    #[track_caller]
    pub fn boxes([rows, cols, layers]: [usize; 3]) -> Self {
        Self { cuts: [Cuts::even(rows), Cuts::even(cols), Cuts::even(layers)], deal: Deal::Boxes, ..Self::single() }
    }

    /// Cuts the rows at these borders instead, which rise strictly from 0 to the number of rows.
    #[track_caller]
    pub fn row_borders(mut self, borders: impl Into<Vec<usize>>) -> Self {
        self.cuts[0] = Cuts::uneven(borders.into());
        self
    }

    /// Cuts the columns at these borders instead, which rise strictly from 0 to the number of columns.
    #[track_caller]
    pub fn column_borders(mut self, borders: impl Into<Vec<usize>>) -> Self {
        self.cuts[1] = Cuts::uneven(borders.into());
        self
    }

    /// Cuts the layers at these borders instead, which rise strictly from 0 to the number of layers.
    #[track_caller]
    pub fn layer_borders(mut self, borders: impl Into<Vec<usize>>) -> Self {
        self.cuts[2] = Cuts::uneven(borders.into());
        self
    }

    /// Deals the blocks to a grid of ranks with this many rows, numbered along its rows as BLACS does by default.
    /// The number must divide the number of ranks.
    pub fn grid_rows(self, rows: usize) -> Self {
        Self { deal: Deal::Cyclic(Some(rows)), ..self }
    }

    /// Gives each block to the rank `owner(block_row, block_column, ranks)`.
    pub fn owners(self, owner: impl Fn(usize, usize, usize) -> usize + Send + Sync + 'static) -> Self {
        self.box_owners(move |[i, j, _], ranks| owner(i, j, ranks))
    }

    /// Gives each block to the rank `owner([block_row, block_column, block_layer], ranks)`.
    pub fn box_owners(self, owner: impl Fn([usize; 3], usize) -> usize + Send + Sync + 'static) -> Self {
        Self { deal: Deal::Custom(Arc::new(owner)), ..self }
    }

    /// Deals the blocks to this team, as if its members were all the ranks.
    pub fn among(self, team: &Team) -> Self {
        Self { team: Some(team.clone()), ..self }
    }

    /// Makes these owners only the first. Blocks then move to whichever ranks even out the load, when the program calls
    /// [`rebalance`](froth_core::Runtime::rebalance) or repeats a recorded loop on them. A temporary never moves.
    pub fn movable(self) -> Self {
        Self { is_movable: true, ..self }
    }

    /// The numbers of rows and columns of the squarest grid of `ranks` ranks. It has no more rows than columns.
    pub fn squarest_grid(ranks: usize) -> (usize, usize) {
        Owners::squarest_grid(ranks).into()
    }

    /// Why it cannot cut this shape, if it cannot.
    #[doc(hidden)]
    pub fn check(&self, shape: &[usize]) -> Result<(), String> {
        Grid::checked(shape, self.cuts.clone()).map(drop)
    }

    #[track_caller]
    pub(crate) fn resolve(&self, shape: &[usize], ranks: usize) -> (Grid, Owners) {
        let (grid, owners) = match &self.team {
            Some(team) => {
                assert!(team.members().iter().all(|&rank| (rank as usize) < ranks), "the team is of another runtime");
                self.deal_among(shape, team)
            }
            None => self.deal(shape, ranks),
        };
        let owners = if self.is_movable { owners.movable(&grid) } else { owners };
        (grid, owners)
    }

    /// For a temporary, which only the owners of the bubble's arguments can have.
    #[track_caller]
    pub(crate) fn resolve_in(&self, shape: &[usize], s: &Split) -> (Grid, Owners) {
        let owners = s.team();
        self.deal_among(shape, &self.team.as_ref().map_or(owners.clone(), |team| team.within(&owners)))
    }

    #[track_caller]
    fn deal_among(&self, shape: &[usize], team: &Team) -> (Grid, Owners) {
        let (grid, owners) = self.deal(shape, team.size());
        let owners = owners.renamed(&grid, |member| team.members()[member] as usize);
        (grid, owners)
    }

    #[track_caller]
    fn deal(&self, shape: &[usize], ranks: usize) -> (Grid, Owners) {
        let grid = Grid::of(shape, self.cuts.clone());
        let [block_rows, block_cols, block_layers] = grid.block_counts();
        let owners = match &self.deal {
            _ if ranks == 1 => Owners::Single(0),
            Deal::Cyclic(Some(rows)) => {
                assert!(*rows > 0 && ranks.is_multiple_of(*rows), "{ranks} ranks do not make a grid of {rows} rows");
                Owners::Cyclic([*rows, ranks / rows])
            }
            Deal::Symmetric if block_rows == block_cols && block_layers == 1 => {
                Owners::table(symmetric::deal(block_rows, ranks, symmetric::dense_work))
            }
            Deal::Boxes => Owners::in_boxes(grid.block_counts(), ranks),
            Deal::Cyclic(None) | Deal::Symmetric => Owners::Cyclic(match (block_rows, block_cols) {
                (_, 1) => [ranks, 1],
                (1, _) => [1, ranks],
                _ => Self::squarest_grid(ranks).into(),
            }),
            Deal::Custom(owner) => {
                let mut table = Vec::with_capacity(grid.block_count());
                for position in (0..grid.block_count()).map(|block| grid.position(block)) {
                    let rank = owner(position, ranks);
                    let block =
                        || Vec::from_iter(position.iter().take(shape.len().max(2)).map(usize::to_string)).join(", ");
                    assert!(rank < ranks, "the placement gives block ({}) to rank {rank}, of {ranks} ranks", block());
                    table.push(rank as u32);
                }
                Owners::table(table)
            }
        };
        (grid, owners)
    }
}
