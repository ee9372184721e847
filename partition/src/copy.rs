//! Moving a matrix between placements, as ordinary tasks.

use crate::{Element, Matrix, Placement, Tiles};
use froth_core::{In, IntoArgs, Kind, Out, Runtime, Scope};
use ndarray::Zip;
use std::ops::Range;

/// Submits the copying of one part into another of the same shape, whatever their blocks and owners.
///
/// # Panics
/// If the shapes differ, or the parts overlap.
#[track_caller]
pub fn copy<T: Element>(s: &Scope, from: impl IntoArgs<In<Matrix<T>>>, to: impl IntoArgs<Out<Matrix<T>>>) {
    let (from, to) = (from.into_args(), to.into_args());
    assert!(from.dim() == to.dim(), "cannot copy a part of shape {:?} into one of shape {:?}", from.dim(), to.dim());
    s.submit(copy_kind(), (from, to));
}

type CopyKind<T> = Kind<(In<Matrix<T>>, Out<Matrix<T>>)>;
fn copy_kind<T: Element>() -> &'static CopyKind<T> {
    &const {
        CopyKind::<T>::new("copy")
            .cpu(|_, (from, to)| {
                Zip::from(to).and(from).for_each(|to, &from| *to = from);
                Ok(())
            })
            .split(|s, (from, to)| {
                let parts = [from, to.input()];
                let cuts = match [0, 1].map(|axis| parts.iter().find_map(|&part| middle_border(part, axis))) {
                    [None, None] if to.len() <= 1 => return s.decline(),
                    [None, None] if to.ncols() > 1 => [None, Some(to.ncols() / 2)],
                    [None, None] => [Some(to.nrows() / 2), None],
                    borders => borders,
                };
                for cols in halves(to.ncols(), cuts[1]) {
                    for rows in halves(to.nrows(), cuts[0]) {
                        s.submit(
                            copy_kind(),
                            (from.submatrix(rows.clone(), cols.clone()), to.submatrix(rows, cols.clone())),
                        );
                    }
                }
            })
    }
}

/// The middle one of a part's block borders along `axis`, counted from its corner.
fn middle_border<T: Element>(part: In<Matrix<T>>, axis: usize) -> Option<usize> {
    let line = if axis == 0 { part.submatrix(.., ..part.ncols().min(1)) } else { part.slice(..part.nrows().min(1)) };
    let blocks = line.blocks();
    let middle = blocks.iter().nth(blocks.len() / 2).filter(|_| blocks.len() > 1)?;
    Some(if axis == 0 { middle.rows().start - part.rows().start } else { middle.cols().start - part.cols().start })
}

fn halves(len: usize, cut: Option<usize>) -> impl Iterator<Item = Range<usize>> {
    [0..cut.unwrap_or(len), cut.unwrap_or(len)..len].into_iter().filter(|half| !half.is_empty())
}

impl<T: Element> Matrix<T> {
    /// A copy in another placement, made by tasks. From [`Placement::single`] it scatters, and to it, it gathers.
    #[track_caller]
    pub fn redistributed(&self, rt: &Runtime, placement: Placement) -> Self {
        let target = Self::zeros(rt, self.dim(), placement);
        copy::<T>(rt, self, &target);
        target
    }
}
