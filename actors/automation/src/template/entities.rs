//! The template functions that read states and registries. Each notes what it read.

use std::collections::BTreeSet;
use std::sync::Arc;

use caesar_types::{EntityId, EntityState};
use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{Error, State};

use super::RenderContext;
use super::builtins::CallableAs::{All, Filter, FunctionOrFilter, FunctionOrTest};
use super::builtins::{Builtin, bind_arguments, invalid_operation, required, single_argument};
use crate::Registries;
use crate::value::python_format::PythonStr;
use crate::value::{self, StateObject, Value, from_state, none};

pub(super) const BUILTINS: &[Builtin] = &[
    ("states", Filter, states),
    ("is_state", FunctionOrTest, is_state),
    ("state_attr", FunctionOrFilter, state_attr),
    ("is_state_attr", FunctionOrTest, is_state_attr),
    ("has_value", All, has_value),
    ("expand", FunctionOrFilter, expand),
    ("area_id", FunctionOrFilter, |state, arguments| {
        look_up_in_registries(state, arguments, |registries, text| registries.area_id(text).into())
    }),
    ("area_name", FunctionOrFilter, |state, arguments| look_up_in_registries(state, arguments, area_name)),
    ("area_entities", FunctionOrFilter, |state, arguments| {
        list_entities(state, arguments, |registries, text| {
            registries.area_entities(registries.area_id(text).unwrap_or(text))
        })
    }),
    ("device_id", FunctionOrFilter, |state, arguments| {
        look_up_in_registries(state, arguments, |registries, text| registries.device_id(text).into())
    }),
    ("device_entities", FunctionOrFilter, |state, arguments| {
        list_entities(state, arguments, |registries, text| registries.device_entities(text))
    }),
    ("label_entities", FunctionOrFilter, |state, arguments| {
        list_entities(state, arguments, |registries, text| registries.label_entities(text))
    }),
];

/// `states`, or `states.light` if it has a domain.
#[derive(Debug)]
pub(super) struct States {
    pub(super) render_context: Arc<RenderContext>,
    pub(super) domain: Option<String>,
}

impl Object for States {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Iterable
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str()?;
        Some(match &self.domain {
            Some(domain) => from_state(self.render_context.state(&format!("{domain}.{key}"))),
            None if key.contains('.') => from_state(self.render_context.state(key)),
            None => Value::from_object(Self {
                render_context: self.render_context.clone(),
                domain: Some(key.to_owned()),
            }),
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let (house, mut reads) = (&self.render_context.house, self.render_context.reads.lock());
        let object = |state| from_state(Some(state));
        Enumerator::Values(match &self.domain {
            Some(domain) => {
                reads.domains.insert(domain.clone());
                house.states_in_domain(domain).map(object).collect()
            }
            None => {
                reads.all_entities = true;
                house.states.values().map(object).collect()
            }
        })
    }

    fn call(self: &Arc<Self>, state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
        states(state, arguments)
    }
}

impl RenderContext {
    fn state(&self, entity_id: &str) -> Option<&Arc<EntityState>> {
        let entity_id = EntityId::from(entity_id.to_lowercase());
        let state = self.house.states.get(&entity_id);
        self.reads.lock().entities.insert(entity_id);
        state
    }
}

fn entity(state: &State<'_, '_>, entity_id: Option<Value>) -> Result<Option<Arc<EntityState>>, Error> {
    let entity_id = required(entity_id)?;
    Ok(RenderContext::of(state)
        .state(entity_id.as_str().ok_or_else(|| invalid_operation("an entity id must be text"))?)
        .cloned())
}

fn states(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [entity_id] = bind_arguments(arguments, ["entity_id"])?;
    Ok(entity(state, entity_id)?.as_ref().map_or("unknown", |entity| &entity.state).into())
}

fn is_state(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [entity_id, wanted] = bind_arguments(arguments, ["entity_id", "state"])?;
    let wanted = value::one_or_many(&wanted.unwrap_or_default());
    Ok(entity(state, entity_id)?.is_some_and(|entity| wanted.contains(&entity.state.as_str().into())).into())
}

fn state_attr(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [entity_id, name] = bind_arguments(arguments, ["entity_id", "name"])?;
    let name = PythonStr(&required(name)?).to_string();
    Ok(entity(state, entity_id)?.and_then(|entity| value::attribute(&entity, &name)).unwrap_or_else(none))
}

fn is_state_attr(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [entity_id, name, wanted] = bind_arguments(arguments, ["entity_id", "name", "value"])?;
    let name = PythonStr(&required(name)?).to_string();
    let found = entity(state, entity_id)?.and_then(|entity| value::attribute(&entity, &name));
    Ok((found.is_some() && found == wanted).into())
}

fn has_value(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [entity_id] = bind_arguments(arguments, ["entity_id"])?;
    Ok(entity(state, entity_id)?.is_some_and(|entity| entity.has_value()).into())
}

/// The states that the arguments stand for, with each group and zone replaced by its members. As in Home
/// Assistant, the last comes first.
fn expand(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let render_context = RenderContext::of(state);
    let (mut pending, mut seen, mut found) = (arguments.to_vec(), BTreeSet::new(), Vec::new());
    while let Some(next) = pending.pop() {
        state.consume_fuel(1)?;
        let entity = match (next.as_str(), next.downcast_object_ref::<StateObject>()) {
            (Some(entity_id), _) => render_context.state(entity_id),
            (_, Some(StateObject(entity))) => Some(entity),
            _ => {
                state.consume_fuel(next.len().unwrap_or(0) as u64)?;
                pending.extend(value::items(&next));
                None
            }
        };
        let Some(entity) = entity.filter(|entity| seen.insert(entity.entity_id.clone())) else { continue };
        let members = match entity.domain() {
            "zone" => value::attribute(entity, "persons"),
            "scene" => None,
            _ => value::attribute(entity, "entity_id").filter(value::is_list),
        };
        match members {
            Some(members) => pending.push(members),
            None => found.push(from_state(Some(entity))),
        }
    }
    Ok(found.into())
}

fn area_name(registries: &dyn Registries, lookup: &str) -> Value {
    let by_id = registries.area_name(lookup);
    // An area's own name finds nothing here, although it does in `area_id`.
    let by_entity_or_device = || {
        registries.area_name(registries.area_id(lookup)?).filter(|name| !name.eq_ignore_ascii_case(lookup))
    };
    by_id.or_else(by_entity_or_device).into()
}

fn list_entities(
    state: &State<'_, '_>,
    arguments: &[Value],
    find: for<'a> fn(&'a dyn Registries, &str) -> Vec<&'a str>,
) -> Result<Value, Error> {
    let render_context = RenderContext::of(state);
    render_context.reads.lock().registries = true;
    let found = find(&*render_context.house.registries, &PythonStr(&single_argument(arguments)?).to_string());
    Ok(found.into_iter().filter(|entity_id| !render_context.house.hides(entity_id)).collect())
}

fn look_up_in_registries(
    state: &State<'_, '_>,
    arguments: &[Value],
    find: fn(&dyn Registries, &str) -> Value,
) -> Result<Value, Error> {
    let render_context = RenderContext::of(state);
    render_context.reads.lock().registries = true;
    Ok(find(&*render_context.house.registries, &PythonStr(&single_argument(arguments)?).to_string()))
}
