//! Running a program on the real runtime, through its public interface alone.

use super::cells::{Elements, View, word};
use super::data::{Atomic, Boxed, Flat, Handle, Registered, with_part};
use super::oracle::expected;
use super::{Arg, Datum, Ending, Form, Mode, Moment, NO_CHANGE, Observed, Part, Program, Step, Task, compose};
use froth_core::internal::{Incoming, Outgoing, Reducible};
use froth_core::{
    Args, Builder, Checkpoints, Commute, Contents, Cpu, Decision, Error, Failure, Gathered, In, InOut, Kind, Lendable,
    Offer, Operator, Out, Peek, Piece, Pieces, Reduce, Runtime, Saved, Scope, Simulation, Split, SplitPolicy, Value,
};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// One argument: at each level, exactly one of the options is set.
type Slot = (Option<DenseForms<Flat>>, Option<DenseForms<Boxed>>, Option<Modes<Atomic>>, Option<Peek<Atomic>>);
type DenseForms<D> = (Option<Modes<D>>, Option<PiecesModes<D>>, Option<Gathered<D>>, Option<Reduce<D, Compose>>);
type Modes<D> = (Option<In<D>>, Option<InOut<D>>, Option<Out<D>>, Option<Commute<D>>);
type PiecesModes<D> = (InPieces<In<D>>, InPieces<InOut<D>>, InPieces<Out<D>>, InPieces<Commute<D>>);
type InPieces<P> = Option<Pieces<P>>;

type Arguments = (Call, Vec<Slot>);
type Interpreted = Kind<Arguments>;

/// Leaves and bubbles, each for cores alone and for GPUs too, and bubbles with no kernel. An emulated GPU runs the CPU
/// kernel, in its own memory.
static KINDS: [Interpreted; 5] = kinds();
static LENDABLE_KINDS: [Interpreted; 5] = {
    let [a, b, c, d, e] = kinds();
    [a.lendable(), b.lendable(), c.lendable(), d.lendable(), e.lendable()]
};

const fn kinds() -> [Interpreted; 5] {
    [
        with_kernel("leaf"),
        with_kernel("leaf").cuda(|_, _| unreachable!()),
        with_kernel("bubble").split(body),
        with_kernel("bubble").split(body).cuda(|_, _| unreachable!()),
        Interpreted::new("shell").cost(id).split(body),
    ]
}

const fn with_kernel(name: &'static str) -> Interpreted {
    Interpreted::new(name).cost(id).cpu(kernel)
}

struct Compose;

impl Operator<u64> for Compose {
    fn identity() -> u64 {
        NO_CHANGE
    }

    fn combine(total: &mut u64, partial: &u64) {
        *total = compose(*total, *partial);
    }
}

#[derive(Clone)]
struct Call {
    has_groups: bool,
    lends: bool,
    task: Arc<Task>,
    /// All the data in scope, whole. The runtime checks that children take only what their parents hold.
    data: Arc<[Handle]>,
    kernels: Arc<Mutex<Vec<(usize, u64)>>>,
}

impl Value for Call {}

/// The calls on their way to another rank of this process. They keep the lender's list of kernels.
static LENT: Mutex<BTreeMap<u64, Call>> = Mutex::new(BTreeMap::new());

impl Lendable for Call {
    fn write(&self, outgoing: &mut Outgoing) {
        let mut lent = LENT.lock().unwrap();
        let number = lent.keys().next_back().map_or(0, |last| last + 1);
        lent.insert(number, self.clone());
        outgoing.value(&number);
        for handle in self.data.iter() {
            with_part!(handle, part => outgoing.part(part));
        }
    }

    fn read(incoming: &mut Incoming) -> Result<Self, Failure> {
        let call = LENT.lock().unwrap().remove(&incoming.value()?).unwrap();
        let data = call.data.iter().map(|&handle| match handle {
            Handle::Flat(part, height) => Ok(Handle::Flat(incoming.part()?.unwrap_or(part), height)),
            Handle::Boxed(part, height) => Ok(Handle::Boxed(incoming.part()?.unwrap_or(part), height)),
            Handle::Atomic(part) => Ok(Handle::Atomic(incoming.part()?.unwrap_or(part))),
        });
        Ok(Self { data: data.collect::<Result<_, Failure>>()?, ..call })
    }
}

