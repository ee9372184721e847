//! Small programs that break a naive graph.

use crate::case::{BLOCK_BYTES, SEEDS, case};
use crate::language::{Moment, Program};
use froth_core::{Decision, Failure, Processor, Runtime, Simulation};
use froth_partition::Object;
use std::collections::BTreeSet;

#[test]
fn a_writer_waits_for_the_trailing_reader_of_a_bubble() {
    case("(RW:A){(W:A),(R:A)}, (R:A), (W:A)").split().overtaken(2, &[1, 3]);
}

#[test]
fn a_reader_waits_for_a_writer_through_an_empty_bubble() {
    case("(W:A), (RW:A){}, (R:A)").split().overtaken(0, &[]);
}

#[test]
fn a_child_waits_for_the_writer_before_its_bubble() {
    case("(W:A), (R:A){(R:A.r0)}").split().overtaken(0, &[]);
}

#[test]
fn a_child_of_the_second_bubble_ends_while_the_first_bubble_is_held_up() {
    case("(W:A){(W:A.r0),(W:A.r1)}, (RW:A){(RW:A.r0),(RW:A.r1)}").split().overtaken(2, &[1, 4]);
}

#[test]
fn a_child_does_not_wait_for_the_writer_of_another_piece() {
    case("(W:A.r0), (W:A.r1), (RW:A){(RW:A.r0)}").split().overtaken(1, &[0, 3]);
}

#[test]
fn a_reading_child_of_a_writing_bubble_overlaps_an_earlier_reader() {
    case("(R:A), (RW:A){(R:A)}").split().overtaken(0, &[2]);
}

#[test]
fn a_question_to_an_undecided_bubble_is_put_again_when_it_splits() {
    case("(RW:A){(RW:A.r0),(RW:A.r1)}, (R:A.r0)").deciding(&[Decision::Split], Moment::LastOffer).overtaken(2, &[1, 3]);
}

#[test]
fn a_bubble_is_offered_once_its_predecessor_is_under_way() {
    for meanwhile in case("(RW:A RW:B){(RW:B)}, (RW:A){(RW:A)}").split().holding(1) {
        assert_eq!((meanwhile.split, meanwhile.started), (BTreeSet::from([0, 2]), BTreeSet::from([1, 3])));
    }
}

#[test]
fn a_bubble_is_not_offered_before_its_predecessors_are_under_way() {
    for meanwhile in case("(RW:A), (RW:A), (RW:A){(RW:A)}").split().holding(0) {
        assert_eq!(meanwhile.split, BTreeSet::new());
    }
}

#[test]
fn disjoint_boxes_have_no_edge() {
    case("(W:A.r0.c0), (R:A.c1)").overtaken(0, &[1]);
}

#[test]
fn a_task_may_read_a_part_twice() {
    case("(W:A), (R:A R:A), (W:A)").overtaken(1, &[0]);
}

#[test]
#[should_panic(
    expected = "parts 1 and 2 of task leaf overlap, and one is written: data0[0..4, 0..4] and data0[0..2, 0..4]"
)]
fn overlapping_arguments_are_refused_by_name() {
    case("(R:A RW:A.r0)").check();
}

/// A question passes each commuting bubble on its way to the round before, so without shared answers its paths multiply.
#[test]
fn a_question_through_128_rounds_of_bubbles_is_answered_once_per_bubble() {
    for mode in ["R", "C"] {
        let round = "(RW:A){(RW:A.r0)}, (M:A){(M:A.r0)}, (M:A){(M:A.r0)}, ".replace('M', mode).repeat(128);
        let mut program = Program::parse(&format!("(W:A.r1), {round}(R:A.r1), (W:A.r1)"), "");
        for seed in 0..SEEDS / 8 {
            program.settings.seed = seed;
            let meanwhile = crate::hold::hold(&program, 0);
            assert_eq!((meanwhile.split.len(), meanwhile.started.len()), (3 * 128, 1 + 3 * 128));
        }
    }
}

#[test]
fn a_million_tasks_behind_one_that_fails_are_skipped_without_recursing() {
    let rt = Runtime::builder().workers(1).window(1 << 20).build().unwrap();
    let count = Object::new(&rt, 0u8);
    rt.spawn(count.part(), |_, _| Err(Failure::new("the first")));
    (0..1_000_000).for_each(|_| rt.spawn(count.part(), |_, _| Ok(())));
    assert_eq!(rt.wait().unwrap_err().message(), "the first");
    assert_eq!(rt.stats().unwrap().tasks, 1);
}

