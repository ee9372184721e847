//! Random programs. Each is read off tapes of bytes, one per step, on which 0 is always the simplest choice. So any
//! tapes give a legal program, and proptest shrinks it by dropping steps and lowering bytes.

use super::{
    Arg, Body, Datum, Ending, Form, Mode, Moment, Owners, Part, Program, Settings, Spread, Start, Step, Storage, Task,
    Temporary,
};
use froth_core::{Decision, Processor, Scheduling};
use proptest::collection::vec;
use proptest::prelude::*;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

const MOST_DEPTH: usize = 3;

/// What programs may contain.
#[derive(Clone)]
pub struct Features {
    pub ranks: RangeInclusive<usize>,
    pub failures: bool,
    /// Commuting and reducing.
    pub commutes: bool,
    /// Objects, whose sizes depend on their values, and split bodies that peek at them.
    pub objects: bool,
    /// Fetches, visits, drops and waits between the submissions.
    pub calls: bool,
    pub gpus: bool,
    /// The most rounds of a recorded loop; 0 for no loops.
    pub rounds: usize,
    /// Multiplies the sides of data, and the steps by its cube unless there are crowds.
    pub scale: usize,
    /// The most copies in a *crowd*, a few tasks that are repeated, each time on the same boxes or on the next cell.
    pub crowds: usize,
}

pub const EVERYTHING: Features = Features {
    ranks: 1..=6,
    failures: true,
    commutes: true,
    objects: true,
    calls: true,
    gpus: true,
    rounds: 6,
    scale: 1,
    crowds: 0,
};

pub fn programs(features: Features) -> impl Strategy<Value = Program> {
    let steps = if features.crowds > 0 { 6 } else { 10 * features.scale.pow(3) };
    (any::<u64>(), vec(any::<u8>(), 128), vec(vec(any::<u8>(), 160), 1..=steps))
        .prop_map(move |(seed, header, steps)| Generator::program(features.clone(), seed, header, steps))
}

struct Generator {
    features: Features,
    tape: std::vec::IntoIter<u8>,
    ranks: usize,
    /// The data and temporaries in scope.
    data: Vec<Datum>,
    tasks: usize,
    /// Which copy of a crowd it is making.
    copy: Option<usize>,
}

impl Generator {
    fn program(features: Features, seed: u64, header: Vec<u8>, tapes: Vec<Vec<u8>>) -> Program {
        let mut this = Self { features, tape: header.into_iter(), ranks: 1, data: Vec::new(), tasks: 0, copy: None };
        let ranks = this.features.ranks.clone();
        this.ranks = *ranks.start() + this.below(ranks.count());
        // Which of a failed task's commuting neighbours are skipped depends on their order, so a program has one or
        // the other.
        this.features.failures &= this.one_in(3);
        this.features.commutes &= !this.features.failures;
        let settings = Settings {
            ranks: this.ranks,
            // From six on, a worker sees only some of the queues.
            workers: this.pick(&[1, 2, 3, 4, 1, 2, 3, 7]),
            margin: this.below(4),
            window: this.pick(&[1000, 1000, 1, 2, 5]),
            copy_budget: this.pick(&[None, Some(1 << 30), Some(0), Some(40), Some(200), Some(8000)]),
            fan_out: this.pick(&[None, Some(1), Some(1), Some(2)]),
            memory: None,
            gpus: this.pick(&[0, 0, 1, 2]) * usize::from(this.features.gpus),
            gpu_budget: this.pick(&[1 << 30, 1 << 30, 0, 100, 300, 20_000]),
            scheduling: [Scheduling::Priority, Scheduling::EarliestFinish, Scheduling::Random]
                .get(8 - this.below(9))
                .copied(),
            has_groups: false,
            lends: false,
            migrates: false,
            seed,
        };
        this.data = (0..1 + this.below(3)).map(|_| this.datum()).collect();
        let steps = tapes.into_iter().flat_map(|tape| this.steps(tape)).collect();
        Program { settings, data: this.data, steps }
    }

