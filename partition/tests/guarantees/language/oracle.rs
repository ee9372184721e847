//! What a program means: its steps in order, depth first, on plain arrays. It shares no code with the runtime.

use super::{
    Arg, Body, Datum, Ending, Form, Mode, Observed, Owners, Part, Program, Spread, Step, Storage, Task, visited,
};
use froth_core::Decision;
use ndarray::Array3;
use std::collections::BTreeSet;

/// When a task failed, counting the tasks that came before; and the task and its rank.
type Cause = (usize, (usize, usize));

struct Values {
    datum: Datum,
    cells: Array3<Result<u64, Cause>>,
}

/// How far down a task is.
#[derive(Clone, Copy)]
enum Level<'a> {
    /// At the top, or under shared levels only: the rank where the last of them begins, and its arguments.
    Shared(usize, &'a [Arg]),
    /// In a subtree that this rank runs.
    Owned(usize),
}

struct Oracle<'a> {
    data: Vec<Values>,
    ranks: Vec<Observed>,
    earliest: Option<Cause>,
    tasks: usize,
    splits: &'a dyn Fn(&Task, &Body) -> bool,
}

/// What each rank must observe under the program's own policy.
pub fn expected(program: &Program) -> Vec<Observed> {
    expected_if(program, &|_, body| {
        matches!(body.decision, Decision::Split | Decision::Inline | Decision::InlineIfShort)
    })
}

/// What each rank must observe if the policy splits these bubbles.
pub fn expected_if(program: &Program, splits: &dyn Fn(&Task, &Body) -> bool) -> Vec<Observed> {
    let fresh =
        |at: usize| Values { datum: program.data[at].clone(), cells: program.data[at].first_cells(at).mapv(Ok) };
    let mut oracle = Oracle {
        data: (0..program.data.len()).map(fresh).collect(),
        ranks: vec![Observed::default(); program.settings.ranks],
        earliest: None,
        tasks: 0,
        splits,
    };
    let ending = program.data.iter().enumerate().map(|(at, datum)| Step::Fetch(datum.whole(at), None));
    for step in program.steps.iter().cloned().chain(ending).chain([Step::Wait]) {
        let only_reader = if let Step::Fetch(_, rank) = step { rank } else { None };
        let answer = match step {
            Step::Submit(task) => {
                oracle.task(&task, Level::Shared(0, &[]));
                continue;
            }
            Step::Repeat(body, rounds) => {
                (0..rounds).flat_map(|_| &body).for_each(|task| oracle.task(task, Level::Shared(0, &[])));
                continue;
            }
            Step::Renew(at) => {
                oracle.data[at] = fresh(at);
                continue;
            }
            Step::Fetch(part, _) => oracle.cause([&part]).map_or_else(|| Ok(oracle.read(&part)), Err),
            Step::Visit(part, mode) => oracle.visit(&part, mode),
            Step::Wait => oracle.earliest.take().map_or(Ok(Vec::new()), Err),
        };
        for (rank, observed) in oracle.ranks.iter_mut().enumerate() {
            let if_reader = |cells| if only_reader.is_none_or(|reader| reader == rank) { cells } else { Vec::new() };
            observed.answers.push(answer.clone().map(if_reader).map_err(|(_, task)| task));
        }
    }
    oracle.ranks.iter_mut().for_each(|rank| rank.kernels.sort_unstable());
    oracle.ranks
}

