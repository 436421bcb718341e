//! Turns a target into entity ids. Home Assistant is sent only these, so it cannot read a target more
//! widely than policy did.

use std::collections::BTreeSet;

use caesar_config::Policy;
use caesar_gate::{Failure, Reached, Resolution, ResolvedCall, Selector, ServiceCall, ToolError, judge};
use serde_json::Value;

use crate::EntityState;
use crate::mirror::{Index, Mirror, Record, Service, domain_of, not_found};

pub(super) fn resolve(mirror: &Mirror, call: &ServiceCall, policy: &Policy) -> Resolution {
    let service = mirror.registry().service(&call.domain, &call.service);
    let mut resolver =
        Resolver { mirror, call, policy, service, sent: BTreeSet::new(), reach: Vec::new(), obstacle: None };
    let mut data = call.data.clone();
    let mut target = call.target.clone();

    // Some services have a plain field that is spelt like a target key.
    if service.is_some_and(|service| service.target.is_none() && service.fields.contains_key("device_id"))
        && !target.devices.is_empty()
    {
        let devices = Selector { devices: std::mem::take(&mut target.devices), ..Selector::default() };
        resolver.select(&devices).into_iter().for_each(|id| resolver.reach(id, &[]));
        data.insert(
            "device_id".into(),
            if let [only] = &devices.devices[..] { only.as_str().into() } else { devices.devices.into() },
        );
    }
    resolver.aim(&target);
    data.iter().for_each(|(key, value)| resolver.reach_mentioned(key, value));
    resolver.check(&target);

    let Resolver { sent, reach, obstacle, .. } = resolver;
    let entity_id = sent.into_iter().map(Into::into).collect();
    Resolution {
        call: ResolvedCall { domain: call.domain.clone(), service: call.service.clone(), entity_id, data },
        reach,
        obstacle,
    }
}

/// The entities that are really switched when this one is, each with the groups that lead to it.
pub(super) fn leaves<'a>(mirror: &'a Mirror, entity_id: &'a str) -> Vec<(&'a str, Vec<String>)> {
    let (mut found, mut seen, mut todo) = (Vec::new(), BTreeSet::new(), vec![(entity_id, Vec::new())]);
    while let Some((id, via)) = todo.pop() {
        if !seen.insert(id) {
            continue;
        }
        let members = members(mirror, id);
        if members.is_empty() {
            found.push((id, via));
        } else {
            todo.extend(
                members.into_iter().rev().map(|member| (member, [via.as_slice(), &[id.to_owned()]].concat())),
            );
        }
    }
    // Groups that hold only each other still have to be judged as something.
    if found.is_empty() { vec![(entity_id, Vec::new())] } else { found }
}

/// A scene lists entities too, but it is one thing to be allowed or not.
fn members<'a>(mirror: &'a Mirror, entity_id: &str) -> Vec<&'a str> {
    mirror
        .state(entity_id)
        .filter(|state| state.domain() != "scene")
        .into_iter()
        .flat_map(|state| state.members())
        .collect()
}

struct Resolver<'a> {
    mirror: &'a Mirror,
    call: &'a ServiceCall,
    policy: &'a Policy,
    service: Option<&'a Service>,
    sent: BTreeSet<&'a str>,
    reach: Vec<Reached>,
    obstacle: Option<ToolError>,
}

impl<'a> Resolver<'a> {
    fn aim(&mut self, target: &Selector) {
        let excluded = self.select(&self.call.exclude);
        let excluded: BTreeSet<_> =
            excluded.into_iter().flat_map(|id| leaves(self.mirror, id)).map(|(id, _)| id).collect();
        for id in target.entities.iter().filter(|id| !matches!(id.as_str(), "all" | "none")) {
            if self.mirror.state(id).is_none() {
                self.reach.push(Reached { entity_id: id.clone(), ..Reached::default() });
            } else if !self.applies_to(id) && domain_of(id) != "group" {
                self.reach(id, &[]);
                self.object(Failure::NotFound.because(format!("{} does not work on {id}", self.call.name())));
            }
        }
        for id in self.select(target) {
            let is_named = target.entities.iter().any(|named| named == id);
            if !is_named && (!self.applies_to(id) || !self.mirror.registry().is_primary(id)) {
                continue;
            }
            let all = leaves(self.mirror, id);
            let wanted: Vec<_> =
                all.iter().filter(|(leaf, _)| !excluded.contains(leaf) && self.applies_to(leaf)).collect();
            // A group of one kind goes as itself, so that its lights come on together.
            if self.applies_to(id) && all.iter().all(|(leaf, _)| !excluded.contains(leaf)) {
                self.sent.insert(id);
                all.iter().for_each(|(leaf, via)| self.reach(leaf, via));
            } else {
                self.sent.extend(wanted.iter().map(|(leaf, _)| leaf));
                wanted.iter().for_each(|(leaf, via)| self.reach(leaf, via));
            }
        }
    }

