//! Output files, replaced whole or not at all.

use flate2::Compression;
use flate2::write::GzEncoder;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Replaces a file with what `write` writes, gzipped if its name ends in `.gz`. On an error the old file stays.
///
/// A symbolic link is followed, and a device or a pipe is written to directly.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let fill = |file: &File| {
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            return buffered(file, write);
        }
        let mut encoder = GzEncoder::new(file, Compression::default());
        buffered(&mut encoder, write)?;
        encoder.try_finish()
    };
    let Some((draft, target)) = draft(path)? else { return fill(&File::create(path)?) };
    fill(draft.as_file())?;
    draft.as_file().sync_all()?;
    draft.persist(target).map(drop).map_err(|error| error.error)
}

/// Tells whether a file can be replaced, and changes nothing. Returns its full name, unless it is a device or a pipe.
pub fn check_writable(path: &Path) -> io::Result<Option<PathBuf>> {
    Ok(draft(path)?.map(|(_, target)| target))
}

fn buffered(out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    write(&mut out)?;
    out.flush()
}

/// An empty file beside the target, with the permissions that the target is to have, and the target; or `None` for a
/// device or a pipe.
fn draft(path: &Path) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    let existing = fs::metadata(path).ok();
    match &existing {
        Some(metadata) if metadata.is_dir() => return Err(io::Error::other("it is a folder")),
        Some(metadata) if !metadata.is_file() => return Ok(None),
        _ => {}
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().filter(|folder| folder.is_dir());
    let folder = folder.ok_or_else(|| io::Error::other("its folder does not exist"))?;
    // Unlike a usual temporary file, this one gets the permissions of any new file.
    let draft = tempfile::Builder::new().prefix(".froth-").make_in(folder, |name| File::create_new(name))?;
    if let Some(metadata) = existing {
        draft.as_file().set_permissions(metadata.permissions())?;
    }
    Ok(Some((draft, target)))
}
