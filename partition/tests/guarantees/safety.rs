//! Programs that try, in safe Rust, to reach freed memory or to hang the runtime.

use froth_core::{Decision, InOut, Kind, Offer, Runtime};
use froth_partition::{Matrix, Object};
use ndarray::Array2;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

type Touch = Kind<InOut<Matrix>>;
static TOUCH: Touch = Touch::new("touch").cpu(|_, mut a| {
    a += 1.0;
    Ok(())
});

/// Fails if `program` takes so long that it must be hanging.
fn without_hanging(program: impl FnOnce() + Send + 'static) {
    let (done, is_done) = channel();
    thread::spawn(move || (program(), done.send(())));
    is_done.recv_timeout(Duration::from_secs(20)).expect("the program hangs, or has panicked");
}

#[test]
#[should_panic(expected = "part 1 of task touch, data0[0..2, 0..2], is stale")]
fn a_prepared_task_cannot_outlive_its_data() {
    let rt = Runtime::builder().workers(1).build().unwrap();
    let a = Matrix::new(&rt, Array2::zeros((2, 2)));
    let prepared = rt.task(&TOUCH, &a);
    drop(a.into_array());
    prepared.submit();
}

/// The program runs one child of a bubble and a worker the other, whose arguments are slow to drop. So that child is
/// counted as finished only after its bubble is, when the program has gone to sleep.
#[test]
fn a_wait_ends_when_the_last_task_to_be_counted_is_a_child() {
    struct SlowToDrop;
    impl Drop for SlowToDrop {
        fn drop(&mut self) {
            thread::sleep(Duration::from_millis(if is_worker() { 200 } else { 0 }));
        }
    }
    fn is_worker() -> bool {
        thread::current().name().is_some_and(|name| name.starts_with("froth"))
    }
    static PAIR: Kind<Arc<Barrier>> = Kind::<Arc<Barrier>>::new("pair").split(|s, both_run| {
        for both_run in [both_run.clone(), both_run] {
            s.spawn(Arc::new(SlowToDrop), move |_, _| {
                both_run.wait();
                thread::sleep(Duration::from_millis(if is_worker() { 0 } else { 50 }));
                Ok(())
            });
        }
    });
    without_hanging(|| {
        let rt = Runtime::builder().workers(2).split_policy(|_: &Offer| Decision::Split).build().unwrap();
        rt.submit(&PAIR, Arc::new(Barrier::new(2)));
        rt.wait().unwrap();
    });
}

#[test]
fn a_program_that_panics_drops_a_long_chain_of_tasks_without_recursing() {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let rt = Runtime::builder().workers(1).window(1 << 20).build().unwrap();
        let count = Object::new(&rt, 0u8);
        (0..100_000).for_each(|_| rt.spawn(count.part(), |_, _| Ok(())));
        panic!("on purpose");
    }));
    assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"on purpose"));
}
