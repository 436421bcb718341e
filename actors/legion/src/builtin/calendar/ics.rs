//! The parts of an iCalendar object that events are read from.

use icalendar::parser;

/// The parser recurses, so deeper nesting is refused before it runs.
const MAX_DEPTH: usize = 8;

pub(super) struct Component {
    pub(super) name: String,
    properties: Vec<Property>,
    pub(super) children: Vec<Component>,
}

pub(super) struct Property {
    name: String,
    /// Its `TZID` parameter.
    pub(super) tzid: Option<String>,
    /// It has a `RANGE` parameter, whose only value is `THISANDFUTURE`.
    pub(super) is_this_and_future: bool,
    pub(super) value: String,
}

impl Component {
    pub(super) fn properties_named(&self, name: &str) -> impl Iterator<Item = &Property> {
        self.properties.iter().filter(move |property| property.name == name)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Property> {
        self.properties_named(name).next()
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        Some(self.get(name)?.value.clone())
    }

    pub(super) fn children_named(&self, name: &str) -> impl Iterator<Item = &Component> {
        self.children.iter().filter(move |child| child.name == name)
    }
}

/// The first calendar in the text. A line that is no property is skipped, as some clients write such lines.
pub(super) fn parse(text: &str) -> Option<Component> {
    let (mut cleaned, mut depth) = (String::new(), 0_usize);
    for line in parser::unfold(text).lines().map(str::trim) {
        let Some((name, _)) = line.split_once([':', ';']) else { continue };
        if !line.contains(':')
            || name.is_empty()
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        {
            continue;
        }
        if name.eq_ignore_ascii_case("BEGIN") {
            depth += 1;
        } else if name.eq_ignore_ascii_case("END") {
            depth = depth.saturating_sub(1);
        }
        if depth > MAX_DEPTH {
            return None;
        }
        cleaned.extend([line, "\r\n"]);
    }
    parser::read_components(&cleaned).ok()?.first().map(Component::from)
}

impl From<&parser::Component<'_>> for Component {
    fn from(parsed: &parser::Component<'_>) -> Self {
        Self {
            name: parsed.name.as_str().to_ascii_uppercase(),
            properties: parsed.properties.iter().map(Property::from).collect(),
            children: parsed.components.iter().map(Self::from).collect(),
        }
    }
}

impl From<&parser::Property<'_>> for Property {
    fn from(parsed: &parser::Property<'_>) -> Self {
        let parameter = |key: &str| {
            let found =
                parsed.params.iter().find(|parameter| parameter.key.as_str().eq_ignore_ascii_case(key))?;
            Some(found.val.as_ref()?.as_str().trim_matches('"').to_owned())
        };
        Self {
            name: parsed.name.as_str().to_ascii_uppercase(),
            tzid: parameter("TZID"),
            is_this_and_future: parameter("RANGE").is_some(),
            value: parsed.val.as_str().to_owned(),
        }
    }
}
