//! Adds to Python source, and changes nothing that is there.

/// Adds a method to the end of a class, unless the class has one of that name. `None` if there is no such class.
pub(super) fn with_method(source: &str, class: &str, name: &str, body: &str) -> Option<String> {
    let lines = code_lines(source);
    let is_header = |line: &str| {
        line.strip_prefix("class ")
            .and_then(|rest| rest.strip_prefix(class))
            .is_some_and(|rest| rest.starts_with(['(', ':', ' ']))
    };
    let start = lines.iter().position(|line| line.is_code && is_header(line.text))?;
    let is_outside = |line: &&Line<'_>| {
        line.is_code && line.text.starts_with(|c: char| !c.is_whitespace() && !"#)]}".contains(c))
    };
    let inside: Vec<_> = lines[start + 1..].iter().take_while(|line| !is_outside(line)).collect();
    if inside.iter().any(|line| line.is_code && defines(line.text, name)) {
        return Some(source.to_owned());
    }
    let is_body =
        |line: &&&Line<'_>| !line.is_code || (!line.text.trim().is_empty() && !line.text.starts_with('#'));
    let first = inside.iter().find(is_body)?.text;
    let (indent, end) = (&first[..first.len() - first.trim_start().len()], inside.iter().rfind(is_body)?.end);
    let method: String =
        body.lines().map(|line| format!("{indent}{}\n", line.replace("    ", indent))).collect();
    let gap = if source[..end].ends_with('\n') { "\n" } else { "\n\n" };
    Some(format!("{}{}{}", &source[..end], in_style_of(source, &format!("{gap}{method}")), &source[end..]))
}

/// Adds a function to the end of the file.
pub(super) fn with_function(source: &str, function: &str) -> String {
    let gap = if source.ends_with('\n') { "\n\n" } else { "\n\n\n" };
    format!("{source}{}", in_style_of(source, &format!("{gap}{function}")))
}

fn in_style_of(source: &str, addition: &str) -> String {
    if source.contains("\r\n") { addition.replace('\n', "\r\n") } else { addition.to_owned() }
}

fn defines(line: &str, name: &str) -> bool {
    let rest = line.trim_start().trim_start_matches("def ").trim_start();
    rest.strip_prefix(name).is_some_and(|rest| rest.trim_start().starts_with(['(', '=']))
}

struct Line<'a> {
    text: &'a str,
    end: usize,
    /// It does not begin inside a string.
    is_code: bool,
}

fn code_lines(source: &str) -> Vec<Line<'_>> {
    let (mut open, mut end) = (None::<&str>, 0);
    let read = |text| {
        let (is_code, mut rest): (_, &str) = (open.is_none(), text);
        while let Some(next) = rest.chars().next() {
            let quote = ["\"\"\"", "'''", "\"", "'"]
                .into_iter()
                .find(|quote| rest.starts_with(quote) && open.is_none_or(|open| open == *quote));
            let skipped = match (quote, next) {
                (Some(quote), _) => {
                    open = open.xor(Some(quote));
                    quote.len()
                }
                (None, '#') if open.is_none() => rest.len(),
                (None, '\\') => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
                _ => next.len_utf8(),
            };
            rest = &rest[skipped..];
        }
        end += text.len();
        Line { text, end, is_code }
    };
    source.split_inclusive('\n').map(read).collect()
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
