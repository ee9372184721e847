//! Saving data to a folder, and loading it.

use super::Runtime;
use crate::digest::Digest;
use crate::error::{Error, Failure, Result};
use crate::pack::{Pack, packed};
use crate::plan::TopLevel;
use crate::saves::{Catalog, Description, Folder, Item, Series, Shape, loading_tasks};
use crate::task::{Claim, Datum, Form, Task};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// A type of data that can be saved: matrices, tensors and objects.
#[doc(hidden)]
pub trait Savable: Datum {
    fn description() -> Description;
}

/// What a save or a checkpoint holds: data and plain values, each under a name. Every rank gives the same.
#[derive(Default)]
#[must_use]
pub struct Contents(Vec<(String, Description, Result<Claim, Vec<u8>>)>);

impl Contents {
    /// Holds nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a matrix, a tensor, an object or objects.
    ///
    /// # Panics
    /// If the name has been used.
    #[track_caller]
    pub fn data<D: Savable>(self, name: &str, data: &D) -> Self {
        self.with(name, D::description(), Ok(data.whole().input().claim(Form::Pieces)))
    }

    /// Adds a value of the program's own, such as the number of a step. That of rank 0 counts.
    ///
    /// # Panics
    /// If the name has been used.
    #[track_caller]
    pub fn value<T: Pack>(self, name: &str, value: &T) -> Self {
        self.with(name, Description::of::<T>(Shape::Value), Err(packed(value)))
    }

    #[track_caller]
    fn with(mut self, name: &str, holds: Description, item: Result<Claim, Vec<u8>>) -> Self {
        assert!(self.0.iter().all(|(other, ..)| other != name), "two things are saved as `{name}`");
        self.0.push((name.into(), holds, item));
        self
    }
}

/// A whole save or checkpoint, from which `Matrix::load`, `Objects::load` and [`value`](Self::value) take things by name.
///
/// Its manifests and the lengths of its files have been checked. The checksum of a chunk is checked as it is loaded.
#[derive(Clone)]
pub struct Saved(pub(super) Arc<Catalog>);

impl Saved {
    /// Opens the latest whole save in a folder, which all ranks see. Any number of ranks may have written it.
    pub fn open(rt: &Runtime, folder: impl AsRef<Path>) -> Result<Self> {
        let folder = Folder(folder.as_ref().into());
        rt.share_catalog(&folder, || {
            let saves = folder.list().map_err(|failure| Error::new(format!("cannot load {failure}")))?;
            let latest = saves.iter().rfind(|(_, files)| files.are_whole()).or(saves.last_key_value());
            let (&save, files) =
                latest.ok_or_else(|| Error::new(format!("{} holds no save of froth", folder.0.display())))?;
            Ok(Catalog::read(&folder, save, files)??)
        })
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.0.folder.0
    }

    /// Whether it holds anything under this name.
    pub fn has(&self, name: &str) -> bool {
        self.0.has(name)
    }

    /// The plain value of this name.
    pub fn value<T: Pack>(&self, name: &str) -> Result<T> {
        let value = T::unpack(self.0.value(name, &Description::of::<T>(Shape::Value))?);
        value.map_err(|failure| Error::new(format!("cannot load `{name}` from {}: {failure}", self.folder().display())))
    }

    #[doc(hidden)]
    pub fn dim<D: Savable>(&self, name: &str) -> Result<&[usize]> {
        self.0.dim(name, &D::description())
    }

    /// Runs of objects that cover them all, each with its packed bytes.
    #[doc(hidden)]
    pub fn runs<D: Savable>(&self, name: &str) -> Result<Vec<(Range<usize>, u64)>> {
        self.0.runs(name, &D::description())
    }

