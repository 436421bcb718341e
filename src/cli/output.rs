//! Printing.

use std::io::{ErrorKind, Write, stdout};

/// Like `println!`, but safe for untrusted text: see [`print`].
macro_rules! print_line {
    ($($format:tt)*) => { $crate::cli::output::line(&format!($($format)*)) };
}

pub(super) fn line(text: &str) {
    print(&format!("{text}\n"));
}

/// Prints with no newline. Control characters are escaped, so that no model or device can drive the terminal.
/// A closed pipe ends the command quietly, as `| head` expects.
pub(super) fn print(text: &str) {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => safe.push(c),
            _ if c.is_control() => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => safe.push(c),
        }
    }
    if let Err(error) = write!(stdout(), "{safe}").and_then(|()| stdout().flush()) {
        std::process::exit((error.kind() != ErrorKind::BrokenPipe).into());
    }
}

pub(super) fn json(value: &impl serde::Serialize) {
    line(&serde_json::json!(value).to_string());
}

/// Pads each column to its widest cell, up to 60 characters. A longer cell is not cut.
pub(super) fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = std::iter::once(heading.map(String::from)).chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60);
    let widths: [usize; N] = std::array::from_fn(width);
    for row in &rows {
        line(
            row.iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:width$}  "))
                .collect::<String>()
                .trim_end(),
        );
    }
}
