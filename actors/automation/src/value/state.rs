//! An entity's state, as a template sees it.

use std::fmt;
use std::sync::Arc;

use caesar_types::EntityState;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use serde_json::Value as Json;

use super::temporal::Temporal;
use super::{Value, from_json};

#[derive(Debug)]
pub(crate) struct StateObject(pub(crate) Arc<EntityState>);

impl StateObject {
    fn name(&self) -> String {
        match self.0.text_attribute("friendly_name") {
            Some(name) => name.to_owned(),
            None => self.0.entity_id.object_id().replace('_', " "),
        }
    }

    /// With the derived fields too, so that a template which Home Assistant renders finds them.
    pub(super) fn to_json(&self) -> Json {
        let mut json = caesar_types::to_json(&self.0);
        json["context"] = caesar_types::to_json(&self.0.context);
        json["domain"] = self.0.domain().into();
        json["object_id"] = self.0.entity_id.object_id().into();
        json["name"] = self.name().into();
        json
    }
}

impl Object for StateObject {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let state = &self.0;
        Some(match key.as_str()? {
            "entity_id" => state.entity_id.as_str().into(),
            "state" => state.state.as_str().into(),
            "attributes" => Value::from_object(Attributes(state.clone())),
            "name" => self.name().into(),
            "domain" => state.domain().into(),
            "object_id" => state.entity_id.object_id().into(),
            "last_changed" => Temporal::parse(&state.last_changed)?.into(),
            "last_updated" => Temporal::parse(&state.last_updated)?.into(),
            "context" => from_json(&state.context),
            "state_with_unit" => match state.text_attribute("unit_of_measurement") {
                Some(unit) => format!("{} {unit}", state.state).into(),
                None => state.state.as_str().into(),
            },
            _ => return None,
        })
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<state {}={} @ {}>", self.0.entity_id, self.0.state, self.0.last_changed)
    }
}

/// A state's attributes. Each is converted only when it is read.
#[derive(Debug)]
struct Attributes(Arc<EntityState>);

impl Object for Attributes {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        attribute(&self.0, key.as_str()?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.attributes.keys().map(Value::from).collect())
    }
}

/// The attributes that are datetimes inside Home Assistant, and that reach CAESAR as text.
const DATETIME_ATTRIBUTES: [&str; 3] = ["last_triggered", "media_position_updated_at", "last_time_reachable"];

pub(crate) fn attribute(state: &EntityState, name: &str) -> Option<Value> {
    let json = state.attributes.get(name)?;
    if DATETIME_ATTRIBUTES.contains(&name)
        && let Some(time) = json.as_str().and_then(Temporal::parse)
    {
        return Some(time.into());
    }
    Some(from_json(json))
}
