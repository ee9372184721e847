//! The boxes of a datum that hold no value, because the task that was to write them failed or was skipped.

use crate::error::Error;
use crate::region::Region;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

/// The task graph orders the calls on any one box, so the flag needs no ordering of its own.
#[derive(Default)]
pub(crate) struct Poison {
    any: AtomicBool,
    boxes: Mutex<Vec<(Region, Error)>>,
}

impl Poison {
    #[inline]
    pub fn is_clean(&self) -> bool {
        !self.any.load(Ordering::Relaxed)
    }

    pub fn within(&self, region: &Region) -> Vec<(Region, Error)> {
        if self.is_clean() {
            return Vec::new();
        }
        self.boxes.lock().iter().filter_map(|(bad, error)| Some((bad.intersection(region)?, error.clone()))).collect()
    }

    /// The earliest error that spoilt any of `region`.
    pub fn cause(&self, region: &Region) -> Option<Error> {
        Error::earliest(self.within(region).into_iter().map(|(_, error)| error))
    }

    pub fn mark(&self, region: Region, error: &Error) {
        self.replace(&region, Some(error));
    }

    pub fn clear(&self, region: &Region) {
        if !self.is_clean() {
            self.replace(region, None);
        }
    }

    fn replace(&self, region: &Region, error: Option<&Error>) {
        let mut boxes = self.boxes.lock();
        let cut: Vec<_> = boxes.extract_if(.., |(bad, _)| bad.overlaps(region)).collect();
        for (bad, cause) in cut {
            boxes.extend(bad.minus(region).into_iter().map(|rest| (rest, cause.clone())));
        }
        boxes.extend(error.map(|error| (*region, error.clone())));
        self.any.store(!boxes.is_empty(), Ordering::Relaxed);
    }
}
