//! The default policy.

use super::Processor::Cpu;
use super::{Decision, Offer};

/// Below this cost, a task's children would be too short to pay for themselves.
const LEAST_COST_TO_SPLIT: f64 = 4e6;

pub(super) fn decide(offer: &Offer) -> Decision {
    let workers = offer.workers(Cpu);
    let is_alone = workers == 1 && offer.ranks() == 1;
    let starves = offer.backlog(Cpu) + usize::from(offer.is_ready()) < workers;
    let is_long = workers > 1 && offer.cost() * (8 * workers) as f64 > offer.remaining_cost();
    let least = if offer.is_ready() { LEAST_COST_TO_SPLIT } else { 8.0 * LEAST_COST_TO_SPLIT };
    if !is_alone && offer.cost() > least && (starves || is_long) { Decision::Split } else { Decision::Whole }
}