    /// Every entity that a selector stands for, of whatever domain.
    fn select(&mut self, selector: &Selector) -> Vec<&'a str> {
        let (mirror, registry) = (self.mirror, self.mirror.registry());
        let is_all = selector.entities.iter().any(|id| id == "all");
        let mut found = Vec::new();
        for id in selector.entities.iter().filter(|id| !matches!(id.as_str(), "all" | "none")) {
            match mirror.state(id) {
                Some(state) => found.push(state.entity_id.as_str()),
                None if self.obstacle.is_some() => {}
                None => self.object(mirror.no_such_entity(id, |state| mirror.is_visible(state, self.policy))),
            }
        }
        let areas = self.identify("area", &selector.areas, &registry.areas);
        let floors = self.identify("floor", &selector.floors, &registry.floors);
        let labels = self.identify("label", &selector.labels, &registry.labels);
        let devices = self.identify("device", &selector.devices, &registry.devices);
        if is_all || [&areas, &floors, &labels, &devices].iter().any(|ids| !ids.is_empty()) {
            found.extend(mirror.states().map(|state| state.entity_id.as_str()).filter(|id| {
                let place = registry.place(id);
                is_all
                    || place.area.is_some_and(|area| areas.contains(&area.as_str()))
                    || place.floor.is_some_and(|floor| floors.contains(&floor.as_str()))
                    || place.labels.iter().any(|label| labels.contains(&label.as_str()))
                    || registry.devices_of(id).any(|device| devices.contains(&device.id()))
            }));
        }
        found
    }

    fn identify<R: Record>(&mut self, kind: &str, names: &[String], index: &'a Index<R>) -> Vec<&'a str> {
        if let Some(unknown) = names.iter().find(|name| index.identify(name).is_none()) {
            self.object(not_found(kind, unknown, index.ids()));
        }
        names.iter().filter_map(|name| index.identify(name)).collect()
    }

    /// Whether the service acts on this entity itself. An old-style `group.` only stands for its members.
    fn applies_to(&self, entity_id: &str) -> bool {
        let domain = domain_of(entity_id);
        if self.call.is_generic() {
            return self.mirror.registry().service(domain, &self.call.service).is_some();
        }
        let Some(service) = self.service else { return domain == self.call.domain };
        let filters = service.target.as_ref().and_then(|target| target["entity"].as_array());
        let admits = |filter: &Value| {
            filter["domain"].as_array().is_none_or(|domains| domains.contains(&domain.into()))
        };
        domain == self.call.domain
            || (domain != "group" && filters.is_none_or(|filters| filters.iter().any(admits)))
    }

    /// Data can name entities too: the keys of `scene.apply`, or the speaker of `tts.speak`.
    fn reach_mentioned(&mut self, key: &str, value: &Value) {
        let holds_entities =
            key.ends_with("entity_id") || key.ends_with("entities") || key.ends_with("members");
        match value {
            Value::String(text) => self.reach_names_in(text, holds_entities),
            Value::Array(items) => items.iter().for_each(|item| self.reach_mentioned(key, item)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.reach_names_in(key, holds_entities);
                    self.reach_mentioned(key, field);
                }
            }
            _ => {}
        }
    }

    /// Where entities are expected, even an unknown name counts: it may be `all`, or a registry id.
    fn reach_names_in(&mut self, text: &str, holds_entities: bool) {
        let mirror = self.mirror;
        for name in text.split(',').map(|name| name.trim().to_lowercase()) {
            if mirror.state(&name).is_some() {
                leaves(mirror, &name).iter().for_each(|(leaf, via)| self.reach(leaf, via));
            } else if holds_entities {
                self.reach.push(Reached { entity_id: name, is_entrance: true, ..Reached::default() });
            }
        }
    }

    fn reach(&mut self, entity_id: &str, via: &[String]) {
        let state = |id: &str| self.mirror.state(id).map(AsRef::as_ref);
        let is_entrance = |id: &str| judge::is_entrance(id, state(id).and_then(EntityState::device_class));
        let mut set_by_scene = state(entity_id)
            .into_iter()
            .flat_map(EntityState::members)
            .flat_map(|id| leaves(self.mirror, id));
        self.reach.push(Reached {
            entity_id: entity_id.to_owned(),
            place: self.mirror.registry().place(entity_id),
            via: via.to_vec(),
            is_entrance: is_entrance(entity_id) || set_by_scene.any(|(id, _)| is_entrance(id)),
        });
    }

    /// Home Assistant would report success for most of these.
    fn check(&mut self, target: &Selector) {
        let name = self.call.name();
        let is_away = |id: &&str| self.mirror.state(id).is_none_or(|state| !state.is_available());
        if self.service.is_none() {
            let known =
                self.mirror.registry().services.get(&self.call.domain).into_iter().flat_map(|all| all.keys());
            let kind = format!("{} service", self.call.domain);
            self.object(not_found(&kind, &self.call.service, known.map(String::as_str)));
        } else if !self.sent.is_empty() {
            if self.sent.iter().all(is_away) {
                let ids = Vec::from_iter(self.sent.iter().copied()).join(", ");
                self.object(
                    Failure::Unavailable
                        .because(format!("{ids} is unavailable; check its power and its connection")),
                );
            }
        } else if !target.is_empty() {
            self.object(Failure::NotFound.because(format!("that target holds nothing that {name} works on")));
        } else if self.service.is_some_and(|service| service.target.is_some()) {
            self.object(Failure::Invalid.because(format!("{name} needs an entity_id or another target")));
        }
    }

    fn object(&mut self, error: ToolError) {
        self.obstacle.get_or_insert(error);
    }
}
