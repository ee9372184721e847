//! The language's data in the real runtime: how they are made, named, fetched, visited and loaded.

use super::cells::{Blob, Elements, View, blob, word};
use super::{Datum, Mode, Owners, Part, Ranges, Spread, Start, Storage, Temporary, visited};
use froth_core::internal::Fetch;
use froth_core::{Contents, Error, InOut, Piece, Runtime, Saved, Split};
use froth_partition::{Matrix, Objects, Placement, Tensor, TensorPart};
use ndarray::{Array, Dimension, Ix2, IxDyn, ShapeBuilder};

pub type Flat = Matrix<u64>;
pub type Boxed = Tensor<u64, IxDyn>;
pub type Atomic = Objects<Blob>;

/// A part, with the height of its cells if it is dense.
#[derive(Clone, Copy)]
pub enum Handle {
    Flat(InOut<Flat>, usize),
    Boxed(InOut<Boxed>, usize),
    Atomic(InOut<Atomic>),
}

/// Evaluates an expression on the part of a handle, whatever its type.
macro_rules! with_part {
    ($handle:expr, $part:ident => $value:expr) => {
        match $handle {
            Handle::Flat($part, _) => $value,
            Handle::Boxed($part, _) => $value,
            Handle::Atomic($part) => $value,
        }
    };
}
pub(super) use with_part;

impl Handle {
    pub fn narrowed(self, Part { ranges: [rows, cols, layers], .. }: &Part) -> Self {
        let (rows, cols) = (rows.clone(), cols.clone());
        match self {
            Self::Flat(all, height) => Self::Flat(all.submatrix(rows.start * height..rows.end * height, cols), height),
            Self::Boxed(all, height) => {
                let first = usize::from(height > 1);
                Self::Boxed(all.narrow(first, rows).narrow(first + 1, cols).narrow(first + 2, layers.clone()), height)
            }
            Self::Atomic(all) => Self::Atomic(all.submatrix(rows, cols)),
        }
    }

    pub fn height(self) -> usize {
        if let Self::Flat(_, height) | Self::Boxed(_, height) = self { height } else { 1 }
    }

    /// The cells that a piece of it covers.
    pub fn ranges_of<V>(self, Piece { rows, cols, layers, .. }: &Piece<V>) -> Ranges {
        let tall = if let Self::Flat(_, height) = self { height } else { 1 };
        [rows.start / tall..rows.end / tall, cols.clone(), layers.clone()]
    }

    pub fn temporary<D, M: froth_core::mode::Mode>(
        s: &Split,
        wanted: &Temporary,
        near: froth_core::Part<D, M>,
    ) -> Self {
        let spread = wanted.spread.clone().map(|Spread { datum, share: (share, shares) }| {
            placement(&datum)
                .box_owners(move |block, members| datum.owner_of_block(block) % members)
                .among(&s.team().shares(&vec![1.0; shares])[share])
        });
        let (shape @ [rows, cols, _], height) = (wanted.shape, wanted.storage.height());
        match (wanted.storage, spread) {
            (Storage::Matrix { .. }, None) => Self::Flat(Flat::temp(s, (rows * height, cols), near), height),
            (Storage::Matrix { .. }, Some(it)) => Self::Flat(Flat::spread_temp(s, (rows * height, cols), it), height),
            (Storage::Tensor { .. }, None) => Self::Boxed(Boxed::temp(s, axes(shape, height), near), height),
            (Storage::Tensor { .. }, Some(it)) => Self::Boxed(Boxed::spread_temp(s, axes(shape, height), it), height),
            (Storage::Atomic, None) => Self::Atomic(Atomic::temp(s, rows, near)),
            (Storage::Atomic, Some(it)) => Self::Atomic(Atomic::spread_temp(s, rows, it)),
        }
    }

    /// The cells of `part`, which it names, on `rank` or on all ranks, and none on the others.
    pub fn fetch(self, rt: &Runtime, part: &Part, rank: Option<usize>) -> Result<Vec<u64>, Error> {
        fn fetch<D: Fetch>(rt: &Runtime, part: InOut<D>, rank: Option<usize>) -> Result<Option<D::Owned>, Error> {
            if let Some(rank) = rank { rt.fetch_to(rank, part) } else { rt.fetch(part).map(Some) }
        }
        let cells = match self {
            Self::Flat(flat, height) => fetch(rt, flat, rank)?.map(|array| cells_of(part, height, array.view())),
            Self::Boxed(boxed, height) => fetch(rt, boxed, rank)?.map(|array| cells_of(part, height, array.view())),
            Self::Atomic(atomic) => fetch(rt, atomic, rank)?.map(|blobs| cells_of(part, 1, &blobs[..])),
        };
        Ok(cells.unwrap_or_default())
    }

    pub fn visit(self, rt: &Runtime, mode: Mode) -> Result<(), Error> {
        let change = |elements: &mut dyn Elements| {
            let cells = elements.cells(self.height()).into_iter().map(|cell| visited(cell, mode));
            elements.set(self.height(), &Vec::from_iter(cells));
        };
        with_part!(self, part => match mode {
            Mode::Write => rt.visit_local(part.output(), |mut piece| change(&mut piece.view)),
            _ => rt.visit_local(part, |mut piece| change(&mut piece.view)),
        })
    }
}

