//! iCalendar's lines and nesting. A line that makes no sense is passed over.

const MAX_DEPTH: usize = 8;

#[derive(Default)]
pub(super) struct Component {
    pub(super) name: String,
    properties: Vec<Property>,
    pub(super) children: Vec<Component>,
}

pub(super) struct Property {
    name: String,
    pub(super) zone: Option<String>,
    pub(super) has_range: bool,
    pub(super) value: String,
}

impl Component {
    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &Property> {
        self.properties.iter().filter(move |property| property.name == name)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Property> {
        self.all(name).next()
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        let unescape = |part: &str| {
            part.replace("\\n", "\n").replace("\\N", "\n").replace("\\,", ",").replace("\\;", ";")
        };
        Some(self.get(name)?.value.split("\\\\").map(unescape).collect::<Vec<_>>().join("\\"))
    }

    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = &Component> {
        self.children.iter().filter(move |child| child.name == name)
    }
}

/// The first calendar in the text.
pub(super) fn parse(text: &str) -> Component {
    let unfolded = text.replace("\r\n", "\n").replace("\n ", "").replace("\n\t", "");
    let mut open: Vec<Component> = Vec::new();
    for property in unfolded.lines().filter_map(property) {
        match property.name.as_str() {
            "BEGIN" if open.len() < MAX_DEPTH => {
                open.push(Component { name: property.value.to_ascii_uppercase(), ..Component::default() })
            }
            "END" => match (open.pop(), open.last_mut()) {
                (Some(child), Some(parent)) => parent.children.push(child),
                (calendar, _) => return calendar.unwrap_or_default(),
            },
            _ => open
                .last_mut()
                .into_iter()
                .zip([property])
                .for_each(|(current, property)| current.properties.push(property)),
        }
    }
    open.into_iter().next().unwrap_or_default()
}

fn property(line: &str) -> Option<Property> {
    // A parameter in quotes may hold a colon.
    let mut is_quoted = false;
    let (head, value) = line.split_once(|c| {
        is_quoted ^= c == '"';
        c == ':' && !is_quoted
    })?;
    let mut parts = head.split(';');
    let name = parts.next()?.trim().to_ascii_uppercase();
    let zone = parts
        .find_map(|parameter| parameter.strip_prefix("TZID="))
        .map(|zone| zone.trim_matches('"').to_owned());
    Some(Property { name, zone, has_range: head.contains(";RANGE="), value: value.trim_end().to_owned() })
}
