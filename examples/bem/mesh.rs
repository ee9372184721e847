//! The triangles of a Gmsh, STL or OBJ file.

use std::error::Error;
use std::io::Cursor;
use std::path::Path;

use super::gmsh;
use super::triangle::Point;

/// Reads the corners of each triangle. Other polygons are cut into triangles.
pub fn read(path: &Path) -> Result<Vec<[Point; 3]>, String> {
    parse(path).map_err(|cause| format!("{}: {cause}", path.display()))
}

fn parse(path: &Path) -> Result<Vec<[Point; 3]>, Box<dyn Error>> {
    let bytes = std::fs::read(path)?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let triangles = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        _ if bytes.is_empty() => return Err("the file is empty".into()),
        _ if bytes.trim_ascii_start().starts_with(b"$") => gmsh::parse(bytes)?,
        Some("stl") => stl(bytes).map_err(|cause| format!("the STL file is truncated or malformed: {cause}"))?,
        Some("obj") => obj(bytes).map_err(|cause| format!("the OBJ file is malformed: {cause}"))?,
        _ => {
            return Err(
                "expected a Gmsh file, which starts with $MeshFormat, or a name that ends in .stl or .obj".into()
            );
        }
    };
    if triangles.is_empty() {
        return Err("the mesh has no triangles: it needs the surface, not only the volume".into());
    }
    match triangles.iter().position(|corners| !corners.as_flattened().iter().all(|x| x.is_finite())) {
        Some(index) => Err(format!("triangle {} has a coordinate that is not finite", index + 1).into()),
        None => Ok(triangles),
    }
}

fn stl(bytes: &[u8]) -> std::io::Result<Vec<[Point; 3]>> {
    let mut bytes = bytes.to_vec();
    // Many binary files start with `solid` as text files do, so only their length tells them apart.
    let count = bytes.get(80..).and_then(<[u8]>::first_chunk).map(|&count| u64::from(u32::from_le_bytes(count)));
    if count.is_some_and(|count| 84 + 50 * count == bytes.len() as u64) {
        bytes[..80].fill(0);
    } else if bytes.trim_ascii_start().get(..5).is_some_and(|word| word.eq_ignore_ascii_case(b"solid")) {
        // The parser takes lower case only, and insists on a name.
        bytes = format!("solid {}", text(&bytes.trim_ascii_start()[5..]).to_ascii_lowercase()).into();
    }
    let mut reader = Cursor::new(bytes);
    let triangles = stl_io::create_stl_reader(&mut reader)?;
    triangles.map(|triangle| Ok(triangle?.vertices.map(|corner| corner.0.map(f64::from)))).collect()
}

fn obj(bytes: &[u8]) -> Result<Vec<[Point; 3]>, tobj::LoadError> {
    let options =
        tobj::LoadOptions { triangulate: true, ignore_points: true, ignore_lines: true, ..Default::default() };
    let (models, _) = tobj::load_obj_buf(&mut text(bytes).as_bytes(), &options, |_| Ok(Default::default()))?;
    let triangles = models.iter().flat_map(|tobj::Model { mesh, .. }| {
        let (points, _) = mesh.positions.as_chunks();
        mesh.indices.as_chunks().0.iter().map(|corners: &[u32; 3]| corners.map(|index| points[index as usize]))
    });
    Ok(triangles.collect())
}

/// Text as both parsers need it: UTF-8, with line feeds.
fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n")
}