    fn below(&mut self, count: usize) -> usize {
        usize::from(self.tape.next().unwrap_or(0)) * count / 256
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn storage_and_shape(&mut self) -> (Storage, [usize; 3]) {
        let scale = self.features.scale;
        if self.features.objects && self.one_in(4) {
            return (Storage::Atomic, [1 + self.below(5 * scale), 1, 1]);
        }
        let start = self.pick(&[Start::ColumnMajor, Start::RowMajor, Start::Zeros]);
        let height = if scale == 1 && self.one_in(4) { 250 } else { 1 };
        if self.one_in(3) {
            let height = height.max(self.pick(&[1, 1, 3]));
            return (Storage::Tensor { height, start }, [1, 1, 2].map(|least| least + self.below(1 + 2 * scale)));
        }
        (Storage::Matrix { height, start }, [1 + self.below(6 * scale), 1 + self.below(4 * scale), 1])
    }

    fn datum(&mut self) -> Datum {
        let (storage, shape) = self.storage_and_shape();
        self.cut(storage, shape)
    }

    fn cut(&mut self, storage: Storage, shape: [usize; 3]) -> Datum {
        let borders = shape.map(|len| {
            let cuts = if len > 1 { self.below(2 + self.features.scale) } else { 0 };
            let mut borders: Vec<_> = (0..cuts).map(|_| self.below(len)).chain([0, len]).collect();
            borders.sort_unstable();
            borders.dedup();
            borders
        });
        let (ranks, blocks) = (self.ranks, borders.iter().map(|borders| borders.len() - 1).product());
        let owners = match self.below(4) {
            0 => Owners::Table(vec![self.below(ranks); blocks]),
            1 => {
                let rows = self.pick(&Vec::from_iter((1..=ranks).filter(|rows| ranks % rows == 0)));
                Owners::Cyclic(rows, ranks / rows)
            }
            _ => Owners::Table((0..blocks).map(|_| self.below(ranks)).collect()),
        };
        Datum { storage, borders, owners }
    }

    fn steps(&mut self, tape: Vec<u8>) -> Vec<Step> {
        self.tape = tape.into_iter();
        let held: Vec<_> = self.data.iter().enumerate().map(|(at, datum)| (datum.whole(at), Mode::ReadWrite)).collect();
        let rounds = self.features.rounds;
        if rounds > 0 && self.one_in(if rounds > EVERYTHING.rounds { 3 } else { 16 }) {
            let (rounds, tasks) = (self.below(rounds + 1), 1 + self.below(4));
            return vec![Step::Repeat((0..tasks).flat_map(|_| self.task_or_crowd(&held, 1)).collect(), rounds)];
        }
        if !(self.features.calls && self.one_in(7)) {
            return self.task_or_crowd(&held, 0).into_iter().map(Step::Submit).collect();
        }
        let (whole, _) = self.pick(&held);
        vec![match self.below(6) {
            0 | 1 => Step::Fetch(self.inside(&whole), self.one_in(2).then(|| self.below(self.ranks))),
            2 => Step::Wait,
            3 => Step::Renew(whole.datum),
            _ => Step::Visit(self.inside(&whole), self.pick(&[Mode::ReadWrite, Mode::Write])),
        }]
    }

    fn task_or_crowd(&mut self, held: &[(Part, Mode)], depth: usize) -> Vec<Arc<Task>> {
        if self.features.crowds == 0 || self.copy.is_some() || !self.one_in(2) {
            return vec![self.task(held, depth)];
        }
        let (copies, tasks) = (self.features.crowds - self.below(self.features.crowds) / 2, 1 + self.below(2));
        let (tape, mut crowd) = (self.tape.clone(), Vec::new());
        for copy in 0..copies {
            (self.tape, self.copy) = (tape.clone(), Some(copy));
            crowd.extend((0..tasks).map(|_| self.task(held, depth.max(1))));
        }
        self.copy = None;
        crowd
    }

    fn subrange(&mut self, range: &Range<usize>) -> Range<usize> {
        if range.len() <= 1 {
            return range.clone();
        }
        let start = range.start + self.below(range.len());
        // In large data most boxes are small, so that a table holds many.
        let end = if self.features.scale > 1 && !self.one_in(4) { range.end.min(start + 4) } else { range.end };
        start..end - self.below(end - start)
    }

    fn inside(&mut self, outer: &Part) -> Part {
        if self.features.crowds > 0 && !outer.is_empty() && !self.one_in(5) {
            let Some(copy) = self.copy.filter(|_| self.one_in(2)) else { return outer.clone() };
            let cell = outer.cells().cycle().nth(copy * self.pick(&[1, 2])).unwrap();
            return Part { datum: outer.datum, ranges: cell.map(|start| start..start + 1) };
        }
        let ranges = match if self.one_in(self.features.scale.pow(2)) { self.below(16) } else { 9 } {
            0..5 => outer.ranges.clone(),
            5..9 if !outer.is_empty() => {
                let cell = outer.ranges.each_ref().map(|range| match range.len() {
                    1 => range.start,
                    len => range.start + self.below(len),
                });
                let datum = &self.data[outer.datum];
                [0, 1, 2].map(|axis| {
                    let (ends, range) = (&datum.borders[axis][datum.block_of(cell)[axis]..], &outer.ranges[axis]);
                    ends[0].max(range.start)..ends[1].min(range.end)
                })
            }
            15 if self.one_in(2) => {
                let (mut ranges, axis) = (outer.ranges.clone(), self.below(self.data[outer.datum].storage.axes()));
                ranges[axis].start = ranges[axis].end;
                ranges
            }
            _ => outer.ranges.each_ref().map(|range| self.subrange(range)),
        };
        Part { datum: outer.datum, ranges }
    }

    fn arg(&mut self, held: &[(Part, Mode)], is_bubble: bool) -> Arg {
        let (outer, granted) = self.pick(held);
        let mut part = self.inside(&outer);
        let modes = [
            Mode::ReadWrite,
            Mode::Read,
            Mode::Read,
            Mode::ReadWrite,
            Mode::Write,
            Mode::Read,
            Mode::Commute,
            Mode::Reduce,
        ];
        let is_dense = self.data[part.datum].storage != Storage::Atomic;
        let mode = match granted {
            Mode::Read | Mode::Commute | Mode::Reduce => granted,
            _ => self.pick(&modes[..if self.features.commutes { 7 + usize::from(is_dense) } else { 6 }]),
        };
        if mode == Mode::Reduce && !is_bubble && self.data[part.datum].spans_blocks(&part) {
            part.ranges = part.corner().map(|start| start..start + 1);
        }
        let is_halo = mode == Mode::Read && self.one_in(5);
        let is_unusual = self.one_in(3);
        let datum = &self.data[part.datum];
        let form = match datum.storage {
            Storage::Atomic if is_unusual && is_bubble && mode == Mode::Read => Form::Peek,
            Storage::Atomic => Form::View,
            _ if mode == Mode::Reduce => Form::View,
            _ if is_halo => Form::Gathered,
            _ if datum.spans_blocks(&part) && !(is_bubble && is_unusual) => Form::Pieces,
            _ if !datum.spans_blocks(&part) && is_unusual => Form::Pieces,
            _ => Form::View,
        };
        Arg { part, mode, form }
    }

    fn task(&mut self, held: &[(Part, Mode)], depth: usize) -> Arc<Task> {
        let id = self.tasks;
        self.tasks += 1;
        let is_bubble = depth < MOST_DEPTH && self.below(5 + 2 * depth) >= 2 + 2 * depth;
        let mut args: Vec<Arg> = Vec::new();
        let count = if held.is_empty() || self.one_in(32) { 0 } else { 1 + self.below(3) };
        for _ in 0..count {
            let arg = self.arg(held, is_bubble);
            if !args.iter().any(|other| other.conflicts_with(&arg)) {
                args.push(arg);
            }
        }
        let runs_on = (!args.is_empty() && self.one_in(6)).then(|| self.below(args.len()));
        let runs_on = runs_on.filter(|&at| args[at].mode != Mode::Reduce);
        let priority = self.pick(&[0, 0, 0, 0, 0, 0, 1, -1]);
        let last_use = (!args.is_empty() && self.one_in(6)).then(|| self.below(args.len()));
        let last_use = last_use.filter(|&at| !matches!(args[at].mode, Mode::Commute | Mode::Reduce));
        let fails = self.features.failures && self.one_in(8);
        let ending = if fails { self.pick(&[Ending::Refuses, Ending::Panics]) } else { Ending::Succeeds };
        let kernel = (!is_bubble || !self.one_in(5)).then_some(ending);
        let body = is_bubble.then(|| self.body(&args, kernel.is_some(), depth));
        Arc::new(Task { id, args, runs_on, priority, last_use, kernel, body })
    }

    fn body(&mut self, args: &[Arg], has_kernel: bool, depth: usize) -> Body {
        let is_viewable = |arg: &Arg| arg.form != Form::View || !self.data[arg.part.datum].spans_blocks(&arg.part);
        let may_decline = has_kernel && args.iter().all(is_viewable);
        let ending = match self.below(16) {
            14 if may_decline => Ending::Refuses,
            // With several ranks it could be at a shared level or on paper, which ends the job.
            15 if self.features.failures && self.ranks == 1 => Ending::Panics,
            _ => Ending::Succeeds,
        };
        let whole = self.pick(&[Decision::Whole, Decision::WholeOn(Processor::Gpu), Decision::WholeOn(Processor::Cpu)]);
        let inline = self.pick(&[Decision::Inline, Decision::InlineIfShort]);
        let decision = self.pick(&[Decision::Split, Decision::Split, Decision::Split, whole, inline]);
        let moment = self.pick(&[Moment::FirstOffer, Moment::FirstOffer, Moment::Ready, Moment::LastOffer]);
        let mut held: Vec<_> = args.iter().map(|arg| (arg.part.clone(), arg.mode)).collect();
        let (outer, mut temporaries) = (self.data.len(), Vec::new());
        while !args.is_empty() && self.one_in(4) {
            let (near, (storage, shape)) = (self.below(args.len()), self.storage_and_shape());
            if !args[near].part.is_empty() && args[near].mode != Mode::Reduce {
                let spread = (args[near].form != Form::Gathered && self.one_in(2)).then(|| {
                    let (datum, shares) = (self.cut(storage, shape), self.pick(&[1, 1, 2, 4]));
                    Spread { datum, share: (self.below(shares), shares) }
                });
                let datum = spread.as_ref().map_or(Datum::one_block(storage, shape, 0), |it| it.datum.clone());
                held.push((datum.whole(self.data.len()), Mode::ReadWrite));
                self.data.push(datum);
                temporaries.push(Temporary { storage, shape, near, spread });
            }
        }
        let count = self.pick(&[0, 1, 1, 2, 2, 3, 3, 4]);
        let children = (0..count).flat_map(|_| self.task_or_crowd(&held, depth + 1)).collect();
        self.data.truncate(outer);
        Body { temporaries, children, ending, decision, moment }
    }
}
