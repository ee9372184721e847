//! Tables of points, as people save them.

use froth::io::{self, Table};
use froth::ndarray::array;

use crate::support::{Scratch, assert_contains};

fn read(content: impl AsRef<[u8]>) -> Result<Table, io::Error> {
    Table::read(Scratch::new().file("points.csv", content), &["x", "y", "sea_level"])
}

#[test]
fn every_spelling_gives_the_same_table() {
    for content in [
        "x,y,sea_level\n1.5,-2,1200\n3,4.25,6\n",
        "\u{feff}\"Sea Level\", \"note\", \"Y\", \"X \"\r\n1200, \"a, \"\"b\"\"\r\nc\", -2, 1.5\r\n\r\n6,5\" nail,4.25,3\r\n,,,",
        "sep=;\nx;y;sea_level;\n1,5;-2;1200;\n3;4,25;6;\n",
        "x;y;sea_level\n1,5;\u{2212}2;1.200,0\n3;4,25;6\n",
        "x;y;sea_level\n1,5;-2;1\u{a0}200\n3;4,25;6\n",
        "x,y,sea_level\n\"1,5\",-2,1200\n3,\"4,25\",6\n",
        "x,y,sea_level\n1.5,-2,\"1,200.0\"\n3,4.25,6\n",
        "x\ty\tnote\tsea_level\r1.5\t-2\t\t1200\r3\t4.25\ta b\t6",
        "  x    y  sea_level\n 1.5  -2  1.2e3\n   \n 3\t4.25  6 \n",
        "x y sea_level\n1,5 -2 1200\n3 4,25 6\n",
        "Survey of 2024, part 3\n\nx|y|sea_level\n1.5|-2|1200\n3|4.25|6\n",
        "sea_level y x\nx,y,sea_level\n1.5,-2,1200\n3,4.25,6\n",
        "# x y sea_level\n1.5, -2, 1200\n3, 4.25, 6\n",
        "#x,y,sea_level\n# sea_level y and x are in metres\n1.5 -2 1200\n# a break\n3 4.25 6\n",
        "#\tx\ty\tsea_level\n1,5;-2;1200\n3;4,25;6\n",
        "#,x,y,sea_level\n1,1.5,-2,1200\n2,3,4.25,6\n",
        ",x,y,sea_level\n0,1.5,-2,1200\n1,3,4.25,6\n",
        "\"x\" \"y\" \"sea_level\"\n\"1\" 1.5 -2 1200\n\"2\" 3 4.25 6\n",
        "x,y,sea_level\nkm,km,mm\n1.5,-2,1200\nx,y,sea_level\n3,4.25,6\n",
        "site,x,y,sea_level,note\nA,1.5,-2,1200\nB,3,4.25,6,NA\nTotal,4.5,2.25,1206,\n",
        "x y sea_level\n1 1.5 -2 1200\n2 3 4.25 6\n",
        "\"x\",\"y\",\"sea_level\"\n\"1\",1.5,-2,1200\n\"2\",3,4.25,6\n",
        "\"n\" \"x\" \"y\" \"sea_level\"\n\"1\" a 1.5 -2 1200\n\"2\" b 3 4.25 6\n\"3\" Total 4.5 2.25 1206\n",
        "\"x\",\"y\",\"sea_level\"\n\"7\",1.5,-2,1200\n\"3\",3,4.25,6\n",
        "X,x,y,sea_level\n0,1.5,-2,1200\n0,3,4.25,6\n",
    ] {
        let table = read(content).unwrap_or_else(|error| panic!("{error}\n{content}"));
        assert_eq!(table.values(), array![[1.5, -2.0, 1200.0], [3.0, 4.25, 6.0]], "{content}");
        assert!(table.incomplete_lines().is_empty(), "{content}");
    }
}

