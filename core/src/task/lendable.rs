//! The arguments that can travel to another rank with their task.

use super::args::for_each_tuple;
use super::mode::Mode;
use super::parcel::garbled;
use super::{
    Args, Datum, Gathered, InOut, Incoming, IntoArgs, Outgoing, Part, Peek, Peekable, Pieces, Reduce, Reducible, Rows,
    Value,
};
use crate::error::Failure;
use crate::pack::Pack;

/// The arguments of a [lendable](crate::Kind::lendable) kind: parts of any sort, plain values that serde can serialize
/// and deserialize, and tuples, `Vec`s, `Option`s or [structs](crate::arguments) of those. Only froth implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel to another rank with a lent task",
    note = "each plain value of a lendable kind needs serde's `Serialize` and `Deserialize`, or `Pack`"
)]
pub trait Lendable: Args {
    #[doc(hidden)]
    fn write(&self, outgoing: &mut Outgoing);

    #[doc(hidden)]
    fn read(incoming: &mut Incoming) -> Result<Self, Failure>;
}

#[diagnostic::do_not_recommend]
impl<T: Value + Pack> Lendable for T {
    fn write(&self, outgoing: &mut Outgoing) {
        outgoing.value(self);
    }

    fn read(incoming: &mut Incoming) -> Result<Self, Failure> {
        incoming.value()
    }
}

impl<D: Datum, M: Mode> Lendable for Part<D, M> {
    fn write(&self, outgoing: &mut Outgoing) {
        outgoing.part(self);
    }

    fn read(incoming: &mut Incoming) -> Result<Self, Failure> {
        incoming.part()?.ok_or_else(garbled)
    }
}

macro_rules! wrappers {
    ($([$($generics:tt)*] $wrapper:ty: $wrap:expr;)*) => {$(
        impl<$($generics)*> Lendable for $wrapper {
            fn write(&self, outgoing: &mut Outgoing) {
                self.0.write(outgoing);
            }

            fn read(incoming: &mut Incoming) -> Result<Self, Failure> {
                Lendable::read(incoming).map($wrap)
            }
        }
    )*};
}
wrappers! {
    [D: Datum, M: Mode] Pieces<Part<D, M>>: Pieces;
    [D: Peekable] Peek<D>: Peek;
    [D: Datum] Gathered<D>: Gathered;
    [P: Lendable] Rows<P>: Rows;
    [D: Reducible<O>, O: 'static] Reduce<D, O>: |part: InOut<D>| part.into_args();
}

impl<A: Lendable> Lendable for Vec<A> {
    fn write(&self, outgoing: &mut Outgoing) {
        outgoing.value(&self.len());
        self.iter().for_each(|item| item.write(outgoing));
    }

    fn read(incoming: &mut Incoming) -> Result<Self, Failure> {
        (0..incoming.value::<usize>()?).map(|_| A::read(incoming)).collect()
    }
}

impl<A: Lendable> Lendable for Option<A> {
    fn write(&self, outgoing: &mut Outgoing) {
        outgoing.value(&self.is_some());
        self.iter().for_each(|item| item.write(outgoing));
    }

    fn read(incoming: &mut Incoming) -> Result<Self, Failure> {
        incoming.value::<bool>()?.then(|| A::read(incoming)).transpose()
    }
}

macro_rules! tuple {
    ($($index:tt $arg:ident $_given:ident),*) => {
        impl<$($arg: Lendable),*> Lendable for ($($arg,)*) {
            fn write(&self, outgoing: &mut Outgoing) {
                $(self.$index.write(outgoing);)*
            }

            fn read(incoming: &mut Incoming) -> Result<Self, Failure> {
                Ok(($($arg::read(incoming)?,)*))
            }
        }
    };
}
for_each_tuple!(tuple);
