//! Programs as text.
//!
//! `(mode:part ...)` is a task and `(mode:part ...){children}` a bubble; the modes are `R`, `RW`, `W`, `C` and `+`. `!` marks a
//! task that fails, `*` a bubble with no kernel, and `^` the argument that a task runs on. Data are the letters from `A`,
//! of 4 x 4 cells; `A.r0` and `A.r1` are the row halves of `A`, and `A.c0` and `A.c1` its column halves.

use super::{
    Arg, Body, Datum, Ending, Form, Mode, Moment, Owners, Part, Program, Settings, Start, Step, Storage, Task,
};
use froth_core::Decision;
use std::fmt;
use std::sync::Arc;

const MODES: [(&str, Mode); 5] =
    [("R", Mode::Read), ("RW", Mode::ReadWrite), ("W", Mode::Write), ("C", Mode::Commute), ("+", Mode::Reduce)];
const SIDE: usize = 4;

impl Part {
    pub fn parse(text: &str) -> Self {
        let mut names = text.split('.');
        let datum = usize::from(names.next().unwrap().as_bytes()[0] - b'A');
        let mut ranges = [0..SIDE, 0..SIDE, 0..1];
        for half in names {
            let range = &mut ranges[usize::from(half.starts_with('c'))];
            let middle = range.start.midpoint(range.end);
            *range = if half.ends_with('0') { range.start..middle } else { middle..range.end };
        }
        Self { datum, ranges }
    }
}

impl Program {
    /// `placement` lists owners other than rank 0, as in `B@1 A.r1@2`. Halves that it names are blocks of their own.
    pub fn parse(text: &str, placement: &str) -> Self {
        let storage = Storage::Matrix { height: 1, start: Start::ColumnMajor };
        let names = text.split(':').skip(1).chain(placement.split_whitespace());
        let count = names.map(|name| usize::from(name.as_bytes()[0] - b'A') + 1).max().unwrap_or(0);
        let (mut data, mut ranks) = (vec![Datum::one_block(storage, [SIDE, SIDE, 1], 0); count], 1);
        for (part, rank) in placement.split_whitespace().map(|item| item.split_once('@').unwrap()) {
            let (part, rank) = (Part::parse(part), rank.parse().unwrap());
            let datum = &mut data[part.datum];
            let mut owners = vec![datum.owner([0, 0, 0]), datum.owner([SIDE - 1, 0, 0])];
            if part.ranges[0].len() == SIDE {
                owners = vec![rank];
            } else {
                datum.borders[0] = vec![0, SIDE / 2, SIDE];
                owners[usize::from(part.ranges[0].start > 0)] = rank;
            }
            (datum.owners, ranks) = (Owners::Table(owners), ranks.max(rank + 1));
        }
        let steps = Parser { rest: text, data: &data, tasks: 0 }.list().into_iter().map(Step::Submit).collect();
        let settings = Settings {
            ranks,
            workers: 2,
            margin: 1,
            window: 1000,
            copy_budget: Some(1 << 30),
            fan_out: None,
            memory: None,
            gpus: 0,
            gpu_budget: 1 << 30,
            scheduling: None,
            has_groups: false,
            lends: false,
            migrates: false,
            seed: 0,
        };
        Self { settings, data, steps }
    }
}

struct Parser<'a> {
    rest: &'a str,
    data: &'a [Datum],
    tasks: usize,
}

impl Parser<'_> {
    fn eat(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn list(&mut self) -> Vec<Arc<Task>> {
        let mut tasks = Vec::new();
        while !self.rest.is_empty() && !self.eat('}') {
            tasks.push(Arc::new(self.task()));
            self.eat(',');
        }
        tasks
    }

    fn task(&mut self) -> Task {
        let id = self.tasks;
        self.tasks += 1;
        let ending = if self.eat('!') { Ending::Refuses } else { Ending::Succeeds };
        assert!(self.eat('('), "expected a task at `{}`", self.rest);
        let (inside, rest) = self.rest.split_once(')').unwrap();
        self.rest = rest;
        let arg = |text: &str| {
            let (mode, part) = text.trim_start_matches('^').split_once(':').unwrap();
            let part = Part::parse(part);
            let form = if self.data[part.datum].spans_blocks(&part) { Form::Pieces } else { Form::View };
            Arg { part, mode: MODES.iter().find(|(name, _)| *name == mode).unwrap().1, form }
        };
        let args = inside.split_whitespace().map(arg).collect();
        let runs_on = inside.split_whitespace().position(|text| text.starts_with('^'));
        let kernel = (!self.eat('*')).then_some(ending);
        let body = self.eat('{').then(|| Body {
            temporaries: Vec::new(),
            children: self.list(),
            ending: Ending::Succeeds,
            decision: Decision::Split,
            moment: Moment::FirstOffer,
        });
        Task { id, args, runs_on, priority: 0, last_use: None, kernel, body }
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", char::from(b'A' + self.datum as u8), self.ranges)
    }
}

fn write_task(task: &Task, depth: usize, f: &mut fmt::Formatter) -> fmt::Result {
    let arg = |(at, Arg { part, mode, form }): (usize, &Arg)| {
        let (mode, _) = MODES.iter().find(|(_, other)| other == mode).unwrap();
        let form = if *form == Form::View { String::new() } else { format!("/{form:?}") };
        let last_use = if task.last_use == Some(at) { "/Last" } else { "" };
        format!("{}{mode}:{part:?}{form}{last_use}", if task.runs_on == Some(at) { "^" } else { "" })
    };
    let args = Vec::from_iter(task.args.iter().enumerate().map(arg)).join(" ");
    let fails = if task.kernel.is_some_and(|ending| ending != Ending::Succeeds) { "!" } else { "" };
    let lacks_kernel = if task.kernel.is_none() { "*" } else { "" };
    write!(f, "{:indent$}{} {fails}({args}){lacks_kernel}", "", task.id, indent = 2 * depth)?;
    let Some(Body { temporaries, children, ending, decision, moment }) = &task.body else { return writeln!(f) };
    writeln!(f, " {decision:?} at {moment:?}, {ending:?}, {temporaries:?}")?;
    children.iter().try_for_each(|child| write_task(child, depth + 1, f))
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:?}", self.settings)?;
        self.data.iter().enumerate().try_for_each(|(at, datum)| writeln!(f, "{:?} {datum:?}", datum.whole(at)))?;
        self.steps.iter().try_for_each(|step| match step {
            Step::Submit(task) => write_task(task, 0, f),
            Step::Repeat(body, rounds) => {
                writeln!(f, "{rounds} times")?;
                body.iter().try_for_each(|task| write_task(task, 1, f))
            }
            Step::Fetch(part, rank) => writeln!(f, "fetch {part:?} to {rank:?}"),
            Step::Visit(part, mode) => writeln!(f, "visit {part:?} {mode:?}"),
            Step::Renew(at) => writeln!(f, "renew datum {at}"),
            Step::Wait => writeln!(f, "wait"),
        })
    }
}
