//! The file that keeps models from one run to the next. Whatever goes wrong with it, the run goes on without.

use super::{Samples, Table};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::io::{Read, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// It changes with the priors, which samples are multiples of.
const VERSION: u32 = 1;
const MOST_BYTES: u64 = 1 << 20;

/// How far from the prior a measurement can be.
pub(super) const PLAUSIBLE: RangeInclusive<f64> = 1e-4..=1e9;

#[derive(Serialize, Deserialize)]
struct Contents<'a> {
    version: u32,
    models: Cow<'a, Table>,
}

pub(crate) struct Cache(PathBuf);

impl Cache {
    pub fn at(file: PathBuf) -> Self {
        Self(file)
    }

    /// This host's file in the user's cache folder. Unoptimized builds have their own.
    pub fn of_host(host: &str) -> Option<Self> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let folder = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?;
        let host: String = host.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '-').collect();
        let profile = if cfg!(debug_assertions) { "-debug" } else { "" };
        Some(Self(folder.join(format!("froth/models-{VERSION}-{host}{profile}.json"))))
    }

    pub(super) fn load(&self) -> Option<Table> {
        let mut text = Vec::new();
        self.0.is_file().then_some(())?;
        std::fs::File::open(&self.0).ok()?.take(MOST_BYTES).read_to_end(&mut text).ok()?;
        let Contents { version, models } = serde_json::from_slice(&text).ok()?;
        let is_sound = |Samples(factors): &Samples| {
            factors.len() <= Samples::KEPT && factors.iter().all(|&factor| PLAUSIBLE.contains(&factor.into()))
        };
        (version == VERSION && models.values().flat_map(|sizes| sizes.values()).all(is_sound))
            .then(|| models.into_owned())
    }

    /// Replaces the file whole, so that ranks and other programs can share it.
    pub(super) fn store(&self, table: &Table) {
        let write = || {
            let folder = self.0.parent().filter(|_| self.0.is_file() || !self.0.exists())?;
            std::fs::create_dir_all(folder).ok()?;
            let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
            let text = serde_json::to_vec(&Contents { version: VERSION, models: Cow::Borrowed(table) }).ok()?;
            file.write_all(&text).ok()?;
            file.persist(&self.0).ok()
        };
        write();
    }
}
