//! What the ranks' programs do together: small exchanges along a binary tree, with no master but for the call.

use super::program::Turn;
use crate::error::{Error, Result};
use crate::exec::Until;
use crate::net::disagreement;
use crate::pack::{Pack, packed};

impl Turn<'_> {
    /// This rank's parent and children, in the tree that has `root` at its top.
    pub(super) fn relatives(&self, root: usize) -> (Option<usize>, impl Iterator<Item = usize> + use<>) {
        let (rank, ranks) = (self.top.engine.settings.rank, self.top.engine.settings.ranks);
        let (position, rank_at) = ((rank + ranks - root) % ranks, move |position| (position + root) % ranks);
        (
            position.checked_sub(1).map(|before| rank_at(before / 2)),
            (2 * position + 1..ranks.min(2 * position + 3)).map(rank_at),
        )
    }

    /// Each letter ends with the program's digest, so that it is never read as part of another call.
    pub(super) fn post(&mut self, to: usize, bytes: &[u8]) {
        let letter = [bytes, &self.planner.program.0.to_le_bytes()].concat();
        self.top.engine.network.as_ref().expect("there are several ranks").mail(to, letter);
        self.top.flush();
    }

    pub(super) fn collect(&mut self, from: usize) -> Result<Vec<u8>> {
        self.top.block(&Until::MailFrom(from))?;
        let engine = self.top.engine;
        let mut letter =
            engine.network.as_ref().and_then(|network| network.take_mail(from)).expect("the mail has come");
        if letter.split_off(letter.len() - 8) != self.planner.program.0.to_le_bytes() {
            let symptom = engine.network.as_ref().map(|network| network.describe_step());
            let error = disagreement([from, engine.settings.rank], symptom.unwrap_or_default());
            engine.abort(error.clone());
            return Err(error);
        }
        Ok(letter)
    }

    /// Gives every rank the bytes that `make` gives on `root`.
    pub fn broadcast(&mut self, root: usize, make: impl FnOnce() -> Vec<u8>) -> Result<Vec<u8>> {
        let (parent, children) = self.relatives(root);
        let bytes = match parent {
            Some(parent) => self.collect(parent)?,
            None => make(),
        };
        children.for_each(|child| self.post(child, &bytes));
        Ok(bytes)
    }

    /// Gives every rank the combination of all ranks' values.
    pub fn all_reduce<T: Pack>(&mut self, mut value: T, combine: impl Fn(T, T) -> T) -> Result<T> {
        if self.top.engine.settings.ranks == 1 {
            return Ok(value);
        }
        let (parent, children) = self.relatives(0);
        for child in children {
            value = combine(value, T::unpack(&self.collect(child)?)?);
        }
        parent.into_iter().for_each(|parent| self.post(parent, &packed(&value)));
        Ok(T::unpack(&self.broadcast(0, || packed(&value))?)?)
    }

    pub fn all_gather(&mut self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let mut all = self.all_reduce(vec![(self.top.engine.settings.rank, bytes)], |mut some, others| {
            some.extend(others);
            some
        })?;
        all.sort_by_key(|&(rank, _)| rank);
        Ok(all.into_iter().map(|(_, bytes)| bytes).collect())
    }

    /// Returns the earliest of the ranks' errors, on all of them.
    pub fn agree_on_error(&mut self, own: Option<Error>) -> Result<()> {
        self.all_reduce(own, |a, b| Error::earliest(a.into_iter().chain(b)))?.map_or(Ok(()), Err)
    }
}