fn id((call, _): &Arguments) -> f64 {
    call.task.id as f64
}

fn in_mode<D>(part: InOut<D>, mode: Mode) -> Modes<D> {
    (
        (mode == Mode::Read).then(|| part.with_mode()),
        (mode == Mode::ReadWrite).then_some(part),
        (mode == Mode::Write).then(|| part.with_mode()),
        (mode == Mode::Commute).then(|| part.with_mode()),
    )
}

fn in_form<D>(part: InOut<D>, arg: &Arg) -> DenseForms<D> {
    let mut forms = DenseForms::default();
    match arg.form {
        Form::Gathered => forms.2 = Some(Gathered(part.input())),
        _ if arg.mode == Mode::Reduce => forms.3 = Some(part.reduce(Compose)),
        Form::Pieces => {
            let (a, b, c, d) = in_mode(part, arg.mode);
            forms.1 = Some((a.map(Pieces), b.map(Pieces), c.map(Pieces), d.map(Pieces)));
        }
        _ => forms.0 = Some(in_mode(part, arg.mode)),
    }
    forms
}

impl Call {
    fn handle(&self, arg: &Arg) -> Handle {
        self.data[arg.part.datum].narrowed(&arg.part)
    }

    fn slot(&self, arg: &Arg) -> Slot {
        let mut slot = Slot::default();
        match self.handle(arg) {
            Handle::Flat(part, _) => slot.0 = Some(in_form(part, arg)),
            Handle::Boxed(part, _) => slot.1 = Some(in_form(part, arg)),
            Handle::Atomic(part) if arg.form == Form::Peek => slot.3 = Some(Peek(part.input())),
            Handle::Atomic(part) => slot.2 = Some(in_mode(part, arg.mode)),
        }
        slot
    }

    fn submit(self, scope: &Scope) {
        let task = self.task.clone();
        let suits_gpus = usize::from(task.id % 4 != 3);
        let kinds = if self.lends { &LENDABLE_KINDS } else { &KINDS };
        let kind = match (task.kernel, &task.body) {
            (_, None) => &kinds[suits_gpus],
            (Some(_), Some(_)) => &kinds[2 + suits_gpus],
            (None, Some(_)) => &kinds[4],
        };
        let [runs_on, last_use] = [task.runs_on, task.last_use].map(|at| at.map(|at| self.handle(&task.args[at])));
        let slots: Vec<_> = task.args.iter().map(|arg| self.slot(arg)).collect();
        let prepared = scope.task(kind, (self, slots)).priority(task.priority);
        match runs_on {
            Some(handle) => with_part!(handle, part => prepared.on(part).submit()),
            None => prepared.submit(),
        }
        if let Some(handle) = last_use {
            with_part!(handle, part => scope.drop_copies(part));
        }
    }

    /// The kernel, on the views of each argument.
    fn run(&self, mut views: Vec<Vec<View>>) -> Result<(), Failure> {
        let (task, height) = (&self.task, |arg: &Arg| self.data[arg.part.datum].height());
        let mut cells: Vec<_> = task.args.iter().map(|arg| vec![0; arg.part.len()]).collect();
        for ((arg, views), cells) in task.args.iter().zip(&views).zip(&mut cells) {
            views.iter().for_each(|view| view.load(&arg.part, height(arg), cells));
        }
        let seen = task.compute(&mut cells);
        self.kernels.lock().unwrap().push((task.id, seen));
        for ((arg, views), cells) in task.args.iter().zip(&mut views).zip(&cells).filter(|((arg, _), _)| arg.writes()) {
            views.iter_mut().for_each(|view| view.store(&arg.part, height(arg), cells));
        }
        match task.kernel {
            Some(Ending::Refuses) => Err(Failure::new(format!("task {}", task.id))),
            Some(Ending::Panics) => panic_quietly(task),
            _ => Ok(()),
        }
    }
}

fn panic_quietly(task: &Task) -> ! {
    std::panic::resume_unwind(Box::new(format!("task {}", task.id)))
}

