//! A value for every index of a datum, kept as boxes in a tree of halves.

use crate::region::Region;
use smallvec::SmallVec;

/// A leaf with more boxes than this is halved.
const MOST_BOXES: usize = 12;

pub(super) struct BoxMap<T> {
    extent: Region,
    content: Content<T>,
}

enum Content<T> {
    /// They are disjoint, and cover the extent.
    Boxes(Vec<(Region, T)>),
    Halves(Box<[BoxMap<T>; 2]>),
}

impl<T: Copy + Default> BoxMap<T> {
    /// The default value, all over `whole`.
    pub fn new(whole: Region) -> Self {
        Self { extent: whole, content: Content::Boxes(vec![(whole, T::default())]) }
    }

    /// Calls `found` on each piece of `region` that has one value.
    pub fn visit(&self, region: &Region, found: &mut impl FnMut(Region, T)) {
        match &self.content {
            Content::Halves(halves) => {
                halves.iter().filter(|half| half.extent.overlaps(region)).for_each(|half| half.visit(region, found));
            }
            Content::Boxes(boxes) => {
                let pieces = boxes.iter().filter_map(|(held, value)| Some((held.intersection(region)?, *value)));
                pieces.for_each(|(piece, value)| found(piece, value));
            }
        }
    }

    pub fn pieces(&self, region: &Region) -> Vec<(Region, T)> {
        let mut pieces = Vec::new();
        self.visit(region, &mut |piece, value| pieces.push((piece, value)));
        pieces
    }

    pub fn set(&mut self, region: &Region, value: T) {
        let Some(region) = self.extent.intersection(region) else { return };
        match &mut self.content {
            Content::Halves(_) if region == self.extent => self.content = Content::Boxes(vec![(region, value)]),
            Content::Halves(halves) => halves.iter_mut().for_each(|half| half.set(&region, value)),
            Content::Boxes(boxes) => {
                let mut rests = SmallVec::<[_; 4]>::new();
                for (held, old) in boxes.extract_if(.., |(held, _)| held.overlaps(&region)) {
                    rests.extend(held.minus(&region).into_iter().map(|rest| (rest, old)));
                }
                boxes.extend(rests);
                boxes.push((region, value));
                if boxes.len() > MOST_BOXES {
                    self.content = Content::Halves(Box::new(halve(self.extent, boxes)));
                }
            }
        }
    }
}

/// Cuts along the axis that breaks fewer boxes, at a power of two, where tiles tend to end.
fn halve<T: Copy>(extent: Region, boxes: &[(Region, T)]) -> [BoxMap<T>; 2] {
    let side = |axis: usize| extent.end[axis] - extent.start[axis];
    let middle = |axis: usize| extent.start[axis] + side(axis).next_power_of_two() / 2;
    let broken = |axis: usize| {
        boxes.iter().filter(|(held, _)| (held.start[axis] + 1..held.end[axis]).contains(&middle(axis))).count()
    };
    let axis = (0..2).filter(|&axis| side(axis) > 1).min_by_key(|&axis| (broken(axis), u32::MAX - side(axis)));
    let axis = axis.expect("a single index is one box");
    let mut halves = [extent; 2];
    (halves[0].end[axis], halves[1].start[axis]) = (middle(axis), middle(axis));
    halves.map(|extent| {
        let inside = boxes.iter().filter_map(|(held, value)| Some((held.intersection(&extent)?, *value)));
        BoxMap { extent, content: Content::Boxes(inside.collect()) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    #[test]
    fn it_holds_what_an_array_would() {
        let mut random = SmallRng::seed_from_u64(1);
        for (rows, cols) in [(1, 1), (97, 1), (1, 64), (23, 41)] {
            let whole = Region::new(0..rows, 0..cols);
            let (mut map, mut array) = (BoxMap::<u32>::new(whole), vec![vec![0; cols]; rows]);
            for value in 1..400 {
                let [i, j] = [rows, cols].map(|side| {
                    let start = random.random_range(0..side);
                    start..side.min(start + random.random_range(1..=if value % 50 == 0 { side } else { 5 }))
                });
                array[i.clone()].iter_mut().for_each(|row| row[j.clone()].fill(value));
                map.set(&Region::new(i, j), value);
                let pieces = map.pieces(&whole);
                assert_eq!(pieces.iter().map(|(piece, _)| piece.area()).sum::<usize>(), rows * cols);
                for (piece, held) in pieces {
                    assert!(array[piece.range(0)].iter().all(|row| row[piece.range(1)].iter().all(|&x| x == held)));
                }
            }
        }
    }
}
