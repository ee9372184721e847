//! One small program, run under many schedules and checked against the oracle each time.

use crate::hold::{Meanwhile, hold};
use crate::language::oracle::expected;
use crate::language::{Moment, Observed, Program, Settings, hash};
use froth_core::Decision;

pub const SEEDS: u64 = 24;

/// The bytes of a datum of the notation.
pub const BLOCK_BYTES: u64 = 4 * 4 * 8;

/// Tasks are numbered from 0 as they are written. Unless a case says otherwise, each seed also draws the workers, the
/// margin, and what the policy says of each bubble and when.
#[must_use]
pub struct Case {
    pub program: Program,
    margin: Option<usize>,
    /// By task, repeating.
    decisions: Option<(Vec<Decision>, Moment)>,
}

pub fn case(text: &str) -> Case {
    placed(text, "")
}

pub fn placed(text: &str, placement: &str) -> Case {
    Case { program: Program::parse(text, placement), margin: None, decisions: None }
}

impl Case {
    pub fn margin(self, margin: usize) -> Self {
        Self { margin: Some(margin), ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.program.settings);
        self
    }

    pub fn deciding(self, decisions: &[Decision], moment: Moment) -> Self {
        Self { decisions: Some((decisions.into(), moment)), ..self }
    }

    pub fn split(self) -> Self {
        self.deciding(&[Decision::Split], Moment::FirstOffer)
    }

    pub fn whole(self) -> Self {
        self.deciding(&[Decision::Whole], Moment::FirstOffer)
    }

    pub fn variants(&self) -> impl Iterator<Item = Program> {
        (0..SEEDS).map(|seed| {
            let draw = |what: usize, count: u64| (hash([seed, what as u64]) % count) as usize;
            let mut program = self.program.with_bodies(|id, body| {
                let decision =
                    [Decision::Split, Decision::Split, Decision::Whole, Decision::Inline][draw(2 * id + 2, 4)];
                let moment = [Moment::FirstOffer, Moment::Ready, Moment::LastOffer][draw(2 * id + 3, 3)];
                let fixed =
                    self.decisions.as_ref().map(|(decisions, moment)| (decisions[id % decisions.len()], *moment));
                (body.decision, body.moment) = fixed.unwrap_or((decision, moment));
            });
            let (workers, margin) = (1 + draw(0, 3), self.margin.unwrap_or(draw(1, 3)));
            program.settings = Settings { workers, margin, seed, ..program.settings };
            program
        })
    }

    #[track_caller]
    pub fn check(&self) {
        self.variants().for_each(|program| program.check());
    }

    /// What the ranks see under every schedule.
    #[track_caller]
    pub fn observed(&self) -> Vec<Observed> {
        self.check();
        expected(&self.variants().next().unwrap())
    }

    /// The ranks on which kernels run, each with the tasks whose kernels run there.
    #[track_caller]
    pub fn runs(&self, tasks: &[&[usize]]) {
        let ran = |rank: &Observed| Vec::from_iter(rank.kernels.iter().map(|&(task, _)| task));
        assert_eq!(Vec::from_iter(self.observed().iter().map(ran)), tasks);
    }

    /// The last wait gives every rank the error of this task on this rank.
    #[track_caller]
    pub fn reports(&self, task: usize, rank: usize) {
        self.observed().iter().for_each(|seen| assert_eq!(seen.answers.last(), Some(&Err((task, rank)))));
    }

    pub fn holding(&self, held: usize) -> impl Iterator<Item = Meanwhile> {
        self.variants().map(move |program| hold(&program, held))
    }

    /// While the kernel of `held` runs, exactly the kernels of `others` can run too, or have run.
    #[track_caller]
    pub fn overtaken(&self, held: usize, others: &[usize]) {
        for Meanwhile { mut started, .. } in self.holding(held) {
            assert!(started.remove(&held), "the held task never started");
            assert_eq!(Vec::from_iter(started), others);
        }
    }

    /// The planned pieces that travel, and their cells.
    #[track_caller]
    pub fn sends(&self, messages: u64, cells: u64) {
        for program in self.variants() {
            let outcome = program.simulation().run(|rt| (program.run(rt), rt.stats().unwrap())).unwrap();
            let (observed, stats): (Vec<_>, Vec<_>) = outcome.results.into_iter().unzip();
            assert_eq!(observed, expected(&program), "in {program:?}");
            assert_eq!((stats[0].messages, stats[0].bytes_sent), (messages, 8 * cells), "in {program:?}");
        }
    }
}
