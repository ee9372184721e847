//! Sets of ranks that a program can divide and place data on, without naming any.

use super::{Access, Form, Split, Value};
use crate::data::{DatumState, Grid, Owners, Store};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

/// Some of the ranks: [all of them](crate::Runtime::team), [the owners of a bubble's arguments](Split::team), or a share of those.
///
/// It is a plain argument, so a bubble can hand each child a share. Data is spread over one by `Placement::among`.
#[derive(Clone, Debug)]
pub struct Team {
    /// In rising order, and never empty.
    ranks: Arc<[u32]>,
    /// Its part of that list. The ends are fractions, so that shares of shares lose nothing to rounding.
    stretch: Range<f64>,
}

impl Value for Team {}

impl Team {
    pub(crate) fn of(ranks: impl IntoIterator<Item = usize>) -> Self {
        let ranks: Arc<[u32]> = ranks.into_iter().map(|rank| rank as u32).collect();
        Self { stretch: 0.0..ranks.len() as f64, ranks }
    }

    /// Its number of ranks, which is at least 1.
    pub fn size(&self) -> usize {
        self.members().len()
    }

    /// Divides it in proportion to `weights`, such as the work of each child. Shares of less than a rank may have the same one.
    ///
    /// # Panics
    /// If a weight is negative or not finite.
    #[track_caller]
    pub fn shares(&self, weights: &[f64]) -> Vec<Self> {
        assert!(
            weights.iter().all(|weight| (0.0..f64::INFINITY).contains(weight)),
            "cannot share by weights {weights:?}"
        );
        // Dividing by the largest keeps the sum in range. If all are zero, they count alike.
        let largest = weights.iter().copied().fold(0.0, f64::max);
        let relative = |weight: f64| if largest > 0.0 { weight / largest } else { 1.0 };
        let unit = (self.stretch.end - self.stretch.start) / weights.iter().copied().map(relative).sum::<f64>();
        let mut start = self.stretch.start;
        let share = |&weight: &f64| {
            let end = self.stretch.end.min(start + unit * relative(weight));
            Self { ranks: self.ranks.clone(), stretch: std::mem::replace(&mut start, end)..end }
        };
        weights.iter().map(share).collect()
    }

    /// Its ranks, in rising order: those of which it has about half or more, or else the one at its middle.
    #[doc(hidden)]
    pub fn members(&self) -> &[u32] {
        let Range { start, end } = self.stretch;
        match start.round() as usize..end.round() as usize {
            rounded if !rounded.is_empty() => &self.ranks[rounded],
            _ => std::slice::from_ref(&self.ranks[(start.midpoint(end) as usize).min(self.ranks.len() - 1)]),
        }
    }

    /// Those of its members that are in `other`, or `other` if none is.
    #[doc(hidden)]
    pub fn within(&self, other: &Self) -> Self {
        let common = Self::of(self.members().iter().map(|&rank| rank as usize).filter(|&rank| other.has(rank)));
        if common.ranks.is_empty() { other.clone() } else { common }
    }

    fn has(&self, rank: usize) -> bool {
        self.members().binary_search(&(rank as u32)).is_ok()
    }

    /// `owners` if all are members. Members stand in for any others.
    pub(crate) fn confine(&self, owners: Owners, grid: &Grid) -> Owners {
        if owners.within(&grid.whole(), grid).all(|rank| self.has(rank)) {
            return owners;
        }
        owners.renamed(grid, |rank| if self.has(rank) { rank } else { self.members()[rank % self.size()] as usize })
    }

    /// The owners of a bubble's parts. Halos and the partial results of reductions count only if it has no others.
    pub(super) fn owning(accesses: &[Access]) -> Option<Self> {
        let parts = || accesses.iter().filter(|access| !access.region.is_empty());
        let placing = parts().filter(|access| access.form != Form::Halo && access.datum.stands_for.is_none());
        let owners = BTreeSet::from_iter(placing.flat_map(|it| it.datum.owners.within(&it.region, &it.datum.grid)));
        if owners.is_empty() {
            return parts().next().map(|first| Self::of([first.datum.first_owner(&first.region)]));
        }
        Some(Self::of(owners))
    }
}

impl Split {
    /// The owners of the bubble's arguments, but for those that it gathers or reduces into.
    ///
    /// They change with the ranks, so a body that cuts its work by them answers for its own reproducibility.
    ///
    /// # Panics
    /// If the bubble has no part that is not empty.
    #[track_caller]
    pub fn team(&self) -> Team {
        self.owners_of_arguments().expect("a bubble with no part has no owners").clone()
    }

    /// Makes a datum that lives until this body's last child is done with it. Ranks outside the bubble's team skip the
    /// bubble, and so can own none of it.
    #[doc(hidden)]
    #[track_caller]
    pub fn spread_temporary(&self, grid: Grid, store: Store, owners: Owners) -> Arc<DatumState> {
        let owners = self.team().confine(owners, &grid);
        self.temporary_with(grid, store, owners)
    }
}

#[test]
fn shares_follow_the_weights_through_any_depth() {
    let members = |teams: &[Team]| Vec::from_iter(teams.iter().map(|team| team.members().to_vec()));
    let team = Team::of([2, 3, 5, 7, 11]);
    assert_eq!(members(&team.shares(&[2.0, 0.0, 3.0])), [vec![2, 3], vec![5], vec![5, 7, 11]]);
    assert_eq!(members(&team.shares(&[f64::MAX, 0.0])), [vec![2, 3, 5, 7, 11], vec![11]]);
    let (mut teams, mut loads) = (vec![team], [0; 12]);
    for _ in 0..10 {
        teams = teams.iter().flat_map(|team| team.shares(&[0.0, 0.0])).collect();
    }
    members(&teams).concat().into_iter().for_each(|rank| loads[rank as usize] += 1);
    assert!([2, 3, 5, 7, 11].iter().all(|&rank| (204..=205).contains(&loads[rank])), "{loads:?}");
}
