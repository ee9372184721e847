//! Text that passes for a matrix, but may hold more than its values: numbers of rows or columns, or an empty column.
//!
//! What is nearly certain is taken off with a warning. What is as likely as not is an error. What is only possible is
//! read as it stands, with a warning.

use super::error::Fault;
use super::fields::{Separator, filled_width, is_name, is_whole};
use super::header::Role;
use super::heading::{is_count, same_name};
use super::layout::{IF_DENSE, Layout};
use super::lines::{COMMENT_MARKS, Lines};
use super::rows::Row;
use super::triplets::Triplets;

/// Names that programs and people give to a column of row numbers. `#,a,b` is a comment whose first name is empty.
const INDEX_NAMES: [&str; 13] =
    ["", "Unnamed: 0", "Unnamed: 0.1", "...1", "level_0", "index", "idx", "id", "row", "rowid", "no", "no.", "nr"];

/// What lines above the rows say, to settle an ambiguity.
#[derive(Default)]
pub(super) struct Declared {
    /// From `sep=;`, as spreadsheets know it.
    pub separator: Option<char>,
    /// From `# dense`.
    pub is_dense: bool,
}

impl Declared {
    pub fn read(lines: &mut Lines, first_row_line: u64) -> Result<Self, Fault> {
        let mut declared = Self::default();
        while lines.number() + 1 < first_row_line && lines.advance()? {
            let text = lines.text().to_ascii_lowercase();
            declared.separator = text.strip_prefix("sep=").and_then(|rest| rest.chars().next()).or(declared.separator);
            let comment = text.trim_start().strip_prefix(COMMENT_MARKS);
            declared.is_dense |= comment.is_some_and(|text| text.trim_matches([' ', '\t', ',', ';']) == "dense");
        }
        Ok(declared)
    }
}

pub(super) enum Verdict {
    /// The cells are the matrix, with these warnings.
    Values(Vec<Fault>),
    FirstRowIsHeader,
    FirstColumnIsNames,
    LastRowIsTotal(u64),
}

/// What all rows show. A program that writes `4.0` for a value writes `4` only for the number of a row or a column.
#[derive(Default)]
pub(super) struct Survey {
    rows: usize,
    /// The first row is 0, 1, 2 and so on.
    first_row_counts: bool,
    /// The first cell of the first row.
    origin: Option<u64>,
    /// The first cell of the last row, and whether any row has started as the one before it.
    last_start: String,
    repeats: bool,
    /// Rows whose first cell goes on counting from the origin.
    counted_rows: usize,
    rows_starting_whole: usize,
    /// Rows whose cells after the first all have a decimal mark or an exponent.
    rows_of_floats: usize,
    /// Rows in which some of those cells have one.
    rows_with_floats: usize,
    /// Rows after the first in which every cell has one.
    later_rows_all_floats: usize,
    rows_ending_empty: usize,
    /// Rows that start with a word, which is no value.
    named_rows: usize,
    total_line: Option<u64>,
    triplets: Triplets,
}

