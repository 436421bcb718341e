//! A prompt with `{{variables}}`. It is split once, so a value is never read as a template.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prompt(Vec<Piece>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Piece {
    Text(String),
    Variable { name: String, line: usize },
}

impl Prompt {
    pub(super) fn parse(text: &str) -> Self {
        let (mut pieces, mut done) = (Vec::new(), 0);
        for (start, _) in text.match_indices('{') {
            let inside = text[start..]
                .strip_prefix("{{")
                .and_then(|rest| Some(rest.split_at(rest.find(['{', '}', '"', '\n'])?)));
            // JSON has quotes inside its braces, and stays text.
            if let Some((name, _)) = inside.filter(|(_, rest)| rest.starts_with("}}")) {
                let line = 1 + text[..start].matches('\n').count();
                pieces.extend([
                    Piece::Text(text[done..start].into()),
                    Piece::Variable { name: name.trim().into(), line },
                ]);
                done = start + name.len() + "{{}}".len();
            }
        }
        pieces.push(Piece::Text(text[done..].into()));
        Self(pieces)
    }

    /// Each with its line.
    pub fn variables(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Variable { name, line } => Some((name.as_str(), *line)),
            Piece::Text(_) => None,
        })
    }

    pub fn fill<'a>(&'a self, value_of: impl Fn(&str) -> &'a str) -> String {
        let pieces = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Variable { name, .. } => value_of(name),
        });
        pieces.collect::<String>().trim().to_owned()
    }
}
