//! How an index space is cut into blocks.

use super::axes::{Axes, AxesKey};
use super::cuts::{Cuts, CutsKey};
use crate::digest::Digest;
use crate::region::{AXES, Region, positions};
use std::ops::Range;

/// The most blocks that a datum may have.
pub const MAX_BLOCKS: usize = 1 << 24;

/// Counts of indices and of bytes stay far from overflow below this.
const MAX_ELEMENTS: usize = 1 << 62;

/// The shape of a datum and its blocks, which are numbered down the columns, and then layer by layer.
#[derive(Clone)]
pub struct Grid {
    whole: Region,
    cuts: [Cuts; AXES],
    blocks: [usize; AXES],
    axes: Axes,
    /// What a part carries of the cuts and the axes.
    keys: ([CutsKey; AXES], AxesKey),
}

impl Grid {
    /// Cuts a matrix of this shape.
    #[track_caller]
    pub fn new((rows, cols): (usize, usize), [down, across]: [Cuts; 2]) -> Self {
        Self::of(&[rows, cols], [down, across, Cuts::none()])
    }

    /// Cuts the last three axes of an array of this shape, or as many as it has.
    #[track_caller]
    pub fn of(shape: &[usize], cuts: [Cuts; AXES]) -> Self {
        match Self::checked(shape, cuts) {
            Ok(grid) => grid,
            Err(cause) => panic!("{cause}"),
        }
    }

    /// The same, or why the cuts do not suit the shape.
    pub fn checked(shape: &[usize], cuts: [Cuts; AXES]) -> Result<Self, String> {
        let (axes, sides) = Axes::of(shape)?;
        let whole = Region::of(sides.map(|side| 0..side));
        if let Some(axis) = (0..AXES).find(|&axis| !cuts[axis].suit(sides[axis])) {
            return Err(format!("block borders must end at {}, the length of the dimension", sides[axis]));
        }
        let blocks = std::array::from_fn(|axis| cuts[axis].blocks(whole.range(axis)).len());
        let product = |factors: &[usize]| factors.iter().fold(1, |product: usize, &it| product.saturating_mul(it));
        if product(&blocks) > MAX_BLOCKS {
            let blocks = &blocks[..shape.len().min(AXES)];
            return Err(format!("{blocks:?} blocks are more than the limit of {MAX_BLOCKS}"));
        } else if product(shape).max(axes.cell_len()) > MAX_ELEMENTS {
            return Err(format!("the shape {shape:?} has more than the limit of {MAX_ELEMENTS} elements"));
        }
        let keys = (cuts.each_ref().map(Cuts::key), axes.key());
        Ok(Self { whole, cuts, blocks, axes, keys })
    }

    /// All the indices.
    #[inline]
    pub fn whole(&self) -> Region {
        self.whole
    }

    /// Whether `region` lies inside it.
    #[inline]
    pub(crate) fn contains(&self, region: &Region) -> bool {
        (0..AXES).all(|axis| region.end[axis] <= self.whole.end[axis])
    }

    /// The axes of the array.
    #[inline]
    pub fn axes(&self) -> &Axes {
        &self.axes
    }

    #[inline]
    pub(crate) fn keys(&self) -> ([CutsKey; AXES], AxesKey) {
        self.keys
    }

    /// The extents of all axes of the array.
    pub fn shape(&self) -> Vec<usize> {
        self.axes.shape(&self.whole).into_vec()
    }

    /// The borders along `axis`.
    pub fn cuts(&self, axis: usize) -> &Cuts {
        &self.cuts[axis]
    }

    /// The numbers of blocks along each axis.
    pub fn block_counts(&self) -> [usize; AXES] {
        self.blocks
    }

    /// The number of blocks.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.blocks[0] * self.blocks[1] * self.blocks[2]
    }

    /// The indices of a block.
    pub fn block(&self, block: usize) -> Region {
        self.block_in(self.position(block))
    }

    #[inline]
    fn block_in(&self, position: [usize; AXES]) -> Region {
        let range = |axis: usize| {
            let cuts = &self.cuts[axis];
            cuts.start_of(position[axis])..cuts.start_of(position[axis] + 1).min(self.whole.end[axis] as usize)
        };
        Region::of([range(0), range(1), range(2)])
    }

    /// Where a block stands among the others.
    #[inline]
    pub fn position(&self, block: usize) -> [usize; AXES] {
        let ([rows, cols, _], column) = (self.blocks, block / self.blocks[0]);
        if column < cols { [block % rows, column, 0] } else { [block % rows, column % cols, column / cols] }
    }

    #[inline]
    pub(crate) fn position_of(&self, index: [u32; AXES]) -> [usize; AXES] {
        let along = |axis: usize| self.cuts[axis].block_of(index[axis] as usize);
        [along(0), along(1), along(2)]
    }

    #[inline]
    pub(crate) fn number(&self, [i, j, k]: [usize; AXES]) -> usize {
        i + (j + k * self.blocks[1]) * self.blocks[0]
    }

    /// The block in which `region` begins.
    pub(crate) fn block_at(&self, region: &Region) -> usize {
        self.number(self.position_of(region.start))
    }

    /// The positions of the blocks that `region` touches, along each axis.
    #[inline]
    pub(crate) fn span(&self, region: &Region) -> [Range<usize>; AXES] {
        let along = |axis: usize| self.cuts[axis].blocks(region.range(axis));
        [along(0), along(1), along(2)]
    }

    /// How many blocks `region` touches.
    #[inline]
    pub(crate) fn blocks_within(&self, region: &Region) -> usize {
        let [rows, cols, layers] = self.span(region);
        rows.len() * cols.len() * layers.len()
    }

    pub(crate) fn spans_blocks(&self, region: &Region) -> bool {
        self.block_count() > 1 && self.blocks_within(region) > 1
    }

    /// Each block that `region` touches, with the piece of `region` in it.
    pub fn pieces(&self, region: Region) -> impl Iterator<Item = (usize, Region)> {
        let piece = move |position| Some((self.number(position), self.block_in(position).intersection(&region)?));
        positions(self.span(&region)).filter_map(piece)
    }

    /// Where each block ends along `axis`.
    fn ends(&self, axis: usize) -> impl Iterator<Item = usize> {
        self.cuts[axis].pieces(self.whole.range(axis)).map(|piece| piece.end)
    }

    /// The block borders along each axis, from 0 to its length.
    pub(crate) fn borders(&self) -> [Vec<usize>; AXES] {
        std::array::from_fn(|axis| [0].into_iter().chain(self.ends(axis)).collect())
    }

    pub(crate) fn digest(&self, digest: Digest) -> Digest {
        // The counts tell where the borders of one axis stop and those of the next begin.
        let words = self.blocks.into_iter().chain(self.shape()).chain((0..AXES).flat_map(|axis| self.ends(axis)));
        words.fold(digest, |digest, word| digest.with(word as u64))
    }
}

/// Grids are equal if their blocks are, however their borders were given. Memory safety rests on it, so no digest will do.
impl PartialEq for Grid {
    fn eq(&self, other: &Self) -> bool {
        (self.whole, self.axes) == (other.whole, other.axes)
            && (0..AXES).all(|axis| self.ends(axis).eq(other.ends(axis)))
    }
}
