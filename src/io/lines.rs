//! Numbered lines of text, with any of the three line ends, in UTF-8 or Windows-1252, which includes Latin-1.

use std::io::BufRead;

use encoding_rs::WINDOWS_1252;

use super::error::Fault;

/// Bounds the memory that a file without line ends can take. A row of a million numbers fits.
pub(super) const LONGEST_LINE: usize = 32 << 20;

pub(super) struct Lines<'a> {
    reader: Box<dyn BufRead + 'a>,
    text: String,
    number: u64,
    has_end: bool,
    after_carriage_return: bool,
}

impl<'a> Lines<'a> {
    pub fn new(reader: Box<dyn BufRead + 'a>) -> Self {
        Self { reader, text: String::new(), number: 0, has_end: false, after_carriage_return: false }
    }

    /// The current line, without its end.
    pub fn text(&self) -> &str {
        self.text.trim_start_matches('\u{feff}')
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    /// Only the last line can lack its end, as it does if the file was cut short.
    pub fn has_end(&self) -> bool {
        self.has_end
    }

    pub fn fault(&self, cause: impl Into<String>) -> Fault {
        Fault::new(self.number.max(1), cause)
    }

    /// Moves to the next line, if there is one.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.clear();
        let number = self.number + 1;
        loop {
            let buffer = self.reader.fill_buf().map_err(|error| Fault::new(number, error.to_string()))?;
            if buffer.is_empty() {
                if bytes.is_empty() {
                    return Ok(false);
                }
                break;
            }
            if std::mem::take(&mut self.after_carriage_return) && buffer[0] == b'\n' {
                self.reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            bytes.extend_from_slice(&buffer[..length]);
            self.after_carriage_return = buffer.get(length) == Some(&b'\r');
            self.reader.consume(length + usize::from(end.is_some()));
            if bytes.len() > LONGEST_LINE {
                return Err(Fault::new(number, format!("the line is longer than {} MiB", LONGEST_LINE >> 20)));
            }
            self.has_end = end.is_some();
            if self.has_end {
                break;
            }
        }
        self.number = number;
        // Neither encoding marks a file, and a lossy reading would lose the name of a column such as `Höhe`.
        self.text = String::from_utf8(bytes).unwrap_or_else(|e| WINDOWS_1252.decode(e.as_bytes()).0.into_owned());
        Ok(true)
    }

    /// Moves to the next line that is neither blank nor a comment.
    pub fn advance_to_content(&mut self) -> Result<bool, Fault> {
        while self.advance()? {
            if !self.text().trim_start().is_empty() && !is_comment(self.text()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) const COMMENT_MARKS: [char; 2] = ['%', '#'];

/// A spreadsheet's error value in the first column starts a row, not a comment.
pub(super) fn is_comment(line: &str) -> bool {
    const ERROR_VALUES: [&str; 8] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"];
    let line = line.trim_start();
    line.starts_with(COMMENT_MARKS) && !ERROR_VALUES.iter().any(|value| line.starts_with(value))
}