#[test]
fn a_writer_waits_for_the_last_writer_behind_an_empty_reader() {
    case("(W:A), (R:A){}, (W:A)").split().overtaken(0, &[]);
}

#[test]
fn a_writer_does_not_wait_for_a_child_that_reads_another_piece() {
    case("(R:A){(R:A.r0)}, (W:A.r1)").split().overtaken(1, &[2]);
}

#[test]
fn write_on_a_split_bubble_means_read_write() {
    let case = case("(RW:A), (W:A){(R:A.r0 W:A.r1)}").split();
    case.overtaken(0, &[]);
    case.runs(&[&[0, 2]]);
}

#[test]
fn tasks_that_need_poisoned_data_are_skipped() {
    let case = case("!(W:A), (R:A W:B), (R:B RW:C)");
    case.runs(&[&[0]]);
    case.reports(0, 0);
}

#[test]
fn overwriting_clears_poison() {
    case("!(W:A), (W:A.r0), (R:A.r0 RW:B), (R:A.r1 RW:C)").runs(&[&[0, 1, 2]]);
}

#[test]
fn a_commuting_task_overtakes_one_that_waits() {
    case("(RW:B), (R:B C:A), (C:A), (R:A)").overtaken(0, &[2]);
}

#[test]
fn commuting_tasks_exclude_each_other_where_they_overlap() {
    for program in case("(C:A), (C:A.r0), (C:B)").variants() {
        let simulation = program.simulation().settings(program.builder().workers(3));
        let seconds = simulation.kernel_seconds(|_, _| Some(100.0)).run(|rt| program.run(rt)).unwrap().seconds;
        assert_eq!(seconds.round(), 200.0);
    }
}

#[test]
fn reducing_tasks_run_at_the_same_time_and_a_reader_waits_for_all() {
    let case = case("(+:A), (+:A){(+:A.r0),(+:A)}, (R:A)").split();
    case.overtaken(0, &[2, 3]);
    case.overtaken(2, &[0, 3]);
}

#[test]
fn two_readers_on_a_gpu_share_one_copy_and_wait_for_it() {
    let on_gpu = [Decision::WholeOn(Processor::Gpu)];
    let case = case("(R:A){}, (R:A){}").deciding(&on_gpu, Moment::FirstOffer).with(|settings| settings.gpus = 1);
    case.runs(&[&[0, 1]]);
    let program = case.variants().next().unwrap();
    let a_byte_per_millisecond = Simulation::modelled(1).settings(program.builder()).gpu_link(1e-6);
    let run = a_byte_per_millisecond.run(|rt| (program.run(rt), rt.stats().unwrap().gpu_tasks).1).unwrap();
    assert_eq!(((run.seconds * 1000.0) as u64, run.results[0]), (BLOCK_BYTES, 2));
}

/// The second task needs the room that `A` takes on the GPU.
#[test]
fn an_eviction_never_overlaps_or_undoes_a_write_on_the_host() {
    let places = [Processor::Gpu, Processor::Gpu, Processor::Cpu].map(Decision::WholeOn);
    for text in ["(RW:A){}, (RW:B){}, (W:A){}", "(RW:A){}, (RW:B){}, (W:A.r0){}"] {
        let case = case(text).deciding(&places, Moment::FirstOffer);
        let case = case.with(|settings| (settings.gpus, settings.gpu_budget) = (1, BLOCK_BYTES));
        case.check();
        let program = case.variants().next().unwrap();
        let gpu_tasks = program.simulation().run(|rt| (program.run(rt), rt.stats().unwrap().gpu_tasks).1);
        assert_eq!(gpu_tasks.unwrap().results, [2]);
    }
}

/// With a disk, what a task has written on a GPU goes home when the task ends. A split is no such end.
#[test]
fn a_split_takes_nothing_from_a_gpu_that_a_commuting_task_is_writing() {
    let bubbles = "(C:A){(C:A),(C:A){(C:A),(C:A)}},".repeat(4);
    for gpus in [1, 2] {
        let case = case(&bubbles).deciding(&[Decision::Split], Moment::Ready);
        case.with(|settings| (settings.gpus, settings.memory) = (gpus, Some(1 << 30))).check();
    }
}
