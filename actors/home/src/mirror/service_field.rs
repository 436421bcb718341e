//! One field of a service, as Home Assistant describes it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

const MAX_LISTED_OPTIONS: usize = 8;

#[derive(Deserialize)]
#[serde(from = "Value")]
pub(crate) struct ServiceField {
    /// Whether it takes one piece of text, going by its selector.
    pub(super) is_text: bool,
    pub(crate) is_required: bool,
    /// What it takes, in a few words, such as `0 to 100 %`.
    pub(crate) accepted_values: Box<str>,
    /// Not empty if this is no field, but a section of less common ones.
    pub(crate) section_fields: BTreeMap<String, ServiceField>,
}

impl From<Value> for ServiceField {
    fn from(field: Value) -> Self {
        let selector = &field["selector"];
        Self {
            is_text: selector.get("template").is_some()
                || selector.get("text").is_some_and(|text| text["multiple"] != true),
            is_required: field["required"] == true,
            accepted_values: describe_selector(selector).into(),
            section_fields: BTreeMap::deserialize(&field["fields"]).unwrap_or_default(),
        }
    }
}

fn describe_selector(selector: &Value) -> String {
    let Some((kind, options)) = selector.as_object().and_then(|selector| selector.iter().next()) else {
        return "any".into();
    };
    match kind.as_str() {
        "number" | "color_temp" => {
            let unit =
                options["unit_of_measurement"].as_str().or(options["unit"].as_str()).unwrap_or_default();
            let range = match (options["min"].as_f64(), options["max"].as_f64()) {
                (Some(min), Some(max)) => format!("{min} to {max}"),
                _ => "number".into(),
            };
            format!("{range} {unit}").trim_end().to_owned()
        }
        "select" => {
            let all = options["options"].as_array().map_or(&[][..], Vec::as_slice);
            let values = all.iter().filter_map(|option| option.get("value").unwrap_or(option).as_str());
            let listed = values.take(MAX_LISTED_OPTIONS).collect::<Vec<_>>().join("|");
            if all.len() > MAX_LISTED_OPTIONS { listed + "|…" } else { listed }
        }
        "color_rgb" => "[red, green, blue], each 0 to 255".into(),
        "state" => "one of the values that the entity lists".into(),
        other => other.to_owned(),
    }
}