impl Survey {
    pub fn observe(&mut self, row: &Row) {
        let Some((&first, others)) = row.wanted.split_first() else { return };
        let is_float = |text: &&str| text.contains(['.', ',', 'e', 'E']);
        if self.rows == 0 {
            self.first_row_counts = first == "0" && is_count(row.wanted.iter().copied());
            self.origin = first.parse().ok().filter(|&origin| origin <= 1);
        }
        let number = self.origin.map(|origin| origin + self.rows as u64);
        self.counted_rows += usize::from(number.is_some() && first.parse().ok() == number);
        self.repeats |= first == self.last_start;
        first.clone_into(&mut self.last_start);
        self.rows_starting_whole += usize::from(is_whole(first));
        self.rows_of_floats += usize::from(others.iter().all(is_float));
        self.rows_with_floats += usize::from(others.iter().any(is_float));
        self.later_rows_all_floats += usize::from(self.rows > 0 && row.wanted.iter().all(is_float));
        self.rows_ending_empty += usize::from(filled_width(row.cells) + 1 == row.cells.len());
        self.named_rows += usize::from(is_name(&row.cells[0]));
        self.total_line = row.is_total().then_some(row.line);
        self.triplets.observe(&row.wanted);
        self.rows += 1;
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn judge(self, layout: &Layout, role: Role) -> Result<Verdict, Fault> {
        let mut warnings = Vec::new();
        if let Some(line) = self.total_line.filter(|_| self.rows > 1) {
            return Ok(Verdict::LastRowIsTotal(line));
        }
        if self.rows == 0 {
            return Ok(Verdict::Values(warnings));
        }
        if self.starts_with_header(layout, role, &mut warnings)? {
            return Ok(Verdict::FirstRowIsHeader);
        }
        match role {
            Role::Matrix => {
                warnings.extend(self.triplets.check(layout)?);
                self.check_row_names(layout)?;
                self.check_last_column(layout, &mut warnings)?;
            }
            // A first value that is no number passes for a title.
            Role::RightHandSide { rows, .. } if rows == self.rows + 1 && self.rows > 1 && layout.first_line > 1 => {
                let shape = format!("{} x {}", self.rows, layout.wanted.len());
                let cause = format!("the right-hand side is {shape} from here on, but the matrix has {rows} rows");
                return Err(Fault::new(layout.first_line, format!("{cause}; the lines above hold no row of numbers")));
            }
            Role::RightHandSide { .. } => {}
        }
        if self.starts_with_row_numbers(layout, role, &mut warnings)? {
            return Ok(Verdict::FirstColumnIsNames);
        }
        Ok(Verdict::Values(warnings))
    }

    /// pandas numbers columns that have no names.
    fn starts_with_header(&self, layout: &Layout, role: Role, warnings: &mut Vec<Fault>) -> Result<bool, Fault> {
        let (rows, columns) = (self.rows, layout.wanted.len());
        if !self.first_row_counts || layout.header_line.is_some() && layout.names.iter().any(|name| name == "0") {
            return Ok(false);
        }
        let are_others_floats = rows > 1 && self.later_rows_all_floats == rows - 1;
        let fault = |cause: &str| {
            let way_out = "if so, save without a header (`header=False`)";
            Fault::new(layout.first_line, format!("{cause} looks like column numbers: {way_out}; {IF_DENSE}"))
        };
        match role {
            Role::RightHandSide { rows: expected, .. } if rows == expected + 1 && !are_others_floats => {
                return Err(fault(&format!("the matrix has {expected} rows, one fewer, and this one")));
            }
            Role::RightHandSide { rows: expected, .. } => return Ok(rows == expected + 1),
            Role::Matrix if columns == 1 || rows == 1 => {}
            Role::Matrix if are_others_floats && rows != columns => return Ok(true),
            Role::Matrix if rows == columns + 1 && columns > 2 => return Err(fault("this row")),
            Role::Matrix if rows == columns && !are_others_floats => {}
            Role::Matrix => warnings.push(fault("this row is read as data, but it")),
        }
        Ok(false)
    }

    /// Without a header over them, names leave it open whether the first row is a header, such as `name,2020,2021`.
    fn check_row_names(&self, layout: &Layout) -> Result<(), Fault> {
        if layout.header_line.is_none() && self.named_rows > 0 && self.rows != layout.wanted.len() {
            let cause = "the rows start with names, which need a header above them whose first cell is empty";
            return Err(Fault::new(layout.first_line, cause));
        }
        Ok(())
    }

    /// Many programs end each row with a separator, and pandas writes a column of NaN so too.
    fn check_last_column(&self, layout: &Layout, warnings: &mut Vec<Fault>) -> Result<(), Fault> {
        let (rows, columns) = (self.rows, layout.wanted.len());
        if self.rows_ending_empty < rows || layout.header_line.is_some() || rows <= columns || columns == 1 {
            return Ok(());
        }
        let fault = |cause: String| Fault::new(layout.first_line, format!("{cause}: fill it in, or {IF_DENSE}"));
        if rows == columns + 1 {
            return Err(fault(format!("column {rows} of the {rows} x {rows} matrix is empty")));
        }
        warnings.push(fault(format!("column {} is empty, and is left out", columns + 1)));
        Ok(())
    }

    fn starts_with_row_numbers(&self, layout: &Layout, role: Role, warnings: &mut Vec<Fault>) -> Result<bool, Fault> {
        let (rows, columns) = (self.rows, layout.wanted.len());
        if columns == 1 || rows == 1 || self.rows_starting_whole < rows {
            return Ok(false);
        }
        let is_matrix = matches!(role, Role::Matrix);
        let (is_square, leaves_square) = (is_matrix && rows == columns, is_matrix && rows + 1 == columns);
        let (counts, are_others_floats) = (self.counted_rows == rows, self.rows_of_floats == rows);
        let name = layout.header_line.map(|_| &layout.names[layout.wanted[0]]);
        let is_index = name.is_some_and(|name| INDEX_NAMES.iter().any(|other| same_name(name, other)));
        let is_named_by_pandas = is_index && name.is_some_and(|name| name.starts_with("Unnamed"));
        // Between blanks, the name may be the first word of a title.
        let may_be_title = is_square && layout.separator == Separator::Blanks;
        if is_named_by_pandas || is_index && (leaves_square || counts && !may_be_title) {
            return Ok(true);
        }
        let fault = |cause: &str| {
            let way_out = "if so, save without them (`index=False` in pandas, `row.names=FALSE` in R)";
            Fault::new(layout.first_line, format!("the first column {cause} row numbers: {way_out}; {IF_DENSE}"))
        };
        // A file that has row names already has hardly a second column of them.
        let is_first = layout.wanted[0] == 0;
        let is_from_pandas = name.is_none() && self.origin == Some(0) && are_others_floats;
        let is_likely = match (leaves_square, counts) {
            (true, _) => are_others_floats || counts && rows > 2,
            (false, true) => is_first && !is_square && (is_from_pandas || columns == 2 && self.rows_with_floats > 0),
            (false, false) => is_index && !is_square,
        };
        if is_likely {
            return Err(fault("looks like"));
        }
        // Rows that were filtered or sorted keep their old numbers.
        let may_be =
            counts && (!is_square || are_others_floats) || name.is_none() && are_others_floats && !self.repeats;
        // R gives this name to the row numbers of a file that it has read.
        let is_named_by_r = counts && name.is_some_and(|name| name == "X");
        if may_be && is_first && rows > 2 || is_named_by_r {
            warnings.push(fault("is read as data, but it looks like"));
        }
        Ok(false)
    }
}