#[test]
fn rows_with_a_missing_value_are_counted() {
    let table =
        read("x,y,sea_level,other\n1,2,NA,0\n1,2,3,NA\n,2,3,0\n#N/A,2,3,0\n\n4,5,6,\n1,NaN,3,0\n1,2\n").unwrap();
    assert_eq!(table.values(), array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!(table.lines(), [3, 7]);
    assert_eq!(table.incomplete_lines(), [2, 4, 5, 8, 9]);
    assert_contains(&table.warnings()[0], "skipped 5 rows with a missing value (lines 2, 4, 5, 8, 9)");
}

#[test]
fn a_comment_that_could_be_a_row_gets_a_warning() {
    let table = read("station,x,y,sea_level\n#12,1,2,3\n# a remark\nB,4,5,6\n").unwrap();
    assert_eq!((table.lines(), table.warnings().len()), (&[4][..], 1));
    assert_contains(&table.warnings()[0], "skipped 1 row marked as a comment (line 2)");
}

#[test]
fn other_columns_settle_a_decimal_comma() {
    assert_eq!(read("x;y;sea_level\n1,234;0,5;1\n").unwrap().values(), array![[1.234, 0.5, 1.0]]);
    assert_eq!(read("x;y;sea_level\n1.234;5;1\n").unwrap().values(), array![[1.234, 5.0, 1.0]]);
}

#[test]
fn ambiguous_and_bad_tables_name_the_line_and_the_cause() {
    for (content, message) in [
        ("Title\nx,y,depth\n1,2,3\n", "line 2: no column is named `sea_level`; the header has `x`, `y`, `depth`"),
        ("1,2,3\n", "needs a header"),
        ("x,y,sea_level\n", "no rows"),
        ("x,y,sea_level\n1,2,\n", "has a missing value"),
        ("x,y,x,sea_level\n1,2,3,4\n", "line 1: `x` is ambiguous: it names columns 1 and 3"),
        ("x,y,sea_level\n1,5,2,5,3\n", "line 2: the row has 5 cells, but the header has 3"),
        ("x y sea_level age\n1 2 3 4\n1 3 4\n", "line 3: the row has 3 cells"),
        ("x,y,sea_level\n1,2,3\n1,about 2,3\n", "line 3: column `y`: `about 2` is not a number"),
        ("x,y,sea_level\n1,2,3\n#DIV/0!,2,3\n", "line 3: column `x`"),
        ("x,y,sea_level\n1,2,3\ninf,2,3\n", "line 3: column `x`: the value `inf` is infinite"),
        ("x;y;sea_level\n1;2;1,200\n", "line 2: `1,200` is ambiguous"),
        ("x;y;sea_level\n0,5;2;1.200\n", "line 2: `1.200` is ambiguous"),
        ("x;y;sea_level\n1.5;2;3\n2,5;2;3\n", "line 3: `2,5` has a decimal comma, but `1.5` on line 2"),
        ("x,y,sea_level\n1,2,3\n1,2,\"3\n4,5,6\n", "line 3: a quote is never closed"),
    ] {
        assert_contains(read(content).unwrap_err(), message);
    }
}

#[test]
fn names_are_read_in_any_encoding() {
    let text = "H\u{f6}he;b\n1\u{a0}200,5;2\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    let latin1 = text.chars().map(|c| c as u8).collect();
    for content in [Vec::from(text), latin1, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let table = Table::read(Scratch::new().file("t.csv", content), &["h\u{f6}he"]).unwrap();
        assert_eq!(table.values(), array![[1200.5]]);
    }
    let table = Table::read(Scratch::new().file("t.csv", b"Price \x80;b\n3;2\n"), &["Price \u{20ac}"]).unwrap();
    assert_eq!(table.values(), array![[3.0]]);
}

#[test]
fn written_names_stay_text() {
    let (scratch, names) = (Scratch::new(), ["a,b", "say \"c\""]);
    io::write_table(scratch.path("t.csv"), &names, array![[0.1, 1e-20], [1.0, f64::NAN]].view()).unwrap();
    let table = Table::read(scratch.path("t.csv"), &names).unwrap();
    assert_eq!((table.values(), table.incomplete_lines()), (array![[0.1, 1e-20]].view(), &[3][..]));
}