/// A tensor has a leading axis only if its cells are tall.
fn axes(shape: [usize; 3], height: usize) -> IxDyn {
    IxDyn(&Vec::from_iter((height > 1).then_some(height).into_iter().chain(shape)))
}

fn cells_of(part: &Part, height: usize, elements: impl Elements) -> Vec<u64> {
    let mut cells = vec![0; part.len()];
    View::new(part.ranges.clone(), elements).load(part, height, &mut cells);
    cells
}

/// A datum in the runtime.
pub enum Registered {
    Flat(Flat, usize),
    Boxed(Boxed, usize),
    Atomic(Atomic),
}

impl Registered {
    pub fn new(rt: &Runtime, datum: &Datum, at: usize, is_movable: bool) -> Self {
        fn array<D: Dimension>(shape: D, datum: &Datum, at: usize, start: Start) -> Array<u64, D> {
            let (mut array, whole) = (Array::zeros(shape.set_f(start == Start::ColumnMajor)), datum.whole(at));
            let cells = datum.first_cells(at).into_raw_vec_and_offset().0;
            View::new(whole.ranges.clone(), array.view_mut()).store(&whole, datum.storage.height(), &cells);
            array
        }
        let placement = if is_movable { placement(datum).movable() } else { placement(datum) };
        let shape @ [rows, cols, _] = datum.shape();
        match datum.storage {
            Storage::Matrix { height, start: Start::Zeros } => {
                Self::Flat(Flat::zeros(rt, (rows * height, cols), placement), height)
            }
            Storage::Matrix { height, start } => {
                Self::Flat(Flat::placed(rt, array(Ix2(rows * height, cols), datum, at, start), placement), height)
            }
            Storage::Tensor { height, start: Start::Zeros } => {
                Self::Boxed(Boxed::zeros(rt, axes(shape, height), placement), height)
            }
            Storage::Tensor { height, start } => {
                Self::Boxed(Boxed::placed(rt, array(axes(shape, height), datum, at, start).view(), placement), height)
            }
            Storage::Atomic => {
                let cells = datum.first_cells(at);
                Self::Atomic(Atomic::from_fn(rt, rows, placement, |i| 8 << (i % 5), |i| blob(cells[[i, 0, 0]])))
            }
        }
    }

    /// What [`add_to`](Self::add_to) has saved, in other blocks.
    pub fn load(rt: &Runtime, saved: &Saved, at: usize, storage: Storage) -> Result<Self, Error> {
        let name = &at.to_string();
        Ok(match storage {
            Storage::Matrix { height, .. } => {
                Self::Flat(Flat::load(rt, saved, name, Placement::blocks(2 * height + 1, 3))?, height)
            }
            Storage::Tensor { height, .. } => {
                Self::Boxed(Boxed::load(rt, saved, name, Placement::boxes([2, 3, 3]))?, height)
            }
            Storage::Atomic => Self::Atomic(Atomic::load(rt, saved, name, Placement::block_cyclic(2))?),
        })
    }

    pub fn add_to(&self, contents: Contents, at: usize) -> Contents {
        match self {
            Self::Flat(matrix, _) => contents.data(&at.to_string(), matrix),
            Self::Boxed(tensor, _) => contents.data(&at.to_string(), tensor),
            Self::Atomic(objects) => contents.data(&at.to_string(), objects),
        }
    }

    pub fn handle(&self) -> Handle {
        match self {
            Self::Flat(matrix, height) => Handle::Flat(matrix.part(), *height),
            Self::Boxed(tensor, height) => Handle::Boxed(tensor.part(), *height),
            Self::Atomic(objects) => Handle::Atomic(objects.part()),
        }
    }

    pub fn into_cells(self, whole: &Part) -> Result<Vec<u64>, Error> {
        Ok(match self {
            Self::Flat(matrix, height) => cells_of(whole, height, matrix.into_array()?.view()),
            Self::Boxed(tensor, height) => cells_of(whole, height, tensor.into_array()?.view()),
            Self::Atomic(objects) => objects.into_vec()?.iter().map(word).collect(),
        })
    }
}

fn placement(datum: &Datum) -> Placement {
    let [rows, cols, layers] = &datum.borders;
    let tall = if let Storage::Matrix { height, .. } = datum.storage { height } else { 1 };
    let is_even = |borders: &Vec<usize>| {
        borders.windows(2).enumerate().all(|(at, ends)| ends[0] == at * borders[1] && ends[1] - ends[0] <= borders[1])
    };
    let uneven =
        || Placement::single().row_borders(Vec::from_iter(rows.iter().map(|row| row * tall))).column_borders(&cols[..]);
    let blocks = match (datum.storage, datum.borders.iter().all(is_even)) {
        (Storage::Tensor { .. }, true) => Placement::boxes([rows[1], cols[1], layers[1]]),
        (Storage::Tensor { .. }, false) => uneven().layer_borders(&layers[..]),
        (_, true) => Placement::blocks(rows[1] * tall, cols[1]),
        (_, false) => uneven(),
    };
    let [block_rows, block_cols] = [rows.len() - 1, cols.len() - 1];
    match datum.owners.clone() {
        Owners::Table(owners) if layers.len() == 2 => blocks.owners(move |i, j, _| owners[i + j * block_rows]),
        Owners::Table(owners) => blocks.box_owners(move |[i, j, k], _| owners[i + (j + k * block_cols) * block_rows]),
        Owners::Cyclic(rows, _) => blocks.grid_rows(rows),
    }
}
