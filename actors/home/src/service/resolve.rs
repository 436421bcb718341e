//! Turns a target into entity ids. Home Assistant is sent only these, so it cannot read a target more
//! widely than policy did.

use std::collections::BTreeSet;

use caesar_gate::{Resolution, ResolvedCall, ServiceCall, TargetIds, ToolError, ToolErrorKind, judge};
use caesar_types::{EntityId, ReachedEntity, SceneEffect};
use serde_json::Value;

use super::scene;
use crate::EntityState;
use crate::mirror::{Mirror, RegistryEntry, RegistryTable, Service, not_found};

/// Resolves a call's target. Also returns the first named entity that does not exist, so that similar names
/// can be suggested once the mirror's lock is released.
pub(super) fn resolve(mirror: &Mirror, call: &ServiceCall) -> (Resolution, Option<String>) {
    let service = mirror.registry().service(&call.domain, &call.service);
    let mut resolver = Resolver {
        mirror,
        call,
        service,
        ids_to_send: BTreeSet::new(),
        reach: Vec::new(),
        unsendable_reason: None,
        unknown_entity: None,
    };
    let mut data = call.data.clone();
    let mut target = call.target.clone();

    // Some services have a plain field that is spelt like a target key.
    if service.is_some_and(|service| service.target.is_none() && service.fields.contains_key("device_id"))
        && !target.devices.is_empty()
    {
        let devices = TargetIds { devices: std::mem::take(&mut target.devices), ..TargetIds::default() };
        for id in resolver.entities_for_target(&devices) {
            resolver.add_to_reach(id, &[]);
        }
        data.insert(
            "device_id".into(),
            if let [only] = &devices.devices[..] { only.as_str().into() } else { devices.devices.into() },
        );
    }
    if call.skips_missing_targets {
        target = resolver.without_missing(target);
    }
    resolver.add_target(&target);
    for (key, value) in &data {
        resolver.add_data_entities_to_reach(key, value);
    }
    if call.domain == "scene"
        && let Some(Value::Object(states)) = data.get("entities")
    {
        for (entity_id, scene_state) in states {
            resolver.add_scene_state_to_reach(&entity_id.trim().to_lowercase(), scene_state);
        }
    }
    let unsupported = resolver.take_unsupported();
    resolver.check_can_take_effect(&target, &unsupported);

    let Resolver { ids_to_send, reach, unsendable_reason, unknown_entity, .. } = resolver;
    let entity_id = ids_to_send.into_iter().map(Into::into).collect();
    let call = ResolvedCall {
        domain: call.domain.clone(),
        service: call.service.clone(),
        entity_id,
        data,
        unsupported_entities: unsupported,
    };
    (Resolution { call, reach, unsendable_reason }, unknown_entity)
}

fn domain_of(entity_id: &str) -> &str {
    entity_id.split_once('.').map_or("", |(domain, _)| domain)
}

/// The entities that are really switched when this one is, each with the groups that lead to it.
pub(super) fn expand_groups<'a>(mirror: &'a Mirror, entity_id: &'a str) -> Vec<(&'a str, Vec<EntityId>)> {
    let (mut found, mut seen, mut todo) = (Vec::new(), BTreeSet::new(), vec![(entity_id, Vec::new())]);
    while let Some((id, via_groups)) = todo.pop() {
        if !seen.insert(id) {
            continue;
        }
        let members = group_members(mirror, id);
        if members.is_empty() {
            found.push((id, via_groups));
        } else {
            todo.extend(
                members
                    .into_iter()
                    .rev()
                    .map(|member| (member, [via_groups.as_slice(), &[EntityId::from(id)]].concat())),
            );
        }
    }
    // If groups contain only each other, return the group itself for the policy to judge.
    if found.is_empty() { vec![(entity_id, Vec::new())] } else { found }
}

