//! How a kernel reads its operands.

/// What is done to an operand before it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// `A`
    None,
    /// `Aᵀ`
    Transpose,
    /// `Aᴴ`, the conjugate transpose. For real scalars it is the transpose.
    Adjoint,
}

impl Op {
    /// The shape of `op(A)` from that of `A`. It also turns an index into `op(A)` into one into `A`.
    pub fn apply(self, (rows, columns): (usize, usize)) -> (usize, usize) {
        if self == Op::None { (rows, columns) } else { (columns, rows) }
    }
}

/// The side of the unknown on which a triangular matrix stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Side {
    /// `A X`
    Left,
    /// `X A`
    Right,
}

/// The half of a square matrix that is used, diagonal included. The other half is neither read nor written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above the diagonal.
    Upper,
}

impl Triangle {
    /// The half that `op(A)` fills, when `A` fills this one.
    pub fn after(self, op: Op) -> Triangle {
        if (self == Triangle::Lower) == (op == Op::None) { Triangle::Lower } else { Triangle::Upper }
    }
}

/// Where the diagonal of a triangular matrix comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Diagonal {
    /// It is read from the matrix.
    Stored,
    /// It is all ones, whatever the matrix holds there.
    Unit,
}
