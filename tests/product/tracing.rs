//! Timelines, graphs and statistics.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::read_to_string;

use froth::linalg::dense;
use froth::prelude::*;
use froth::{Builder, Simulation};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::Value;

use crate::support::{FROTH, Scratch, assert_contains, froth, launch, rank_counts, run};

type Touch = Kind<InOut<Matrix>>;
const fn touch(name: &'static str) -> Touch {
    Touch::new(name).cpu(|_, _| Ok(())).cost(|a| a.len() as f64)
}
static FIRST: Touch = touch("first").split(|s, a| s.divide(&FIRST, a));
static SECOND: Touch = touch("second").split(|s, a| s.divide(&SECOND, a));

fn factor(rt: &Runtime) -> froth::Stats {
    let a = Matrix::from_fn(rt, (96, 96), Placement::block_cyclic(32), |i, j| if i == j { 96.0 } else { 0.5 });
    dense::potrf(rt, &a);
    rt.wait().unwrap();
    rt.stats().unwrap()
}

/// The text of the file that `set` asks of a run.
fn output(set: fn(Builder, String) -> Builder, run: impl FnOnce(Builder)) -> String {
    let scratch = Scratch::new();
    run(set(Runtime::builder().workers(2).gpus(0), scratch.path("output")));
    read_to_string(scratch.path("output")).unwrap()
}

fn events(trace: &str, phase: &str) -> Vec<Value> {
    let trace: Value = serde_json::from_str(trace).unwrap();
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == phase).cloned().collect()
}

fn count(events: &[Value], key: &str, value: &str) -> u64 {
    events.iter().filter(|event| event[key] == value).count() as u64
}

#[test]
fn partitions_and_unpartitions_stand_only_where_the_level_changes() {
    // How far each of two tasks on one matrix splits, and the pseudo-tasks between them.
    for (sizes, expected) in [
        ([64, 64], [0, 0]),
        ([32, 32], [0, 0]),
        ([16, 16], [0, 0]),
        ([64, 32], [4, 0]),
        ([32, 16], [16, 0]),
        ([32, 64], [0, 1]),
        ([16, 64], [0, 1]),
        ([16, 32], [0, 4]),
    ] {
        let policy = move |offer: &Offer| match offer.extent() > sizes[usize::from(offer.kind() == "second")] {
            true => Decision::Split,
            false => Decision::Whole,
        };
        let program = |settings: Builder| {
            let rt = settings.split_policy(policy).build().unwrap();
            let a = Matrix::zeros(&rt, (64, 64), Placement::single());
            rt.submit(&FIRST, &a);
            rt.submit(&SECOND, &a);
        };
        let (graph, slices) = (output(Builder::graph, program), events(&output(Builder::trace, program), "X"));
        let names = ["partition", "unpartition"];
        assert_eq!(names.map(|name| graph.matches(&format!("label=\"{name}\"")).count() as u64), expected, "{sizes:?}");
        assert_eq!(names.map(|name| count(&slices, "name", name)), expected, "{sizes:?}");
        assert_eq!(graph.matches("subgraph cluster_").count() as u64, count(&slices, "cat", "split"));
    }
}

#[test]
fn the_graph_is_the_same_under_every_schedule() {
    let fixed = |settings: Builder| settings.split_policy(Policy::Size(16));
    let graph = output(Builder::graph, |settings| _ = fixed(settings).run_ranks(3, factor).unwrap());
    for seed in 0..8 {
        let simulate = |settings| _ = Simulation::hostile(3, seed).settings(fixed(settings)).run(factor).unwrap();
        assert!(graph == output(Builder::graph, simulate), "seed {seed}");
    }
    let [sends, receives, arrows] =
        ["\"send\\n", "\"receive\\n", "[style=dashed"].map(|text| graph.matches(text).count());
    assert!(sends > 0 && sends == receives && sends == arrows);
}