fn kernel<'a>(cx: &Cpu<'a, Arguments>, (call, slots): <Arguments as Args>::View<'a>) -> Result<(), Failure> {
    let views = slots.into_iter().zip(&cx.args().0.task.args).map(|(slot, Arg { part, .. })| match slot {
        (Some(forms), ..) => dense_views::<Flat>(forms, part, call.data[part.datum]),
        (_, Some(forms), ..) => dense_views::<Boxed>(forms, part, call.data[part.datum]),
        (.., Some((Some(read), ..)), _) | (.., Some(read)) => vec![View::new(part.ranges.clone(), read)],
        (.., Some((_, a, b, c)), _) => vec![View::new(part.ranges.clone(), a.or(b).or(c).unwrap())],
        _ => unreachable!(),
    });
    call.run(views.collect())
}

fn dense_views<'a, D>(forms: <DenseForms<D> as Args>::View<'a>, part: &Part, handle: Handle) -> Vec<View<'a>>
where
    D: Reducible<Compose, Ref<'a>: Elements + 'a, Mut<'a>: Elements + 'a>,
{
    fn each<'a>(pieces: Vec<Piece<impl Elements + 'a>>, handle: Handle) -> Vec<View<'a>> {
        pieces.into_iter().map(|piece| View::new(handle.ranges_of(&piece), piece.view)).collect()
    }
    match forms {
        (Some((Some(read), ..)), ..) => vec![View::new(part.ranges.clone(), read)],
        (Some((_, a, b, c)), ..) => vec![View::new(part.ranges.clone(), a.or(b).or(c).unwrap())],
        (_, Some((Some(read), ..)), ..) | (.., Some(read), _) => each(read, handle),
        (_, Some((_, a, b, c)), ..) => each(a.or(b).or(c).unwrap(), handle),
        (.., partial) => vec![View::new(part.ranges.clone(), partial.unwrap())],
    }
}

fn grouped_if(is_grouped: bool, s: &Scope, body: impl FnOnce(&Scope)) {
    if is_grouped { s.group(body) } else { body(s) }
}

fn body(s: &Split, (call, slots): Arguments) {
    let body = call.task.body.as_ref().unwrap();
    let temporaries = body.temporaries.iter().map(|wanted| {
        let near = &call.task.args[wanted.near];
        with_part!(call.handle(near), part => match in_mode(part, near.mode).3 {
            Some(commuting) => Handle::temporary(s, wanted, commuting),
            None => Handle::temporary(s, wanted, part.input()),
        })
    });
    let data: Arc<[Handle]> = call.data.iter().copied().chain(temporaries).collect();
    let peeked = slots.iter().filter_map(|slot| slot.3).flat_map(|part| s.peek(part)).map(word);
    let submit =
        |child: &Arc<Task>, s: &Scope| Call { task: child.clone(), data: data.clone(), ..call.clone() }.submit(s);
    for pair in body.children_after_peeking(peeked).chunks(2) {
        grouped_if(call.has_groups, s, |s| pair.iter().for_each(|child| submit(child, s)));
    }
    match body.ending {
        Ending::Succeeds => {}
        Ending::Refuses => s.decline(),
        Ending::Panics => panic_quietly(&call.task),
    }
}

/// Stands for a task and a rank.
pub const OUT_OF_MEMORY: (usize, usize) = (usize::MAX, 0);

/// The task that an error names, and its rank. Any other error fails the test.
fn cause(error: Error) -> (usize, usize) {
    if error.message().starts_with("out of memory") {
        return OUT_OF_MEMORY;
    }
    let task = error.message().rsplit_once("task ").and_then(|(_, id)| id.parse().ok());
    task.zip(error.rank()).unwrap_or_else(|| panic!("{error}"))
}

impl Program {
    /// The policy that it spells out.
    pub fn policy(&self) -> impl SplitPolicy + use<> {
        let plans: Vec<_> =
            self.tasks().iter().map(|task| task.body.as_ref().map(|body| (body.decision, body.moment))).collect();
        move |offer: &Offer| match plans[offer.cost() as usize].unwrap() {
            (_, Moment::Ready) if !offer.is_ready() => Decision::Later,
            (_, Moment::LastOffer) if offer.may_wait() => Decision::Later,
            (decision, _) => decision,
        }
    }

