//! How the axes of an array lie on the three that a box has.
//!
//! The last three are those of the box. Any before them are *leading* axes: they are never cut, so that all their elements
//! at one index of the box form one *cell*, which the runtime takes for one large element.

use crate::region::{AXES, MAX_EXTENT, Region};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::ops::Range;

/// The most axes of a tensor.
pub const MAX_AXES: usize = 6;

/// The number of an array's axes, and the extents of its leading ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axes {
    count: u8,
    /// 1 where there is none.
    leading: [u32; MAX_AXES - AXES],
}

/// [`Axes`] in a form that a part can carry: their number, or above that a place in [`WITH_LEADING`].
#[derive(Clone, Copy)]
pub(crate) struct AxesKey(u32);

/// It only grows, by one entry for each distinct shape of a cell.
static WITH_LEADING: RwLock<Vec<Axes>> = RwLock::new(Vec::new());

impl Axes {
    /// Those of a matrix, and of objects.
    pub const MATRIX: Self = Self { count: 2, leading: [1; MAX_AXES - AXES] };

    /// Of so many axes, those of the box.
    #[inline]
    pub fn cut(count: usize) -> Range<usize> {
        count.saturating_sub(AXES)..count
    }

    /// The axes of an array of this shape and the sides of its box, or why there can be no such tensor.
    pub fn of(shape: &[usize]) -> Result<(Self, [usize; AXES]), String> {
        let (leading, cut) = shape.split_at(Self::cut(shape.len()).start);
        if shape.len() > MAX_AXES {
            Err(format!("a tensor has at most {MAX_AXES} axes, not {}", shape.len()))
        } else if shape.iter().any(|&extent| extent > MAX_EXTENT) {
            Err(format!("an axis has at most {MAX_EXTENT} indices"))
        } else if leading.contains(&0) {
            Err("only the last three axes of a tensor may be empty".into())
        } else {
            let leading = std::array::from_fn(|axis| leading.get(axis).map_or(1, |&extent| extent as u32));
            Ok((
                Self { count: shape.len() as u8, leading },
                std::array::from_fn(|axis| cut.get(axis).copied().unwrap_or(1)),
            ))
        }
    }

    /// Their number.
    #[inline]
    pub fn count(&self) -> usize {
        self.count.into()
    }

    /// The number of leading ones.
    #[inline]
    pub fn leading(&self) -> usize {
        Self::cut(self.count()).start
    }

    /// The elements of a cell. It stops at a number that no memory has.
    pub fn cell_len(&self) -> usize {
        self.leading.iter().fold(1, |len: usize, &extent| len.saturating_mul(extent as usize))
    }

    /// The extents of all axes, for a box of the array.
    #[inline]
    pub fn shape(&self, region: &Region) -> SmallVec<[usize; MAX_AXES]> {
        let leading = self.leading[..self.leading()].iter().map(|&extent| extent as usize);
        leading.chain(region.sides()).take(self.count()).collect()
    }

    pub(crate) fn key(&self) -> AxesKey {
        if self.leading() == 0 {
            return AxesKey(self.count.into());
        }
        let mut known = WITH_LEADING.write();
        let at = known.iter().position(|axes| axes == self).unwrap_or_else(|| {
            known.push(*self);
            known.len() - 1
        });
        AxesKey((AXES + 1 + at) as u32)
    }
}

impl AxesKey {
    pub fn axes(self) -> Axes {
        match (self.0 as usize).checked_sub(AXES + 1) {
            Some(at) => WITH_LEADING.read()[at],
            None => Axes { count: self.0 as u8, ..Axes::MATRIX },
        }
    }
}