    /// Submits the loading of `data`, which has the saved shape and, if it is a matrix, holds zeros.
    #[doc(hidden)]
    #[track_caller]
    pub fn fill<D: Savable>(&self, rt: &Runtime, name: &str, data: &D) -> Result<()> {
        let access = rt.access(data.whole().claim(Form::Pieces));
        let tasks = loading_tasks(&self.0, (name, &D::description()), &access.datum, rt.rank())?;
        let mut turn = rt.program.step("load", |digest| digest.with_text(name).with(access.datum.id.number()))?;
        turn.planner.overwritten(&access);
        tasks.for_each(|task| rt.enter_own(&mut turn, task));
        Ok(())
    }
}

impl Runtime {
    /// Saves data and values in a folder that all ranks see, and waits for that and for all other tasks.
    ///
    /// What the folder held from an earlier save is replaced whole, or not at all. Other files are left alone.
    #[track_caller]
    pub fn save(&self, folder: impl AsRef<Path>, contents: Contents) -> Result<()> {
        let folder = Folder(folder.as_ref().into());
        let (run, save) = self.begin_series(&folder)?;
        self.submit_save(&mut Series::new(&self.program.engine, folder.clone(), (run, save), None), contents);
        self.wait()?;
        let removed =
            (self.rank() == 0 && self.program.engine.settings.has_data).then(|| folder.remove_before(&[save]));
        self.agree(
            removed.and_then(Result::err).map(|failure| Error::new(format!("cannot remove an old save: {failure}"))),
        )
    }

    pub(super) fn agree(&self, own: Option<Error>) -> Result<()> {
        self.program.step("agree", |digest| digest)?.agree_on_error(own)
    }

    /// Gives every rank what `find` gives on rank 0.
    pub(super) fn find_on_first<T: Pack>(&self, find: impl FnOnce() -> T) -> Result<T> {
        Ok(T::unpack(&self.program.step("look in a folder", |digest| digest)?.broadcast(0, || packed(&find()))?)?)
    }

    /// Each rank may have its own path to the folder.
    pub(super) fn share_catalog(&self, folder: &Folder, read: impl FnOnce() -> Result<Catalog>) -> Result<Saved> {
        let mut catalog = self.find_on_first(read)??;
        catalog.folder = folder.clone();
        Ok(Saved(Arc::new(catalog)))
    }

    /// Makes a folder ready. Returns a name for this run, and the first number that no save there has.
    pub(super) fn begin_series(&self, folder: &Folder) -> Result<(u32, u64)> {
        self.agree(folder.prepare().err())?;
        self.find_on_first(|| {
            let first = folder.list().map(|saves| saves.keys().last().map_or(1, |last| last + 1));
            let first = first.map_err(|failure: Failure| Error::new(format!("cannot save to {failure}")))?;
            Ok((RandomState::new().hash_one(first) as u32, first))
        })?
    }

    #[track_caller]
    pub(super) fn submit_save(&self, series: &mut Series, Contents(contents): Contents) {
        let mut digest = Digest::default();
        let mut items = Vec::new();
        for (name, holds, item) in contents {
            digest = digest.with_text(&name);
            let item = match item {
                Ok(claim) => {
                    let access = self.access(claim);
                    assert!(!self.program.is_visited(&access), "`{name}` is in use by the callback of `visit_local`");
                    digest = digest.with(access.datum.id.number());
                    Item::Datum(access.datum)
                }
                Err(bytes) => Item::Value(bytes),
            };
            items.push((name, holds, item));
        }
        let engine = &self.program.engine;
        match self.program.step("save", |program| program.with(digest.0)) {
            Ok(mut turn) if engine.settings.has_data => {
                series.save(engine, items, |task| self.enter_own(&mut turn, task))
            }
            Ok(_) => {}
            // If the job has ended, the next call that can return the error does.
            Err(error) => assert!(engine.fatal().is_some(), "{error}"),
        }
    }

    /// Enters a task on this rank's own blocks, which needs no planning.
    fn enter_own(&self, turn: &mut super::program::Turn, mut task: Task) {
        task.place.index = self.program.place_index();
        turn.top.enter(task);
        turn.top.between_tasks(turn.planner.visited);
    }
}