#[test]
fn the_graph_orders_exactly_the_tasks_that_conflict() {
    const TASKS: usize = 60;
    for seed in 0..20 {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut draw = |_| {
            let [rows, cols] = [0; 2].map(|_| random.random_range(0..9)).map(|start| start..start + 1 + start % 4);
            (rows, cols, random.random_bool(0.4))
        };
        let tasks: Vec<_> = (0..TASKS).map(&mut draw).collect();
        let graph = output(Builder::graph, |settings| {
            let rt = settings.build().unwrap();
            let a = Matrix::<f64>::zeros(&rt, (12, 12), Placement::single());
            for (rows, cols, writes) in tasks.clone() {
                let part = a.part().submatrix(rows, cols);
                if writes { rt.spawn(part, |_, _| Ok(())) } else { rt.spawn(part.input(), |_, _| Ok(())) }
            }
        });
        let number = |id: &str| id.trim_start_matches("r0t").trim_end_matches(';').parse::<usize>().unwrap();
        let edges = graph.lines().filter_map(|line| line.split_once(" -> "));
        let edges: BTreeSet<_> = edges.map(|(from, to)| (number(from), number(to))).collect();
        let conflict = |earlier: usize, later: usize| {
            let (a, b) = (&tasks[earlier], &tasks[later]);
            (a.2 || b.2) && a.0.clone().any(|i| b.0.contains(&i)) && a.1.clone().any(|j| b.1.contains(&j))
        };
        let ancestors = |is_edge: &dyn Fn(usize, usize) -> bool| {
            (0..TASKS).fold(Vec::<u64>::new(), |mut ancestors, later| {
                let direct = (0..later).filter(|&earlier| is_edge(earlier, later));
                ancestors.push(direct.fold(0, |set, earlier| set | 1 << earlier | ancestors[earlier]));
                ancestors
            })
        };
        assert!(edges.iter().all(|&(from, to)| from < to && conflict(from, to)), "seed {seed}");
        assert_eq!(ancestors(&|from, to| edges.contains(&(from, to))), ancestors(&conflict), "seed {seed}");
    }
}

/// Every kernel and message is there, no row overlaps itself, and arrows point forwards between ranks.
fn check_timeline(trace: &str, ranks: usize, tasks: u64, messages: u64) {
    let slices = events(trace, "X");
    assert_eq!(count(&events(trace, "M"), "name", "process_name"), ranks as u64);
    assert_eq!([count(&slices, "cat", "task"), count(&slices, "cat", "message")], [tasks, 2 * messages]);
    let nanos = |event: &Value, key: &str| (event[key].as_f64().unwrap() * 1e3).round() as u64;
    let mut free_from = BTreeMap::new();
    for slice in &slices {
        let end = nanos(slice, "ts") + nanos(slice, "dur");
        assert!(free_from.insert(slice["tid"].as_u64(), end).unwrap_or(0) <= nanos(slice, "ts") && end < 120e9 as u64);
    }
    let starts: BTreeMap<_, _> = events(trace, "s").into_iter().map(|start| (start["id"].as_u64(), start)).collect();
    let ends = events(trace, "f");
    assert_eq!([starts.len(), ends.len()], [messages as usize; 2]);
    for end in ends {
        let start = &starts[&end["id"].as_u64()];
        assert!(start["pid"] != end["pid"] && nanos(start, "ts") < nanos(&end, "ts"));
    }
}

#[test]
fn a_variable_gives_one_timeline_of_all_ranks() {
    for ranks in rank_counts(&[1, 3]) {
        let scratch = Scratch::new();
        let arguments = "bench cholesky --size 256 --block 64 --repeat 1 --policy size:32 --workers 2 --gpus 0 --json";
        let mut command = launch(ranks, FROTH);
        let run =
            run(command.env("FROTH_TRACE", scratch.path("t.json")).env("FROTH_STATS", "-").args(arguments.split(' ')));
        let trace = read_to_string(scratch.path("t.json")).unwrap();
        let (slices, sends) = (events(&trace, "X"), events(&trace, "s").len() as u64);
        let tasks = count(&slices, "cat", "task");
        assert!(tasks >= run.number("tasks") as u64 && sends >= run.number("messages") as u64);
        assert_eq!((count(&slices, "name", "potrf") % 8, sends > 0), (0, ranks > 1));
        check_timeline(&trace, ranks, tasks, sends);
        assert_eq!(run.stderr.matches("critical path: ").count(), 1);
    }
}

#[test]
fn a_timeline_holds_every_kernel_and_message_on_threads_and_simulated_gpus() {
    let (mut stats, fixed) = (Vec::new(), |settings: Builder| settings.split_policy(Policy::Size(16)));
    let trace = output(Builder::trace, |settings| stats = fixed(settings).run_ranks(4, factor).unwrap());
    check_timeline(&trace, 4, stats[0].tasks, stats[0].messages);

    static ON_GPU: Touch = Touch::new("on a GPU").cuda(|_, _| Ok(()));
    let program = |rt: &Runtime| {
        let a = Matrix::zeros(rt, (64, 64), Placement::single());
        [&FIRST, &ON_GPU, &SECOND].into_iter().for_each(|kind| rt.submit(kind, &a));
    };
    let simulation = |settings: Builder| Simulation::modelled(1).settings(settings.gpus(1).split_policy(Policy::Whole));
    let trace = output(Builder::trace, |settings| _ = simulation(settings).run(program).unwrap());
    check_timeline(&trace, 1, 3, 0);
    for text in ["GPU 0 stream", "copies to GPU 0", "copies from GPU 0", "\"bytes\":32768"] {
        assert_contains(&trace, text);
    }
}