/// A group's members. A scene lists entities too, but it is not a group.
fn group_members<'a>(mirror: &'a Mirror, entity_id: &str) -> Vec<&'a str> {
    match mirror.state(entity_id) {
        Some(state) if state.domain() != "scene" => state.members().collect(),
        _ => Vec::new(),
    }
}

struct Resolver<'a> {
    mirror: &'a Mirror,
    call: &'a ServiceCall,
    service: Option<&'a Service>,
    /// The entity ids that Home Assistant will be sent.
    ids_to_send: BTreeSet<&'a str>,
    /// Every entity that the call affects, for the policy to judge.
    reach: Vec<ReachedEntity>,
    /// Why the call cannot work.
    unsendable_reason: Option<ToolError>,
    /// A named entity that does not exist, if that is the `unsendable_reason`.
    unknown_entity: Option<String>,
}

impl<'a> Resolver<'a> {
    /// Leaves out the names that stand for nothing which the service works on, unless that is all of them.
    fn without_missing(&self, target: TargetIds) -> TargetIds {
        let (registry, mut existing_targets) = (self.mirror.registry(), target.clone());
        existing_targets.entities.retain(|id| {
            id == "all"
                || (self.mirror.state(id).is_some()
                    && (self.service_applies_to(id) || domain_of(id) == "group"))
        });
        existing_targets.areas.retain(|name| registry.areas.id_for_name(name).is_some());
        existing_targets.floors.retain(|name| registry.floors.id_for_name(name).is_some());
        existing_targets.labels.retain(|name| registry.labels.id_for_name(name).is_some());
        existing_targets.devices.retain(|name| registry.devices.id_for_name(name).is_some());
        if existing_targets.is_empty() { target } else { existing_targets }
    }

    fn add_target(&mut self, target: &TargetIds) {
        let excluded = self.entities_for_target(&self.call.exclude);
        let excluded: BTreeSet<_> =
            excluded.into_iter().flat_map(|id| expand_groups(self.mirror, id)).map(|(id, _)| id).collect();
        for id in target.entities.iter().filter(|id| !matches!(id.as_str(), "all" | "none")) {
            if self.mirror.state(id).is_none() {
                self.reach.push(ReachedEntity { entity_id: id.as_str().into(), ..ReachedEntity::default() });
            } else if !self.service_applies_to(id) && domain_of(id) != "group" {
                self.add_to_reach(id, &[]);
                self.set_unsendable_reason(
                    ToolErrorKind::NotFound.because(format!("{} does not work on {id}", self.call.name())),
                );
            }
        }
        for id in self.entities_for_target(target) {
            let is_named = target.entities.iter().any(|named| named == id);
            if !is_named
                && (!self.service_applies_to(id) || !self.mirror.registry().is_unhidden_and_uncategorised(id))
            {
                continue;
            }
            let leaves = expand_groups(self.mirror, id);
            let leaves_to_send: Vec<_> = leaves
                .iter()
                .filter(|(leaf, _)| !excluded.contains(leaf) && self.service_applies_to(leaf))
                .collect();
            // A group that the service applies to is sent as the group, so that its lights come on together.
            if self.service_applies_to(id) && leaves.iter().all(|(leaf, _)| !excluded.contains(leaf)) {
                self.ids_to_send.insert(id);
                leaves.iter().for_each(|(leaf, via_groups)| self.add_to_reach(leaf, via_groups));
            } else {
                self.ids_to_send.extend(leaves_to_send.iter().map(|(leaf, _)| leaf));
                leaves_to_send.iter().for_each(|(leaf, via_groups)| self.add_to_reach(leaf, via_groups));
            }
        }
    }

