//! Which parts a split body may give its children: those inside its own arguments, and its temporaries.

use super::mode::Use;
use super::{Access, Claim, Form, spares};
use crate::box_map::BoxMap;
use crate::data::{DatumId, DatumState};
use crate::region::Region;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::OnceCell;
use std::sync::Arc;

/// Up to this many parts are searched one by one.
pub(super) const FEW_PARTS: usize = 16;

const OUTSIDE: &str = "is outside the arguments of its parent";

/// The arguments of a bubble.
pub(super) struct Grants {
    pub accesses: SmallVec<[Access; 4]>,
    /// Made only if they are many, or a part lies in none alone.
    index: OnceCell<FxHashMap<DatumId, Held>>,
}

/// What a bubble holds under one datum's name. Its parts overlap only where they are read.
#[derive(Default)]
struct Held {
    datum: Option<Arc<DatumState>>,
    modes: BoxMap<Use>,
    /// The arguments that are partial results of a reduction into the datum.
    partials: BoxMap<usize>,
    peeked: BoxMap<usize>,
}

/// A temporary's name is a digest, which a stale part may share. So a name never reaches a partial result, nor two data.
fn is_named(datum: &DatumState, name: DatumId) -> bool {
    datum.id == name && datum.stands_for.is_none()
}

fn allows(access: &Access, claim: &Claim) -> bool {
    access.mode.grants(claim.mode) && access.region.contains(&claim.region)
}

impl Grants {
    pub fn new(accesses: &[Access]) -> Self {
        let accesses = accesses.iter().map(|access| Access { datum: spares::take(&access.datum), ..*access }).collect();
        Self { accesses, index: OnceCell::new() }
    }

    /// The datum of a child's part, or why the child may not have it. `None` if no argument has that name.
    pub fn resolve(&self, claim: &Claim) -> Option<Result<Arc<DatumState>, &'static str>> {
        if claim.reduction.is_some()
            && let Some(partial) = self.partial(claim)
        {
            return Some(Ok(partial.datum.clone()));
        }
        if self.accesses.len() <= FEW_PARTS {
            let datum = &self.accesses.iter().find(|access| is_named(&access.datum, claim.datum))?.datum;
            if self.accesses.iter().any(|access| Arc::ptr_eq(&access.datum, datum) && allows(access, claim)) {
                return Some(Ok(spares::take(datum)));
            }
        }
        let Held { datum, modes, .. } = self.index().get(&claim.datum)?;
        let (datum, pieces) = (datum.as_ref()?, modes.pieces(&claim.region));
        Some(if pieces.iter().map(|(piece, _)| piece.area()).sum::<usize>() < claim.region.area() {
            Err(OUTSIDE)
        } else if pieces.iter().all(|(_, mode)| mode.grants(claim.mode)) {
            Ok(spares::take(datum))
        } else {
            Err("is used in a mode that its parent does not hold")
        })
    }

    /// The argument that a child reduces into in place of the part that it names.
    fn partial(&self, claim: &Claim) -> Option<&Access> {
        let serves = |access: &&Access| {
            access.datum.stands_for.as_ref().is_some_and(|total| total.id == claim.datum) && allows(access, claim)
        };
        if self.accesses.len() <= FEW_PARTS || claim.region.is_empty() {
            return self.accesses.iter().find(serves);
        }
        let partials = &self.index().get(&claim.datum)?.partials;
        partials.find(&claim.region, &mut |_, &at| Some(&self.accesses[at]).filter(serves))
    }

    /// The argument that lets the split body read this box.
    pub fn peeked(&self, name: DatumId, region: &Region) -> Option<&Access> {
        let serves =
            |access: &&Access| access.form == Form::Peek && access.datum.id == name && access.region.contains(region);
        let held = (self.accesses.len() > FEW_PARTS).then(|| self.index().get(&name)).flatten();
        let indexed =
            held.and_then(|held| held.peeked.find(region, &mut |_, &at| Some(&self.accesses[at]).filter(serves)));
        // In the index, later arguments may hide one that they overlap.
        indexed.or_else(|| self.accesses.iter().find(serves))
    }

    fn index(&self) -> &FxHashMap<DatumId, Held> {
        self.index.get_or_init(|| {
            let mut index = FxHashMap::<_, Held>::default();
            for (at, Access { datum, region, mode, form, .. }) in self.accesses.iter().enumerate() {
                if let Some(total) = &datum.stands_for {
                    index.entry(total.id).or_default().partials.set(*region, at);
                    continue;
                }
                let held = index.entry(datum.id).or_default();
                if Arc::ptr_eq(held.datum.get_or_insert_with(|| datum.clone()), datum) {
                    held.modes.set(*region, *mode);
                    if *form == Form::Peek {
                        held.peeked.set(*region, at);
                    }
                }
            }
            index
        })
    }
}

impl Drop for Grants {
    fn drop(&mut self) {
        spares::give_back(&mut self.accesses);
    }
}

/// The temporaries of a split body, in the order in which it made them.
#[derive(Default)]
pub(super) struct Temporaries {
    pub all: Vec<Arc<DatumState>>,
    /// Of all but the first few, which are searched one by one.
    positions: FxHashMap<DatumId, usize>,
}

impl Temporaries {
    pub fn push(&mut self, datum: Arc<DatumState>) {
        if datum.stands_for.is_none() && self.all.len() >= FEW_PARTS {
            self.positions.insert(datum.id, self.all.len());
        }
        self.all.push(datum);
    }

    pub fn resolve(&self, name: DatumId, region: &Region) -> Result<Arc<DatumState>, &'static str> {
        let early = self.all.iter().take(FEW_PARTS).find(|datum| is_named(datum, name));
        let datum = early.or_else(|| self.positions.get(&name).map(|&at| &self.all[at]));
        datum.filter(|datum| datum.grid.contains(region)).cloned().ok_or(OUTSIDE)
    }
}

/// Two of a task's parts that overlap where one is written, by their indices in rising order.
pub(super) fn first_overlap(accesses: &[Access]) -> Option<[usize; 2]> {
    let numbered = || accesses.iter().enumerate();
    let sorted = |a: usize, b: usize| [a.min(b), a.max(b)];
    if accesses.len() <= FEW_PARTS {
        for (at, access) in numbered().filter(|(_, access)| access.mode.writes()) {
            let overlaps = |part: &Access| part.region.overlaps(&access.region) && part.datum.id == access.datum.id;
            if let Some((other, _)) = numbered().find(|&(other, part)| other != at && overlaps(part)) {
                return Some(sorted(at, other));
            }
        }
        return None;
    }
    let mut written = FxHashMap::<DatumId, BoxMap<usize>>::default();
    let writers_first =
        [true, false].map(|writes| numbered().filter(move |(_, access)| access.mode.writes() == writes));
    for (at, Access { datum, region, mode, .. }) in writers_first.into_iter().flatten() {
        let written = written.entry(datum.id).or_default();
        if let Some(other) = written.find(region, &mut |_, &other| Some(other)) {
            return Some(sorted(at, other));
        }
        if mode.writes() {
            written.set(*region, at);
        }
    }
    None
}
