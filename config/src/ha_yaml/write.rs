//! Writes a [`Node`] as YAML that Home Assistant's rules read back as the same value.

use serde_json::Value as Json;

use super::{Kind, Node, scalar};

impl From<&Json> for Node {
    fn from(json: &Json) -> Self {
        let kind = match json {
            Json::Null => Kind::Null,
            Json::Bool(flag) => Kind::Bool(*flag),
            Json::Number(number) => {
                number.as_i64().map_or(Kind::Float(number.as_f64().unwrap_or_default()), Kind::Int)
            }
            Json::String(text) => Kind::Text(text.as_str().into()),
            Json::Array(items) => Kind::List(items.iter().map(Self::from).collect()),
            Json::Object(fields) => Kind::Map(
                fields.iter().map(|(key, field)| (Self::from(&key.as_str().into()), field.into())).collect(),
            ),
        };
        Self { kind, ..Self::default() }
    }
}

impl Node {
    pub fn to_yaml(&self) -> String {
        self.block_lines().unwrap_or_else(|| vec![self.scalar()]).join("\n") + "\n"
    }

    /// The lines of a map or a list. `None` if it is empty, or any other value.
    fn block_lines(&self) -> Option<Vec<String>> {
        let mut lines = Vec::new();
        for (key, value) in self.entries() {
            let (after_colon, body) = match (value.block_lines(), value.literal_lines()) {
                (Some(block), _) => (String::new(), block),
                (None, Some(literal)) => (" |-".into(), literal),
                (None, None) => (format!(" {}", value.scalar()), Vec::new()),
            };
            lines.push(format!("{}:{after_colon}", key.scalar()));
            lines.extend(body.iter().map(|line| format!("  {line}")));
        }
        if let Kind::List(items) = &self.kind {
            for item in items.iter() {
                let body = item.block_lines().unwrap_or_else(|| vec![item.scalar()]);
                let prefixes = std::iter::once("- ").chain(std::iter::repeat("  "));
                lines.extend(prefixes.zip(body).map(|(prefix, line)| format!("{prefix}{line}")));
            }
        }
        if lines.is_empty() { None } else { Some(lines) }
    }

    /// The lines of a multi-line text, if a `|-` block would preserve it exactly.
    fn literal_lines(&self) -> Option<Vec<String>> {
        let text = self.as_str().filter(|text| text.contains('\n') && text.trim() == *text)?;
        if text.chars().any(|c| c != '\n' && needs_escape(c)) {
            return None;
        }
        Some(text.split('\n').map(Into::into).collect())
    }

    fn scalar(&self) -> String {
        match &self.kind {
            Kind::Null | Kind::BlueprintInput(_) | Kind::Invalid(_) => "null".into(),
            Kind::Bool(flag) => flag.to_string(),
            Kind::Int(number) => number.to_string(),
            Kind::Float(number) if number.fract() == 0.0 => format!("{number:.1}"),
            Kind::Float(number) => number.to_string(),
            Kind::Text(text) if can_be_unquoted(text) => text.to_string(),
            Kind::Text(text) => quoted(text),
            Kind::List(_) => "[]".into(),
            Kind::Map(_) => "{}".into(),
        }
    }
}

/// Whether it stays this text without quotes.
fn can_be_unquoted(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_alphanumeric() || " _.,-/()'!?".contains(c))
        && matches!(scalar::resolve(text), Kind::Text(_))
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        _ if needs_escape(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;

    use super::*;
    use crate::ha_yaml::Loader;

    fn random_json(random: &mut fastrand::Rng, depth: u8) -> Json {
        const PIECES: [&str; 24] = [
            "on", "No", "null", "~", "1", "07:30", "1.5", " ", "\n", "\t", "#", ": ", "- ", "'", "\"", "\\",
            "é", "{{ x }}", "<<", "!secret", "\u{85}", "\u{feff}", "a", "---",
        ];
        let text = |random: &mut fastrand::Rng| {
            (0..random.u8(..5)).map(|_| PIECES[random.usize(..24)]).collect::<String>()
        };
        match random.u8(..if depth == 0 { 5 } else { 8 }) {
            0 => [json!(null), json!(true), json!(-7), json!(2.0), json!(1e21), json!(-1e-7)]
                [random.usize(..6)]
            .clone(),
            1..5 => text(random).into(),
            5 => (0..random.u8(..3)).map(|_| random_json(random, depth - 1)).collect(),
            _ => (0..random.u8(..3))
                .map(|n| (format!("{}{n}", text(random)), random_json(random, depth - 1)))
                .collect(),
        }
    }

    #[test]
    fn what_is_written_reads_back_the_same() {
        let mut random = fastrand::Rng::with_seed(18);
        for _ in 0..2000 {
            let node = Node::from(&random_json(&mut random, 3));
            let yaml = node.to_yaml();
            let read = Loader::without_files().parse(Path::new("a.yaml"), &yaml).unwrap();
            assert_eq!(json!(read), json!(node), "{yaml}");
        }
    }
}
