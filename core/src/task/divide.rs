//! Parallel loops: tasks that split by cutting all their arrays alike.

use super::args::for_each_tuple;
use super::label::LOOP;
use super::mode::{Mode, Use};
use super::{
    Args, Cpu, Cuda, Datum, Form, Gathered, IntoArgs, Kind, Part, Reduce, Reducible, Rows, Scope, Split, Value,
};
use crate::error::Failure;
use crate::region::AXES;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

/// The arguments of a parallel loop, or a tuple or `Vec` of them.
///
/// | argument | each tile of the loop gets |
/// |---|---|
/// | a part of a matrix, of a tensor or of objects, or a halo | its own tile; all must have one shape |
/// | [`Rows`] | its own rows, whole; with one of these no column is cut, and only the numbers of rows must agree |
/// | a [`Value`], [`Gathered`], [`Reduce`], or an object to read or to commute on | the same argument |
#[diagnostic::on_unimplemented(message = "a parallel loop cannot divide `{Self}`")]
pub trait Dividable: Args {
    #[doc(hidden)]
    #[track_caller]
    fn survey(&self, _survey: &mut Survey) {}

    /// The arguments of the iterations in `range` along `axis`, counted from the first.
    #[doc(hidden)]
    fn narrowed(&self, _axis: usize, _range: Range<usize>) -> Self {
        self.clone()
    }
}

/// What the arguments of a loop say of its iterations.
#[doc(hidden)]
#[derive(Default)]
pub struct Survey {
    dim: Option<Sides>,
    /// The shape of an array whose columns differ from the first's.
    misfit: Option<Sides>,
    keeps_rows_whole: bool,
    /// The middle one of the block borders along each axis, of the first array that has any.
    borders: [Option<usize>; AXES],
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Sides([usize; AXES]);

impl std::fmt::Debug for Sides {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.0 {
            [rows, cols, 1] => write!(f, "({rows}, {cols})"),
            [rows, cols, layers] => write!(f, "({rows}, {cols}, {layers})"),
        }
    }
}

impl Survey {
    #[track_caller]
    fn of(args: &impl Dividable) -> Self {
        let mut survey = Self::default();
        args.survey(&mut survey);
        let dim = survey.dim.expect("a parallel loop needs an array to run over");
        if let Some(misfit) = survey.misfit.filter(|_| !survey.keeps_rows_whole) {
            panic!(
                "the arrays of a parallel loop differ in shape, {dim:?} and {misfit:?}: to cut only rows, use `Rows`"
            );
        }
        survey
    }

    /// The numbers of iterations that can be told apart along each axis.
    fn sides(&self) -> [usize; AXES] {
        let Sides(sides) = self.dim.unwrap_or_default();
        if self.keeps_rows_whole { [sides[0], 1, 1] } else { sides }
    }

    /// The axis to halve, and where: at a block border while there is one, and across the longer side.
    fn cut(&self) -> Option<(usize, usize)> {
        let sides = self.sides();
        let axes = (0..AXES).filter(|&axis| sides[axis] > 1 && !sides.contains(&0));
        let axis = axes.max_by_key(|&axis| (self.borders[axis].is_some(), sides[axis]))?;
        let half = sides[axis].div_ceil(2);
        // Vector kernels like whole registers and cache lines.
        Some((axis, self.borders[axis].unwrap_or(if half > 16 { half.next_multiple_of(16) } else { half })))
    }
}

impl<T: Value> Dividable for T {}
impl<D: Datum> Dividable for Gathered<D> {}
impl<D: Reducible<O>, O: 'static> Dividable for Reduce<D, O> {}

impl<D: Datum, M: Mode> Dividable for Part<D, M> {
    fn survey(&self, survey: &mut Survey) {
        if !D::IS_ARRAY {
            let may_be_shared = matches!(self.claim(Form::Plain).mode, Use::Read | Use::Commute);
            return assert!(
                may_be_shared,
                "every tile of a parallel loop would write {self:?}: reduce into it instead"
            );
        }
        let dim = Sides(self.region().sides());
        let first = *survey.dim.get_or_insert(dim);
        assert!(first.0[0] == dim.0[0], "the arrays of a parallel loop differ in shape, {first:?} and {dim:?}");
        survey.misfit = survey.misfit.or((first != dim).then_some(dim));
        for (axis, range) in self.region().ranges().into_iter().enumerate().filter(|(_, range)| range.len() > 1) {
            let cuts = self.cuts(axis);
            let blocks = cuts.blocks(range.clone()).len();
            if blocks > 1 && survey.borders[axis].is_none() {
                survey.borders[axis] =
                    cuts.pieces(range.clone()).nth(blocks.div_ceil(2)).map(|piece| piece.start - range.start);
            }
        }
    }

    fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        if D::IS_ARRAY { self.narrowed_along(axis, range) } else { *self }
    }
}

impl<P: Dividable> Dividable for Rows<P> {
    fn survey(&self, survey: &mut Survey) {
        survey.keeps_rows_whole = true;
        self.0.survey(survey);
    }

    fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        Self(self.0.narrowed(axis, range))
    }
}

impl<A: Dividable> Dividable for Vec<A> {
    fn survey(&self, survey: &mut Survey) {
        for item in self {
            item.survey(survey);
        }
    }

    fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        self.iter().map(|item| item.narrowed(axis, range.clone())).collect()
    }
}

macro_rules! tuple {
    ($($index:tt $arg:ident $_given:ident),*) => {
        impl<$($arg: Dividable),*> Dividable for ($($arg,)*) {
            fn survey(&self, survey: &mut Survey) {
                $(self.$index.survey(survey);)*
            }

            fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
                ($(self.$index.narrowed(axis, range.clone()),)*)
            }
        }
    };
}
for_each_tuple!(tuple);

impl Split {
    /// The split body of a parallel loop: submits `kind` on each half of the iterations, or declines if there is one.
    ///
    /// It makes any kind a loop, with its own name, cost and kernels: `.split(|s, args| s.divide(&KIND, args))`.
    #[track_caller]
    pub fn divide<A: Dividable>(&self, kind: &'static Kind<A>, args: A) {
        let survey = Survey::of(&args);
        let Some((axis, at)) = survey.cut() else { return self.decline() };
        for half in [0..at, at..survey.sides()[axis]] {
            self.submit(kind, Exactly(args.narrowed(axis, half)));
        }
    }
}

/// Arguments of a generic type, which are passed as they are.
struct Exactly<A>(A);

impl<A> IntoArgs<A> for Exactly<A> {
    fn into_args(self) -> A {
        self.0
    }
}

/// The kernels of a loop, and where it was submitted.
struct Code<K> {
    kernels: K,
    site: &'static Location<'static>,
}

impl<K> Code<K> {
    #[track_caller]
    fn here(kernels: K) -> Arc<Self> {
        Arc::new(Self { kernels, site: Location::caller() })
    }
}

type Loop<K, A> = (Arc<Code<K>>, A);

const fn loop_kind<K: Send + Sync + 'static, A: Dividable>() -> Kind<Loop<K, A>> {
    let kind = Kind::<Loop<K, A>> { site: Some(|args| args.0.site), ..Kind::new(LOOP) };
    kind.extent(|args| Survey::of(args).sides().into_iter().max().unwrap_or(0))
}

fn on_cores<A: Dividable, F>() -> &'static Kind<Loop<F, A>>
where
    F: for<'a> Fn(&Cpu<'a, A>, A::View<'a>) -> Result<(), Failure> + Send + Sync + 'static,
{
    &const {
        loop_kind::<F, A>()
            .cpu(|cx, (code, views)| (code.kernels)(&cx.with_args(&cx.args().1), views))
            .split(|s, args| s.divide(on_cores(), args))
    }
}

fn on_cores_and_gpus<A: Dividable, F, G>() -> &'static Kind<Loop<(F, G), A>>
where
    F: for<'a> Fn(&Cpu<'a, A>, A::View<'a>) -> Result<(), Failure> + Send + Sync + 'static,
    G: for<'a> Fn(&Cuda<'a, A>, A::Device<'a>) -> Result<(), Failure> + Send + Sync + 'static,
{
    &const {
        loop_kind::<(F, G), A>()
            .cpu(|cx, (code, views)| code.kernels.0(&cx.with_args(&cx.args().1), views))
            .cuda(|gpu, (code, views)| code.kernels.1(&gpu.with_args(&gpu.args().1), views))
            .split(|s, args| s.divide(on_cores_and_gpus(), args))
    }
}

impl Scope {
    /// Submits a parallel loop, which calls `kernel` on tiles that cover the arrays in `args`.
    ///
    /// The split policy picks the size of the tiles. Each runs on the rank that owns its first written array, or else its
    /// first part. [`Dividable`] tells what each kind of argument means.
    ///
    /// Each loop of the program has its own model of its time, and its place in the source as its name in traces.
    #[track_caller]
    pub fn for_each<A: Dividable, F>(&self, args: A, kernel: F)
    where
        F: for<'a> Fn(&Cpu<'a, A>, A::View<'a>) -> Result<(), Failure> + Send + Sync + 'static,
    {
        Survey::of(&args);
        self.submit(on_cores(), Exactly((Code::here(kernel), args)));
    }

    /// As [`for_each`](Self::for_each), with a second kernel that enqueues a tile on a GPU's stream.
    #[track_caller]
    pub fn for_each_with_cuda<A: Dividable, F, G>(&self, args: A, cpu: F, cuda: G)
    where
        F: for<'a> Fn(&Cpu<'a, A>, A::View<'a>) -> Result<(), Failure> + Send + Sync + 'static,
        G: for<'a> Fn(&Cuda<'a, A>, A::Device<'a>) -> Result<(), Failure> + Send + Sync + 'static,
    {
        Survey::of(&args);
        self.submit(on_cores_and_gpus(), Exactly((Code::here((cpu, cuda)), args)));
    }
}