    pub fn builder(&self) -> Builder {
        let super::Settings { workers, margin, window, copy_budget, fan_out, gpus, gpu_budget, .. } = self.settings;
        let builder = Runtime::builder().workers(workers).split_policy(self.policy()).model_cache("off").restless();
        let builder = if gpus == 0 { builder.gpus(0) } else { builder.emulated_gpus(gpus).gpu_budget(gpu_budget) };
        let builder = self.settings.scheduling.into_iter().fold(builder, Builder::scheduler);
        let builder = copy_budget.into_iter().fold(builder, Builder::copy_budget);
        let builder =
            self.settings.memory.into_iter().fold(builder, |it, bytes| it.memory(bytes).disk(std::env::temp_dir()));
        fan_out.into_iter().fold(builder, Builder::fan_out).margin(margin).window(window)
    }

    pub fn simulation(&self) -> Simulation {
        let simulation = Simulation::hostile(self.settings.ranks, self.settings.seed).settings(self.builder());
        if self.settings.seed.is_multiple_of(5) { simulation.cores_sharing(1, 2) } else { simulation }
    }

    /// Takes the steps, then takes all the data back, and waits.
    pub fn run(&self, rt: &Runtime) -> Observed {
        self.run_with(rt, None)
    }

    /// The cells of each datum in a checkpoint, loaded in other blocks.
    pub fn load(&self, rt: &Runtime, saved: &Saved) -> Result<Vec<Vec<u64>>, Error> {
        let load =
            |(at, datum): (usize, &Datum)| Registered::load(rt, saved, at, datum.storage)?.into_cells(&datum.whole(at));
        self.data.iter().enumerate().map(load).collect()
    }

    /// As `run`, with a checkpoint of all data after each step.
    pub fn run_with(&self, rt: &Runtime, mut checkpoints: Option<Checkpoints>) -> Observed {
        let register = |at: usize| Registered::new(rt, &self.data[at], at, self.settings.migrates);
        let mut data: Vec<_> = (0..self.data.len()).map(register).collect();
        let (kernels, mut answers) = (Arc::<Mutex<Vec<_>>>::default(), Vec::new());
        let super::Settings { has_groups, lends, migrates, .. } = self.settings;
        for (number, step) in self.steps.iter().enumerate() {
            if migrates && number % 2 == 1 {
                rt.rebalance().unwrap();
            }
            let handle = |part: &Part| data[part.datum].handle().narrowed(part);
            let submit = |task: &Arc<Task>, scope: &Scope| {
                let data = data.iter().map(Registered::handle).collect();
                Call { task: task.clone(), data, kernels: kernels.clone(), has_groups, lends }.submit(scope);
            };
            match step {
                Step::Submit(task) => grouped_if(has_groups, rt, |s| submit(task, s)),
                Step::Repeat(body, rounds) => {
                    let round = |s: &Scope| body.iter().for_each(|task| submit(task, s));
                    rt.record_loop(|s| grouped_if(has_groups, s, round)).repeat(*rounds)
                }
                Step::Fetch(part, rank) => answers.push(handle(part).fetch(rt, part, *rank)),
                Step::Visit(part, mode) => answers.push(handle(part).visit(rt, *mode).map(|()| Vec::new())),
                Step::Renew(at) => data[*at] = register(*at),
                Step::Wait => answers.push(rt.wait().map(|()| Vec::new())),
            }
            let add = |contents, (at, registered): (usize, &Registered)| registered.add_to(contents, at);
            checkpoints.iter_mut().for_each(|it| it.save(data.iter().enumerate().fold(Contents::new(), add)));
        }
        answers.extend(data.into_iter().enumerate().map(|(at, it)| it.into_cells(&self.data[at].whole(at))));
        answers.push(rt.wait().map(|()| Vec::new()));
        let mut kernels = std::mem::take(&mut *kernels.lock().unwrap());
        kernels.sort_unstable();
        Observed { kernels, answers: answers.into_iter().map(|answer| answer.map_err(cause)).collect() }
    }

    /// Runs it in the simulator, and compares what each rank sees with the oracle.
    #[track_caller]
    pub fn check(&self) {
        let observed = self.simulation().run(|rt| self.run(rt)).unwrap_or_else(|error| panic!("{error}, in {self:?}"));
        assert_eq!(observed.results, expected(self), "in {self:?}");
    }
}
