//! The default policy.

use super::Processor::{Cpu, Gpu};
use super::{Decision, Offer};

/// Below this, a task's children would be too short to pay for themselves.
pub(crate) const LEAST_SECONDS_TO_SPLIT: f64 = 100e-6;

/// A GPU is no faster on a task that costs more, and copies overlap kernels only if there are several.
const MOST_COST_ON_A_GPU: f64 = 4e10;

pub(super) fn decide(offer: &Offer) -> Decision {
    let splits = if offer.can_run_on(Gpu) { offer.cost() > MOST_COST_ON_A_GPU } else { splits_for_cores(offer) };
    if splits { Decision::Split } else { Decision::Whole }
}

fn splits_for_cores(offer: &Offer) -> bool {
    let workers = offer.workers(Cpu);
    let is_alone = workers == 1 && offer.ranks() == 1;
    let starves = offer.backlog(Cpu) + usize::from(offer.is_ready()) < workers;
    let is_long = workers > 1 && offer.cost() * (8 * workers) as f64 > offer.horizon();
    let least = if offer.is_ready() { LEAST_SECONDS_TO_SPLIT } else { 8.0 * LEAST_SECONDS_TO_SPLIT };
    !is_alone && (starves || is_long) && offer.seconds(Cpu) > least
}
