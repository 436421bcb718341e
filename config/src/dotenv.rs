//! A literal `.env` parser: nothing is expanded, and no error quotes a value.

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Assignment {
    pub(crate) line: usize,
    pub(crate) name: String,
    pub(crate) value: String,
}

/// On failure, the line and the cause.
pub(crate) fn parse(text: &str) -> Result<Vec<Assignment>, (usize, String)> {
    let mut assignments = Vec::new();
    let mut lines = (1..).zip(text.lines());
    while let Some((line, content)) = lines.next() {
        let content = content.trim_start();
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        let (name, rest) = split_assignment(content).ok_or((line, "expected NAME=value".to_owned()))?;
        let value = match rest.trim_start().chars().next() {
            Some(quote @ ('"' | '\'')) => {
                read_quoted(quote, &rest.trim_start()[1..], lines.by_ref().map(|(_, text)| text))
                    .map_err(|cause| (line, format!("the value of {name} {cause}")))?
            }
            _ => without_comment(rest).trim().to_owned(),
        };
        assignments.push(Assignment { line, name: name.to_owned(), value });
    }
    Ok(assignments)
}

fn split_assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name = name
        .strip_prefix("export")
        .filter(|rest| rest.starts_with(char::is_whitespace))
        .unwrap_or(name)
        .trim();
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    if is_name { Some((name, value)) } else { None }
}

/// A `#` starts a comment only after white space, so `pa#word` is whole.
fn without_comment(value: &str) -> &str {
    let start = value.match_indices('#').find(|&(at, _)| value[..at].ends_with(char::is_whitespace));
    start.map_or(value, |(at, _)| &value[..at])
}

/// Reads up to the closing quote, which may be on a later line.
fn read_quoted<'a>(
    quote: char,
    first: &'a str,
    more: impl Iterator<Item = &'a str>,
) -> Result<String, &'static str> {
    const UNCLOSED: &str = "has no closing quote";
    let mut value = String::new();
    for (index, line) in std::iter::once(first).chain(more).enumerate() {
        // A forgotten quote must not swallow the next setting, which may be a secret.
        if index > 0
            && split_assignment(line).is_some_and(|(name, _)| name.contains("__") || name.ends_with("_KEY"))
        {
            return Err(UNCLOSED);
        }
        let mut chars = line.chars();
        while let Some(c) = chars.next() {
            if c == quote {
                let rest = chars.as_str().trim_start();
                if rest.is_empty() || rest.starts_with('#') {
                    return Ok(value);
                }
                return Err("goes on after its closing quote; use the other kind of quote");
            }
            let escaped = match (quote, c, chars.clone().next()) {
                ('"', '\\', Some('n')) => Some('\n'),
                ('"', '\\', Some(literal @ ('"' | '\\' | '$'))) => Some(literal),
                _ => None,
            };
            if escaped.is_some() {
                chars.next();
            }
            value.push(escaped.unwrap_or(c));
        }
        value.push('\n');
    }
    Err(UNCLOSED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_typed() {
        for (line, value) in [
            ("A=plain", "plain"),
            ("export A=1", "1"),
            ("\texport\tA \t=\t two words \t", "two words"),
            ("A=pa$word9#x", "pa$word9#x"),
            ("A=#1", "#1"),
            ("A=${HOME}", "${HOME}"),
            ("A=It's a $5 bet, Zoë", "It's a $5 bet, Zoë"),
            ("A=b=c==", "b=c=="),
            (r#"A=["x","y"]"#, r#"["x","y"]"#),
            (r"A=C:\new", r"C:\new"),
            ("A=8000 # the port", "8000"),
            ("A= # unset", ""),
            ("A = 'a # b \\n' # note", "a # b \\n"),
            (r#"A="say \"hi\"\nnow \d""#, "say \"hi\"\nnow \\d"),
            ("A=\"two\n\nparagraphs\"", "two\n\nparagraphs"),
        ] {
            let expected = Assignment { line: 3, name: "A".into(), value: value.into() };
            assert_eq!(parse(&format!("# comment\n\n{line}")), Ok(vec![expected]), "{line}");
        }
    }

    #[test]
    fn any_quoted_value_comes_back_and_no_text_panics() {
        let mut random = fastrand::Rng::with_seed(11);
        let alphabet: Vec<_> = "aA1 \t\n\"'\\$#=é{}n".chars().collect();
        for _ in 0..5000 {
            let value: String =
                (0..random.usize(..12)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let quoted = value.replace('\\', "\\\\").replace('"', "\\\"");
            let read = parse(&format!("A=\"{quoted}\"\nB=1")).unwrap();
            assert_eq!((&read[0].value, read.len()), (&value, 2));
            let lines = 1 + value.matches('\n').count();
            assert!(parse(&format!("A={value}")).err().is_none_or(|(line, _)| line <= lines), "{value:?}");
        }
    }

    #[test]
    fn errors_give_the_line_and_never_a_value() {
        for (text, line) in [
            ("A=1\nhunter2", 2),
            ("A=1\nmy hunter2=x", 2),
            ("A=\"hunter2", 1),
            ("A='it's hunter2'", 1),
            ("A=\"open\nCAESAR_HA__TOKEN=hunter2\"", 1),
        ] {
            let (at, cause) = parse(text).unwrap_err();
            assert!(at == line && !cause.contains("hunter2"), "{text}: {at} {cause}");
        }
    }
}