#[test]
fn the_statistics_add_up() {
    // Rank 0 runs 3 ms of `first`. Rank 1 runs 1 ms of it, and then 2 ms of `join` that read all of that.
    type Join = Kind<(In<Matrix>, InOut<Matrix>)>;
    static JOIN: Join = Join::new("join").cpu(|_, _| Ok(())).cost(|_| 2000.0);
    let program = |rt: &Runtime| {
        let a = Matrix::zeros(rt, (2000, 1), Placement::block_cyclic(1000));
        let (top, bottom) = (a.part().slice(..1000), a.part().slice(1000..));
        [top, top, top, bottom].into_iter().for_each(|part| rt.submit(&FIRST, part));
        rt.submit(&JOIN, (top, bottom));
    };
    let report = output(Builder::stats, |settings| {
        let settings = settings.workers(1).split_policy(Policy::Whole);
        let simulated = Simulation::modelled(2).settings(settings).core_gflops(1e-3).run(program).unwrap();
        assert_eq!((simulated.critical_path_seconds, simulated.bound_seconds), (0.005, 0.005));
    });
    let words = report.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in [
        "first cores 4 4.000 ms 66.7% 1.000 ms",
        "join cores 1 2.000 ms 33.3%",
        "0 3.000 ms 2.0",
        "% 1 8000 1 3.000 ms",
    ] {
        assert_contains(&words, line);
    }
    assert_contains(&words, "critical path: 5.000 ms");
    assert_contains(&words, "first 3 3.000 ms 60.0% join 1 2.000 ms 40.0%");
}

#[test]
fn names_stay_text() {
    const NAME: &str = "a\"]; b -> c \\N &lt;\n<é>";
    static ODD: Touch = touch(NAME);
    let program = |settings: Builder| {
        let rt = settings.build().unwrap();
        rt.submit(&ODD, &Matrix::zeros(&rt, (1, 1), Placement::single()));
    };
    assert_eq!(count(&events(&output(Builder::trace, program), "X"), "name", NAME), 1);
    assert_contains(output(Builder::graph, program), r#"label="a\"]; b -> c \\N &amp;lt;\\n<é>\ndata0"#);
    assert_contains(output(Builder::stats, program), "\na\"]; b -> c \\N &lt;\\n<é>  cores");
}

#[test]
fn a_file_that_cannot_be_written_stops_every_rank_at_the_start() {
    let scratch = Scratch::new();
    let (missing, file) = (scratch.path("missing/t.json"), scratch.file("kept", "old"));
    let never = |_: &Runtime| unreachable!("the program has started");
    let error = Runtime::builder().workers(1).trace(&missing).run_ranks(3, never).unwrap_err();
    assert_contains(error, "missing/t.json: its folder does not exist");
    let error = Simulation::modelled(2).settings(Runtime::builder().graph(&file).record(&file)).run(never).unwrap_err();
    assert_contains(error, "the graph goes there too");
    assert_eq!(read_to_string(&file).unwrap(), "old");
    for ranks in rank_counts(&[1, 2]) {
        froth(ranks, &format!("bench gemm --size 8 --graph {}", scratch.path(""))).fails(1, "it is a folder");
    }
}

#[test]
fn a_failed_run_is_traced_and_a_failed_write_is_reported() {
    let trace = output(Builder::trace, |settings| {
        let rt = settings.build().unwrap();
        rt.spawn((), |_, ()| Err(Failure::new("no luck")));
        assert_contains(rt.finish().unwrap_err(), "no luck");
    });
    check_timeline(&trace, 1, 1, 0);
    let scratch = Scratch::new();
    let rt = Runtime::builder().trace(scratch.path("t.json")).build().unwrap();
    drop(scratch);
    assert_contains(rt.finish().unwrap_err(), "cannot write the trace");
}

#[test]
fn past_its_budget_tracing_keeps_the_beginning_and_the_totals() {
    let scratch = Scratch::new();
    let [trace, graph, stats] = ["trace", "graph", "stats"].map(|name| scratch.path(name));
    let recording = scratch.file("recording", "old");
    for (ranks, budget) in [(1, 0), (1, 5_000), (3, 9_000), (3, 40_000)] {
        let settings = Runtime::builder().split_policy(Policy::Size(8)).trace_budget(budget);
        let settings = settings.trace(&trace).graph(&graph).stats(&stats).record(&recording);
        let error = Simulation::hostile(ranks, budget).settings(settings).run(factor).unwrap_err();
        assert_contains(error, "FROTH_TRACE_BUDGET");
        assert_eq!(read_to_string(&recording).unwrap(), "old");
        let slices = events(&read_to_string(&trace).unwrap(), "X").len() as u64;
        assert!(slices <= budget / 32 && (slices > 0) == (budget > 0));
        let words = read_to_string(&stats).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
        assert_contains(words, "potrf cores 12 ");
    }
}
