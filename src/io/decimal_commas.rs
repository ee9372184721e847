//! Whether lines such as `1,5` are one column with decimal commas, or two columns.

use super::ambiguity::Declared;
use super::error::{Fault, quote};
use super::fields::{Separator, words};
use super::header::Role;
use super::layout::Layout;
use super::lines::Lines;
use super::number::{DecimalMark, Reading};

const ONE_COLUMN: Separator = Separator::Char(';');
const TWO_COLUMNS: Separator = Separator::Char(',');

const WAY_OUT: &str = "start the file with the line `sep=;` for one column, or `sep=,` for two";

/// What the rows show, where each could be one number.
#[derive(Default)]
struct Signs {
    /// The header, if it has one.
    header: String,
    first_row: String,
    rows: usize,
    rows_with_point: usize,
    /// The first row that has no comma.
    lone_line: Option<u64>,
    /// No program writes the whole numbers of `1,05` or `-0,5`.
    has_impossible_integer: bool,
    /// Programs write `2,0`, but end no longer fraction in 0, unless they give all the same length.
    has_trailing_zero: bool,
    /// Rows with 0 or 1 on each side of the comma, as unit vectors have.
    binary_rows: usize,
    /// Rows that end in `,0` or `,5`.
    round_rows: usize,
    /// The digits after the comma, at least and at most.
    digits: Option<(usize, usize)>,
}

/// The separator to read by, with any warning, if the first row has a comma and each row could be one number.
pub(super) fn settle(
    lines: &mut Lines,
    layout: &Layout,
    declared: &Declared,
    role: Role,
) -> Result<Option<(Separator, Option<Fault>)>, Fault> {
    let Some(signs) = Signs::read(lines, layout)? else { return Ok(None) };
    let fault = |cause: &str| Fault::new(layout.first_line, format!("{} {cause}: {WAY_OUT}", quote(&signs.first_row)));
    let ambiguous = || fault("is ambiguous, as it may be one number with a decimal comma, or two numbers");
    let warning = || fault("is read as two numbers, but it may be one with a decimal comma");
    let (least, most) = signs.digits.unwrap_or_default();
    // In a name such as `Load, kN` a blank follows the comma.
    let has_two_names = signs.header.contains(',') && !signs.header.contains(", ");
    let mark = match role {
        Role::RightHandSide { mark, .. } => mark,
        Role::Matrix => None,
    };
    let are_digits_plain = signs.binary_rows == signs.rows || mark == Some(DecimalMark::Point) && most == 1;
    let suits_whole_numbers =
        signs.has_trailing_zero && least < most || are_digits_plain && signs.round_rows < signs.rows;
    Ok(Some(match (declared.separator, role) {
        (Some(','), _) => (TWO_COLUMNS, None),
        (Some(_), _) => (ONE_COLUMN, None),
        _ if signs.header.trim_start_matches('"').starts_with(',') => (TWO_COLUMNS, None),
        _ if signs.has_impossible_integer || mark == Some(DecimalMark::Comma) && !has_two_names => (ONE_COLUMN, None),
        (_, Role::RightHandSide { .. }) if signs.lone_line.is_some() && !has_two_names => (ONE_COLUMN, None),
        (_, Role::Matrix) if signs.lone_line.is_some() => {
            let cause = format!(
                "the row has 1 values, but that of line {} has 2; \
                 if the commas are decimal marks, start the file with the line `sep=;`",
                layout.first_line
            );
            return Err(Fault::new(signs.lone_line, cause));
        }
        _ if has_two_names => (TWO_COLUMNS, None),
        (_, Role::Matrix) if signs.rows_with_point == signs.rows => (TWO_COLUMNS, None),
        (_, Role::Matrix) => (TWO_COLUMNS, (signs.rows > 2 && most > 1 && !signs.has_trailing_zero).then(warning)),
        (_, Role::RightHandSide { rows, .. }) if rows != signs.rows => (TWO_COLUMNS, None),
        _ if suits_whole_numbers => (TWO_COLUMNS, Some(warning())),
        _ => return Err(ambiguous()),
    }))
}

impl Signs {
    fn read(lines: &mut Lines, layout: &Layout) -> Result<Option<Self>, Fault> {
        let mut signs = Self::default();
        while lines.advance_to_content()? {
            let text = lines.text().trim();
            if Some(lines.number()) == layout.header_line {
                signs.header = text.to_owned();
            }
            if lines.number() < layout.first_line || words(text).next().is_none() {
                continue;
            }
            if signs.rows == 0 {
                signs.first_row = text.to_owned();
            }
            let has_empty_cell = text.starts_with(',') || text.ends_with(',');
            if !signs.first_row.contains(',') || has_empty_cell || Reading::of(text).is_none() {
                return Ok(None);
            }
            signs.rows += 1;
            signs.rows_with_point += usize::from(text.contains('.'));
            let Some((whole, fraction)) = text.split_once(',') else {
                signs.lone_line.get_or_insert(lines.number());
                continue;
            };
            let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
            signs.has_impossible_integer |= digits > 1 && fraction.starts_with('0') || whole == "-0";
            signs.has_trailing_zero |= digits > 1 && fraction[..digits].ends_with('0');
            signs.binary_rows += usize::from([whole, fraction].iter().all(|side| matches!(*side, "0" | "1")));
            signs.round_rows += usize::from(matches!(fraction, "0" | "5"));
            signs.digits =
                Some(signs.digits.map_or((digits, digits), |(least, most)| (least.min(digits), most.max(digits))));
        }
        Ok((signs.rows > 0).then_some(signs))
    }
}
