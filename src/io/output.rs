//! Output files, replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use froth_linalg::{Real, Scalar};
use ndarray::ArrayView2;
use num_complex::Complex64;
use tempfile::NamedTempFile;

use super::error::{Error, Fault};
use super::{grid, market, npy};

/// Writes a matrix in the format that the name gives: `.npy`, `.csv`, `.tsv` or `.txt` (tabs), and else Matrix Market.
///
/// Each may be followed by `.gz`. Values read back exactly.
pub fn write_matrix<T: Scalar>(path: impl AsRef<Path>, matrix: ArrayView2<T>) -> Result<(), Error> {
    let path = path.as_ref();
    let widen = |value: &T| Complex64::new(value.re().to_f64(), value.im().to_f64());
    let by_rows = matrix.iter().map(widen);
    replace_file(path, |out| match extension(path).0.as_str() {
        "npy" => npy::write(out, matrix.dim(), (T::IS_COMPLEX, size_of::<T>()), by_rows),
        "csv" => grid::write(out, matrix.ncols(), ',', T::IS_COMPLEX, by_rows),
        "tsv" | "txt" => grid::write(out, matrix.ncols(), '\t', T::IS_COMPLEX, by_rows),
        _ => market::write(out, matrix.dim(), T::IS_COMPLEX, matrix.t().into_iter().map(widen)),
    })
}

/// Writes CSV under a header of `names`, with an empty cell for NaN.
///
/// # Panics
/// If there is not one name for each column.
#[track_caller]
pub fn write_table(path: impl AsRef<Path>, names: &[&str], values: ArrayView2<f64>) -> Result<(), Error> {
    assert_eq!(names.len(), values.ncols(), "a table needs one name for each column");
    replace_file(path, |out| {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(names)?;
        for row in values.rows() {
            writer.write_record(row.iter().map(|x| if x.is_nan() { String::new() } else { format!("{x:?}") }))?;
        }
        writer.flush()
    })
}

/// Replaces a file with what `write` writes, gzipped if its name ends in `.gz`. On an error the old file stays.
///
/// A symbolic link is followed, and a device or a pipe is written to directly.
pub fn replace_file(path: impl AsRef<Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let path = path.as_ref();
    let fill = |file: &File| {
        if !extension(path).1 {
            return buffered(file, write);
        }
        let mut encoder = GzEncoder::new(file, Compression::default());
        buffered(&mut encoder, write)?;
        encoder.try_finish()
    };
    let result = draft(path).and_then(|draft| match draft {
        None => fill(&File::create(path)?),
        Some((draft, target)) => {
            fill(draft.as_file())?;
            draft.as_file().sync_all()?;
            draft.persist(target).map(drop).map_err(|error| error.error)
        }
    });
    result.map_err(|error| cannot_write(path, error))
}

/// Tells whether a file can be replaced, so that a long computation is not started in vain. It changes nothing.
pub fn check_writable(path: impl AsRef<Path>) -> Result<(), Error> {
    draft(path.as_ref()).map(drop).map_err(|error| cannot_write(path.as_ref(), error))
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

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Fault::new(None, format!("cannot write the file: {error}")).in_file(path)
}

/// The extension in lower case, and whether `.gz` follows it.
pub(super) fn extension(path: &Path) -> (String, bool) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let plain = name.strip_suffix(".gz").unwrap_or(&name);
    (plain.rsplit_once('.').map_or("", |(_, extension)| extension).to_owned(), plain.len() < name.len())
}
