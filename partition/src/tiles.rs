//! Cutting a part into smaller ones. A cut is a pure function of shapes, so every rank names the same parts.

use froth_core::Part;
use froth_core::internal::Cuts;
use froth_core::mode::Mode;
use ndarray::Array2;
use std::ops::Range;

/// The cuts of a part, along its rows and columns.
///
/// The layers of a tensor stay whole. [`Split::divide`](froth_core::Split::divide) cuts those too.
pub trait Tiles: Sized {
    /// Cuts the part into tiles of at most `size` rows and columns.
    ///
    /// A tile is a group of whole blocks, as far as the part covers them, or lies in one block: none ends inside a block that
    /// it shares with others. So dimensions with the same indices and borders are cut alike.
    #[track_caller]
    fn tiles(self, size: usize) -> Array2<Self> {
        self.tiles_of(size, size)
    }

    /// Cuts the part into tiles of at most this many rows and columns, as [`tiles`](Self::tiles) does.
    fn tiles_of(self, rows: usize, cols: usize) -> Array2<Self>;

    /// Cuts the part at each block border.
    fn blocks(self) -> Array2<Self>;
}

impl<D, M: Mode> Tiles for Part<D, M> {
    #[track_caller]
    fn tiles_of(self, rows: usize, cols: usize) -> Array2<Self> {
        assert!(rows > 0 && cols > 0, "a tile cannot have a side of 0");
        product(self, grouped(&self.cuts(0), self.rows(), rows), grouped(&self.cuts(1), self.cols(), cols))
    }

    #[track_caller]
    fn blocks(self) -> Array2<Self> {
        product(self, self.cuts(0).pieces(self.rows()).collect(), self.cuts(1).pieces(self.cols()).collect())
    }
}

/// Joins neighbouring blocks while they fit in `size`, and cuts those that do not.
fn grouped(cuts: &Cuts, range: Range<usize>, size: usize) -> Vec<Range<usize>> {
    let (mut tiles, mut may_grow) = (Vec::<Range<usize>>::new(), false);
    for piece in cuts.pieces(range) {
        match tiles.last_mut() {
            Some(last) if may_grow && piece.end - last.start <= size => last.end = piece.end,
            _ => {
                tiles.extend(piece.clone().step_by(size).map(|start| start..start.saturating_add(size).min(piece.end)))
            }
        }
        may_grow = piece.len() <= size;
    }
    tiles
}

fn product<D, M: Mode>(part: Part<D, M>, rows: Vec<Range<usize>>, cols: Vec<Range<usize>>) -> Array2<Part<D, M>> {
    let from = |range: &Range<usize>, corner: usize| range.start - corner..range.end - corner;
    let tile =
        |(i, j): (usize, usize)| part.submatrix(from(&rows[i], part.rows().start), from(&cols[j], part.cols().start));
    Array2::from_shape_fn((rows.len(), cols.len()), tile)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_group_whole_blocks_or_lie_in_one() {
        assert_eq!(grouped(&Cuts::even(4), 0..14, 8), [0..8, 8..14]);
        assert_eq!(grouped(&Cuts::even(4), 2..10, 3), [2..4, 4..7, 7..8, 8..10]);
        assert_eq!(grouped(&Cuts::uneven(vec![0, 1, 3, 10, 11]), 0..11, 4), [0..3, 3..7, 7..10, 10..11]);
        assert_eq!(grouped(&Cuts::none(), 5..5, 4), []);
    }
}
