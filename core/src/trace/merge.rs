//! The one program that all ranks ran, put together from their logs.

use super::log::{Lane, Layout, Log, Part, Role, Step};
use super::recording::{Action, RecordedPart, RecordedTask, Run};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Logs must be whole.
pub(super) fn program(logs: &[Log]) -> Run {
    let names = logs.iter().map(|log| log.names.iter().map(|name| name.as_str().into()).collect()).collect();
    let mut merger = Merger { logs, names, data: Vec::new(), numbers: FxHashMap::default(), program: Vec::new() };
    let mut steps = logs[0].steps.iter().peekable();
    for (path, (rank, at)) in planned(logs) {
        while let Some((_, step)) = steps.next_if(|(number, _)| *number <= path[0]) {
            merger.step(step);
        }
        merger.task(rank, at, path.len() - 1);
    }
    steps.for_each(|(_, step)| merger.step(step));
    let seconds = logs.iter().map(|log| log.end).max().unwrap_or(0) as f64 / 1e9;
    Run {
        seconds,
        ranks: logs.len(),
        workers: logs[0].workers,
        gpus: logs.iter().map(|log| log.gpus).max().unwrap_or(0),
        data: merger.data,
        program: merger.program,
    }
}

/// Shared levels and the tasks that they yield, by their place in the program, each with a rank that saw it.
fn planned(logs: &[Log]) -> BTreeMap<Vec<u64>, (usize, u32)> {
    let mut planned = BTreeMap::new();
    for (rank, log) in logs.iter().enumerate() {
        for (at, entry) in (0..).zip(&log.entries) {
            if matches!(entry.role, Role::Task | Role::Bubble(_) | Role::Shared)
                && entry.parent.is_none_or(|parent| log.entry(parent).role == Role::Shared)
            {
                let upwards = std::iter::successors(Some(entry), |entry| entry.parent.map(|at| log.entry(at)));
                let mut path: Vec<_> = upwards.map(|entry| entry.index).collect();
                path.reverse();
                planned.entry(path).or_insert((rank, at));
            }
        }
    }
    planned
}

struct Merger<'a> {
    logs: &'a [Log],
    names: Vec<Vec<Arc<str>>>,
    data: Vec<Layout>,
    /// The index of each datum in `data`.
    numbers: FxHashMap<u64, usize>,
    program: Vec<Action>,
}

impl Merger<'_> {
    fn part(&mut self, rank: usize, part: &Part) -> RecordedPart {
        let datum = self.numbers.entry(part.datum).or_insert_with(|| {
            self.data.push(self.logs[rank].data[&part.datum].clone());
            self.data.len() - 1
        });
        RecordedPart::new(*datum, part)
    }

    fn step(&mut self, step: &Step) {
        let action = match step {
            Step::Pause(nanos) => Action::Pause(*nanos),
            Step::Wait => Action::Wait,
            Step::Fetch(part) if part.region.is_empty() => return,
            Step::Fetch(part) => Action::Fetch(self.part(0, part)),
        };
        self.program.push(action);
    }

    fn task(&mut self, rank: usize, at: u32, depth: usize) {
        let log = &self.logs[rank];
        let entry = log.entry(at);
        let task = RecordedTask {
            kind: self.names[rank][entry.name as usize].clone(),
            depth,
            cost: entry.cost,
            nanoseconds: (entry.role == Role::Task).then(|| entry.span.map_or(0, |span| span.own)),
            on_gpu: entry.span.is_some_and(|span| matches!(span.lane, Lane::Stream { .. })),
            only_splits: !entry.has_kernel,
            priority: entry.priority,
            runs_on: entry.runs_on,
            parts: log.parts(entry).iter().map(|part| self.part(rank, part)).collect(),
        };
        self.program.push(Action::Task(task));
        if let Role::Bubble(children) = &entry.role {
            let children =
                children.clone().filter(|&child| matches!(log.entry(child).role, Role::Task | Role::Bubble(_)));
            children.for_each(|child| self.task(rank, child, depth + 1));
        }
    }
}