impl Oracle<'_> {
    fn read(&self, part: &Part) -> Vec<u64> {
        part.cells().map(|cell| self.data[part.datum].cells[cell].unwrap_or(0)).collect()
    }

    fn write(&mut self, part: &Part, values: impl IntoIterator<Item = Result<u64, Cause>>) {
        part.cells().zip(values).for_each(|(cell, value)| self.data[part.datum].cells[cell] = value);
    }

    /// The earliest failure that poisoned any of `parts`.
    fn cause<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Option<Cause> {
        parts.into_iter().flat_map(|part| part.cells().filter_map(|cell| self.data[part.datum].cells[cell].err())).min()
    }

    fn visit(&mut self, part: &Part, mode: Mode) -> Result<Vec<u64>, Cause> {
        if let Some(cause) = self.cause([part]).filter(|_| mode != Mode::Write) {
            return Err(cause);
        }
        self.write(part, self.read(part).into_iter().map(|cell| Ok(visited(cell, mode))));
        Ok(Vec::new())
    }

    fn fail(&mut self, task: &Task, cause: Cause) {
        task.args
            .iter()
            .filter(|arg| arg.writes())
            .for_each(|arg| self.write(&arg.part, std::iter::repeat(Err(cause))));
        self.earliest = self.earliest.into_iter().chain([cause]).min();
    }

    fn first_owner(&self, arg: &Arg) -> usize {
        self.data[arg.part.datum].datum.owner(arg.part.corner())
    }

    fn task(&mut self, task: &Task, level: Level) {
        self.tasks += 1;
        let parts = || task.args.iter().filter(|arg| !arg.part.is_empty());
        let (rank, is_shared) = match level {
            Level::Owned(rank) => (rank, false),
            Level::Shared(home, above) => {
                let rank = self.runner(task, home, above);
                (rank, self.is_shared(task, rank))
            }
        };
        let needs_split = |arg: &Arg| {
            let datum = &self.data[arg.part.datum].datum;
            arg.form == Form::View && datum.storage != Storage::Atomic && datum.spans_blocks(&arg.part)
        };
        if let Some(body) = &task.body
            && (is_shared || task.kernel.is_none() || parts().any(needs_split) || (self.splits)(task, body))
        {
            let peeked = || task.args.iter().filter(|arg| arg.form == Form::Peek).map(|arg| &arg.part);
            match (self.cause(peeked()), body.ending) {
                (Some(cause), _) => return self.fail(task, cause),
                (None, Ending::Panics) => return self.fail(task, (self.tasks, (task.id, rank))),
                (None, Ending::Refuses) => {}
                (None, Ending::Succeeds) => {
                    let children = body.children_after_peeking(peeked().flat_map(|part| self.read(part)));
                    let outer = self.data.len();
                    for temporary in &body.temporaries {
                        let owner = self.first_owner(&task.args[temporary.near]);
                        let datum = match &temporary.spread {
                            Some(spread) => self.spread_over(&task.args, spread),
                            None => Datum::one_block(temporary.storage, temporary.shape, owner),
                        };
                        self.data.push(Values { datum, cells: Array3::from_elem(temporary.shape, Ok(0)) });
                    }
                    let level = if is_shared { Level::Shared(rank, &task.args) } else { Level::Owned(rank) };
                    children.iter().for_each(|child| self.task(child, level));
                    return self.data.truncate(outer);
                }
            }
        }
        self.kernel(task, rank);
    }

    fn spread_over(&self, args: &[Arg], Spread { datum, share: (share, shares) }: &Spread) -> Datum {
        let placing = args.iter().filter(|arg| arg.form != Form::Gathered && arg.mode != Mode::Reduce);
        let owners = placing.flat_map(|arg| self.data[arg.part.datum].datum.owners_of(&arg.part));
        let team = Vec::from_iter(BTreeSet::from_iter(owners));
        // A share has the ranks between its rounded ends, or else the one at its middle.
        let [start, end] = [*share, share + 1].map(|at| (2 * at * team.len() + shares) / (2 * shares));
        let middle = (2 * share + 1) * team.len() / (2 * shares);
        let members = if start < end { &team[start..end] } else { &team[middle..=middle] };
        let [rows, cols, layers] = datum.borders.each_ref().map(|borders| borders.len() - 1);
        let blocks = (0..rows * cols * layers).map(|at| [at % rows, at / rows % cols, at / rows / cols]);
        let owners = Owners::Table(blocks.map(|block| members[datum.owner_of_block(block) % members.len()]).collect());
        Datum { owners, ..datum.clone() }
    }

    fn runner(&self, task: &Task, home: usize, above: &[Arg]) -> usize {
        let parts = || task.args.iter().filter(|arg| !arg.part.is_empty());
        let placing = || parts().filter(|arg| arg.mode != Mode::Reduce);
        let first = (task.runs_on.map(|at| &task.args[at]).filter(|arg| !arg.part.is_empty()))
            .or(placing().find(|arg| arg.writes()))
            .or(placing().find(|arg| arg.form != Form::Gathered))
            .or(placing().next());
        // What the parent reduces into is a partial result, which lives where the parent begins.
        let is_partial =
            |arg: &Arg| above.iter().any(|held| held.mode == Mode::Reduce && held.part.overlaps(&arg.part));
        first.or(parts().next().filter(|arg| !is_partial(arg))).map_or(home, |arg| self.first_owner(arg))
    }

    fn is_shared(&self, task: &Task, runner: usize) -> bool {
        let parts = || task.args.iter().filter(|arg| !arg.part.is_empty() && arg.form != Form::Gathered);
        let spans_owners = |arg: &Arg| {
            let (datum, first) = (&self.data[arg.part.datum].datum, self.first_owner(arg));
            arg.mode != Mode::Reduce && datum.owners_of(&arg.part).any(|owner| owner != first)
        };
        let writer = |arg: &Arg| if arg.mode == Mode::Reduce { runner } else { self.first_owner(arg) };
        let writers = || parts().filter(|arg| arg.writes()).map(writer);
        parts().any(spans_owners) || task.kernel.is_none() && writers().min() != writers().max()
    }

    fn kernel(&mut self, task: &Task, rank: usize) {
        if let Some(cause) = self.cause(task.args.iter().filter(|arg| arg.mode != Mode::Write).map(|arg| &arg.part)) {
            return self.fail(task, cause);
        }
        let mut cells: Vec<_> = task.args.iter().map(|arg| self.read(&arg.part)).collect();
        self.ranks[rank].kernels.push((task.id, task.compute(&mut cells)));
        if task.kernel != Some(Ending::Succeeds) {
            return self.fail(task, (self.tasks, (task.id, rank)));
        }
        for (arg, cells) in task.args.iter().zip(cells).filter(|(arg, _)| arg.writes()) {
            self.write(&arg.part, cells.into_iter().map(Ok));
        }
    }
}
