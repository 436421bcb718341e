//! Adds to Python source, and changes nothing that is there.

/// Adds a method to the end of a class, unless the class has one of that name.
/// `None` if there is no such class.
pub(super) fn with_method(source: &str, class: &str, name: &str, body: &str) -> Option<String> {
    let lines = scan_lines(source);
    let is_header = |line: &str| {
        line.strip_prefix("class ")
            .and_then(|rest| rest.strip_prefix(class))
            .is_some_and(|rest| rest.starts_with(['(', ':', ' ']))
    };
    let start = lines.iter().position(|line| line.starts_outside_string && is_header(line.text))?;
    let is_past_class = |line: &&Line<'_>| {
        line.starts_outside_string
            && line.text.starts_with(|c: char| !c.is_whitespace() && !"#)]}".contains(c))
    };
    let class_lines: Vec<_> = lines[start + 1..].iter().take_while(|line| !is_past_class(line)).collect();
    if class_lines.iter().any(|line| line.starts_outside_string && defines(line.text, name)) {
        return Some(source.to_owned());
    }
    let is_body = |line: &&&Line<'_>| {
        !line.starts_outside_string || (!line.text.trim().is_empty() && !line.text.starts_with('#'))
    };
    let first_body_line = class_lines.iter().find(is_body)?.text;
    let (indent, end) = (
        &first_body_line[..first_body_line.len() - first_body_line.trim_start().len()],
        class_lines.iter().rfind(is_body)?.end,
    );
    let method: String =
        body.lines().map(|line| format!("{indent}{}\n", line.replace("    ", indent))).collect();
    let blank_lines = if source[..end].ends_with('\n') { "\n" } else { "\n\n" };
    Some(format!(
        "{}{}{}",
        &source[..end],
        with_line_endings_of(source, &format!("{blank_lines}{method}")),
        &source[end..]
    ))
}

/// Adds a function to the end of the file.
pub(super) fn with_function(source: &str, function: &str) -> String {
    let blank_lines = if source.ends_with('\n') { "\n\n" } else { "\n\n\n" };
    format!("{source}{}", with_line_endings_of(source, &format!("{blank_lines}{function}")))
}

fn with_line_endings_of(source: &str, addition: &str) -> String {
    if source.contains("\r\n") { addition.replace('\n', "\r\n") } else { addition.to_owned() }
}

fn defines(line: &str, name: &str) -> bool {
    let rest = line.trim_start().trim_start_matches("def ").trim_start();
    rest.strip_prefix(name).is_some_and(|rest| rest.trim_start().starts_with(['(', '=']))
}

struct Line<'a> {
    text: &'a str,
    /// The byte offset in the source at which the line ends.
    end: usize,
    /// It does not begin inside a string.
    starts_outside_string: bool,
}

fn scan_lines(source: &str) -> Vec<Line<'_>> {
    let (mut open_quote, mut end) = (None::<&str>, 0);
    let scan_line = |text| {
        let (starts_outside_string, mut rest): (_, &str) = (open_quote.is_none(), text);
        while let Some(next) = rest.chars().next() {
            let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| {
                rest.starts_with(quote) && open_quote.is_none_or(|open_quote| open_quote == *quote)
            });
            let skipped = match (quote, next) {
                (Some(quote), _) => {
                    open_quote = open_quote.xor(Some(quote));
                    quote.len()
                }
                (None, '#') if open_quote.is_none() => rest.len(),
                (None, '\\') => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
                _ => next.len_utf8(),
            };
            rest = &rest[skipped..];
        }
        end += text.len();
        Line { text, end, starts_outside_string }
    };
    source.split_inclusive('\n').map(scan_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_goes_after_the_last_one_in_the_files_own_style() {
        let before = "class A(B):\r\n\tdef old(self):  # it's\r\n\t\treturn '''\r\nclass C:\r\n    def new(self)'''\r\n";
        let after = "\r\n# Mine.\r\nX = 1\r\n";
        let add = |source: &str| with_method(source, "A", "new", "def new(self):\n    return 1").unwrap();
        let added = add(&format!("{before}{after}"));
        assert_eq!(added, format!("{before}\r\n\tdef new(self):\r\n\t\treturn 1\r\n{after}"));
        assert_eq!(add(&added), added);
        assert_eq!(with_method(before, "C", "new", ""), None);
    }
}