    /// Every entity that a target stands for, of whatever domain.
    fn entities_for_target(&mut self, target_ids: &TargetIds) -> Vec<&'a str> {
        let (mirror, registry) = (self.mirror, self.mirror.registry());
        let is_all = target_ids.entities.iter().any(|id| id == "all");
        let mut found = Vec::new();
        for id in target_ids.entities.iter().filter(|id| !matches!(id.as_str(), "all" | "none")) {
            match mirror.state(id) {
                Some(state) => found.push(state.entity_id.as_str()),
                None if self.unsendable_reason.is_some() => {}
                None => {
                    self.unknown_entity = Some(id.clone());
                    self.set_unsendable_reason(not_found("entity", id, []));
                }
            }
        }
        let areas = self.ids_for_names("area", &target_ids.areas, &registry.areas);
        let floors = self.ids_for_names("floor", &target_ids.floors, &registry.floors);
        let labels = self.ids_for_names("label", &target_ids.labels, &registry.labels);
        let devices = self.ids_for_names("device", &target_ids.devices, &registry.devices);
        if is_all || [&areas, &floors, &labels, &devices].iter().any(|ids| !ids.is_empty()) {
            found.extend(mirror.states().map(|state| state.entity_id.as_str()).filter(|id| {
                let place = registry.entity_location(id);
                is_all
                    || place.area.is_some_and(|area| areas.contains(&area.as_str()))
                    || place.floor.is_some_and(|floor| floors.contains(&floor.as_str()))
                    || place.labels.iter().any(|label| labels.contains(&label.as_str()))
                    || registry.devices_of(id).any(|device| devices.contains(&device.id()))
            }));
        }
        found
    }

    fn ids_for_names<R: RegistryEntry>(
        &mut self,
        kind: &str,
        names: &[String],
        table: &'a RegistryTable<R>,
    ) -> Vec<&'a str> {
        if let Some(unknown) = names.iter().find(|name| table.id_for_name(name).is_none()) {
            self.set_unsendable_reason(not_found(kind, unknown, table.ids()));
        }
        names.iter().filter_map(|name| table.id_for_name(name)).collect()
    }

    /// Whether the service acts on this entity itself. An old-style `group.` only stands for its members.
    fn service_applies_to(&self, entity_id: &str) -> bool {
        let domain = domain_of(entity_id);
        if self.call.is_generic_on_off_or_toggle() {
            return self.mirror.registry().service(domain, &self.call.service).is_some();
        }
        let Some(service) = self.service else { return domain == self.call.domain };
        domain == self.call.domain || (domain != "group" && service.takes_domain(domain))
    }

    /// Takes out of the call the entities that lack a feature which it needs.
    fn take_unsupported(&mut self) -> Vec<EntityId> {
        let (mirror, call) = (self.mirror, self.call);
        let is_unsupported = |id: &&str| {
            let service = if call.is_generic_on_off_or_toggle() {
                mirror.registry().service(domain_of(id), &call.service)
            } else {
                self.service
            };
            let entity = mirror.state(id).filter(|entity| entity.is_available());
            service.zip(entity).is_some_and(|(service, entity)| !service.is_supported_by(entity))
        };
        self.ids_to_send.extract_if(.., is_unsupported).map(Into::into).collect()
    }

    /// `scene_state` is the state that `scene.apply` or `scene.create` gives an entity. A group passes it on.
    fn add_scene_state_to_reach(&mut self, entity_id: &str, scene_state: &Value) {
        for (leaf, via_groups) in expand_groups(self.mirror, entity_id) {
            for effect in scene::effects(domain_of(leaf), scene_state) {
                self.reach.push(ReachedEntity {
                    scene_effect: Some(effect),
                    ..self.reached_entity(leaf, &via_groups)
                });
            }
        }
    }

    /// Data can name entities too: the keys of `scene.apply`, or the speaker of `tts.speak`.
    fn add_data_entities_to_reach(&mut self, key: &str, value: &Value) {
        let is_entity_field =
            key.ends_with("entity_id") || key.ends_with("entities") || key.ends_with("members");
        match value {
            Value::String(text) => self.add_names_to_reach(text, is_entity_field),
            Value::Array(items) => items.iter().for_each(|item| self.add_data_entities_to_reach(key, item)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.add_names_to_reach(key, is_entity_field);
                    self.add_data_entities_to_reach(key, field);
                }
            }
            _ => {}
        }
    }

    /// Where entities are expected, even an unknown name counts: it may be `all`, or a registry id.
    fn add_names_to_reach(&mut self, text: &str, is_entity_field: bool) {
        let mirror = self.mirror;
        for name in text.split(',').map(|name| name.trim().to_lowercase()) {
            if mirror.state(&name).is_some() {
                expand_groups(mirror, &name)
                    .iter()
                    .for_each(|(leaf, via_groups)| self.add_to_reach(leaf, via_groups));
            } else if is_entity_field {
                self.reach.push(ReachedEntity {
                    entity_id: name.into(),
                    // An unknown name may be a door or a lock.
                    is_entrance: true,
                    ..ReachedEntity::default()
                });
            }
        }
    }

    /// Adds an entity and, if it is a scene being turned on, its members. `via_groups` is the groups that lead to
    /// it.
    fn add_to_reach(&mut self, entity_id: &str, via_groups: &[EntityId]) {
        let mut entity = self.reached_entity(entity_id, via_groups);
        let mut set_by_scene = Vec::new();
        if let Some(scene) = self.mirror.state(entity_id).filter(|state| state.domain() == "scene") {
            for (member, via_groups) in scene.members().flat_map(|id| expand_groups(self.mirror, id)) {
                set_by_scene.push(ReachedEntity {
                    scene_effect: Some(SceneEffect::Unknown),
                    ..self.reached_entity(member, &via_groups)
                });
            }
        }
        entity.is_entrance |= set_by_scene.iter().any(|member| member.is_entrance);
        self.reach.push(entity);
        if self.call.service == "turn_on" {
            self.reach.extend(set_by_scene);
        }
    }

    fn reached_entity(&self, entity_id: &str, via_groups: &[EntityId]) -> ReachedEntity {
        let device_class =
            self.mirror.state(entity_id).map(AsRef::as_ref).and_then(EntityState::device_class);
        let entity_id = EntityId::from(entity_id);
        ReachedEntity {
            location: self.mirror.registry().entity_location(&entity_id),
            via_groups: via_groups.to_vec(),
            is_entrance: judge::is_entrance(&entity_id, device_class),
            scene_effect: None,
            entity_id,
        }
    }

    /// Sets `unsendable_reason` if the call can have no effect. Home Assistant would report success for most of
    /// these.
    fn check_can_take_effect(&mut self, target: &TargetIds, unsupported: &[EntityId]) {
        let name = self.call.name();
        let is_unavailable = |id: &&str| self.mirror.state(id).is_none_or(|state| !state.is_available());
        if self.service.is_none() {
            let known =
                self.mirror.registry().services.get(&self.call.domain).into_iter().flat_map(|all| all.keys());
            let kind = format!("{} service", self.call.domain);
            self.set_unsendable_reason(not_found(&kind, &self.call.service, known.map(String::as_str)));
        } else if !self.ids_to_send.is_empty() {
            if self.ids_to_send.iter().all(is_unavailable) {
                let ids = Vec::from_iter(self.ids_to_send.iter().copied()).join(", ");
                self.set_unsendable_reason(
                    ToolErrorKind::TargetUnavailable
                        .because(format!("{ids} is unavailable; check its power and its connection")),
                );
            }
        } else if !unsupported.is_empty() {
            self.set_unsendable_reason(
                ToolErrorKind::Invalid.because(format!("{} does not support {name}", unsupported.join(", "))),
            );
        } else if !target.is_empty() {
            self.set_unsendable_reason(
                ToolErrorKind::NotFound.because(format!("that target holds nothing that {name} works on")),
            );
        } else if self.service.is_some_and(|service| service.target.is_some()) {
            self.set_unsendable_reason(
                ToolErrorKind::Invalid.because(format!("{name} needs an entity_id or another target")),
            );
        }
    }

    /// Records why the call cannot work. Only the first reason is kept.
    fn set_unsendable_reason(&mut self, error: ToolError) {
        self.unsendable_reason.get_or_insert(error);
    }
}
