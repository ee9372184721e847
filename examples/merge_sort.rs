//! A merge sort whose splits peek at run-time lengths, with a data type and a split policy of its own.
//!
//!     cargo run --release --example merge_sort -- 4000000
//!
//! The keys lie in chunks, spread over the ranks. Merging two sorted sequences first counts how many keys of each lie below
//! the median, which no shape can tell. Then the lower and the upper halves merge apart, each on just the chunks it needs.

use froth::prelude::*;
use std::ops::Range;

const CHUNK: usize = 1 << 16;

/// `CHUNK` keys, or fewer at the end of the data. It travels between ranks as plain bytes.
#[derive(Default)]
struct Chunk(Vec<u64>);

impl Pack for Chunk {
    fn pack(&self, out: &mut Vec<u8>) {
        out.extend(self.0.iter().flat_map(|key| key.to_le_bytes()));
    }

    fn unpack(bytes: &[u8]) -> Result<Self, Failure> {
        match bytes.as_chunks() {
            (keys, []) => Ok(Self(keys.iter().copied().map(u64::from_le_bytes).collect())),
            _ => Err(Failure::new("a chunk holds whole keys")),
        }
    }
}

type Chunks = Objects<Chunk>;

/// Some keys of some chunks, counted from the first key of the first.
type Run = (Range<usize>, In<Chunks>);

/// A run, as a kernel sees it.
type Keys<'a> = (Range<usize>, &'a [Chunk]);

fn nth((range, chunks): &Keys, index: usize) -> u64 {
    chunks[(range.start + index) / CHUNK].0[(range.start + index) % CHUNK]
}

fn keys(run: &Keys) -> impl Iterator<Item = u64> {
    (0..run.0.len()).map(|index| nth(run, index))
}

/// The keys `within` a run, on only the chunks that hold them.
fn narrowed((range, chunks): &Run, within: Range<usize>) -> Run {
    let (start, end) = (range.start + within.start, range.start + within.end);
    let used = if within.is_empty() { 0..0 } else { start / CHUNK..end.div_ceil(CHUNK) };
    (start % CHUNK..start % CHUNK + within.len(), chunks.slice(used))
}

/// Sorts this many keys. They start in the first chunks, and end there, or in the second ones if the flag says so.
type Sort = Kind<(usize, bool, InOut<Chunks>, InOut<Chunks>)>;
static SORT: Sort = Sort::new("sort")
    .extent(|&(count, ..)| count)
    .cpu(|_, (count, moves, here, there)| {
        let mut all: Vec<u64> = keys(&(0..count, here)).collect();
        all.sort_unstable();
        store(&all, if moves { there } else { here });
        Ok(())
    })
    .split(|s, (count, moves, here, there)| {
        if here.len() < 2 {
            return s.decline();
        }
        let half = here.len() / 2;
        let (low, high) = (half * CHUNK, count - half * CHUNK);
        s.submit(&SORT, (low, !moves, here.slice(..half), there.slice(..half)));
        s.submit(&SORT, (high, !moves, here.slice(half..), there.slice(half..)));
        let (from, to) = if moves { (here, there) } else { (there, here) };
        s.submit(&MERGE, ((0..low, from.slice(..half)), (0..high, from.slice(half..)), to));
    });

type Merge = Kind<(Run, Run, Out<Chunks>)>;
static MERGE: Merge = Merge::new("merge")
    .extent(|(a, b, _)| a.0.len() + b.0.len())
    .cpu(|_, (a, b, to)| {
        let mut all: Vec<u64> = keys(&a).chain(keys(&b)).collect();
        all.sort(); // It finds the two runs, and merges them in linear time.
        store(&all, to);
        Ok(())
    })
    .split(|s, (a, b, to)| {
        if to.len() < 2 {
            return s.decline();
        }
        let from_a = Object::<usize>::temp(s, to);
        s.submit(&COUNT, (to.len() / 2 * CHUNK, a.clone(), b.clone(), from_a));
        s.submit(&MERGE_HALVES, (from_a, a, b, to));
    });

/// Counts how many of the least keys of two runs come from the first.
type Count = Kind<(usize, Run, Run, Out<Object<usize>>)>;
static COUNT: Count = Count::new("count").cpu(|_, (least, a, b, from_a)| {
    let (mut low, mut high) = (least.saturating_sub(b.0.len()), least.min(a.0.len()));
    while low < high {
        let middle = low.midpoint(high);
        if nth(&a, middle) < nth(&b, least - middle - 1) { low = middle + 1 } else { high = middle }
    }
    *from_a = low;
    Ok(())
});

/// It is split only once the count is known.
type MergeHalves = Kind<(Peek<Object<usize>>, Run, Run, Out<Chunks>)>;
static MERGE_HALVES: MergeHalves = MergeHalves::new("merge halves").split(|s, (from_a, a, b, to)| {
    let half = to.len() / 2;
    let (i, j) = (*s.peek(from_a), half * CHUNK - s.peek(from_a));
    s.submit(&MERGE, (narrowed(&a, 0..i), narrowed(&b, 0..j), to.slice(..half)));
    s.submit(&MERGE, (narrowed(&a, i..a.0.len()), narrowed(&b, j..b.0.len()), to.slice(half..)));
});

fn store(keys: &[u64], to: &mut [Chunk]) {
    to.iter_mut().zip(keys.chunks(CHUNK)).for_each(|(chunk, keys)| chunk.0 = keys.to_vec());
}

/// Splits long tasks while cores may run short of work.
fn policy(offer: &Offer) -> Decision {
    let may_starve = offer.backlog(Processor::Cpu) < 2 * offer.workers(Processor::Cpu);
    if offer.extent() > 2 * CHUNK && may_starve { Decision::Split } else { Decision::Whole }
}

fn key(index: usize) -> u64 {
    (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) % 1_000_000_007
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let count: usize = std::env::args().nth(1).map_or(Ok(1_000_000), |text| text.parse())?;
    let rt = Runtime::builder().split_policy(policy).build()?;

    let chunks = count.div_ceil(CHUNK);
    let placement = Placement::blocks(1, 1).owners(move |chunk, _, ranks| chunk * ranks / chunks);
    let make = |chunk: &dyn Fn(usize) -> Chunk| Objects::from_fn(&rt, chunks, placement.clone(), |_| 8 * CHUNK, chunk);
    let data = make(&|chunk| Chunk((chunk * CHUNK..count.min((chunk + 1) * CHUNK)).map(key).collect()));
    let scratch = make(&|_| Chunk::default());

    rt.submit(&SORT, (count, false, &data, &scratch));

    let sorted: Vec<u64> = data.into_vec()?.into_iter().flat_map(|chunk| chunk.0).collect();
    let mut expected: Vec<u64> = (0..count).map(key).collect();
    expected.sort_unstable();
    assert!(sorted == expected, "the keys are not sorted");
    let stats = rt.stats()?;
    if rt.rank() == 0 {
        println!("sorted {count} keys in {} tasks, with {} messages", stats.tasks, stats.messages);
    }
    Ok(())
}
