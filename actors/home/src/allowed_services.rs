//! The services that the policy allows and Home Assistant has, with their fields.

use std::collections::BTreeMap;

use caesar_config::Policy;
use caesar_config::policy::{Constraint, ServiceRule};

use crate::mirror::{Registry, Service, ServiceField};

pub(crate) struct AllowedService<'a> {
    /// `domain.service`.
    pub(crate) name: String,
    service: &'a Service,
    rules: Vec<&'a ServiceRule>,
}

pub(crate) struct AllowedField<'a> {
    pub(crate) name: &'a str,
    pub(crate) field: &'a ServiceField,
    /// Home Assistant keeps it in a section of less common fields.
    pub(crate) is_advanced: bool,
    /// The values that the rules allow. Empty if any is allowed.
    pub(crate) constraints: Vec<&'a Constraint>,
}

/// In order of name.
pub(crate) fn allowed_services<'a>(registry: &'a Registry, policy: &'a Policy) -> Vec<AllowedService<'a>> {
    let mut allowed = BTreeMap::new();
    for rule in &policy.services {
        let domain = rule.service.domain();
        for (name, service) in registry.services.get(domain).into_iter().flatten() {
            let name = format!("{domain}.{name}");
            if rule.service.matches(&name) {
                allowed
                    .entry(name.clone())
                    .or_insert(AllowedService { name, service, rules: Vec::new() })
                    .rules
                    .push(rule);
            }
        }
    }
    allowed.into_values().collect()
}

impl<'a> AllowedService<'a> {
    pub(crate) fn needs_approval(&self) -> bool {
        self.rules.iter().all(|rule| rule.require_confirm)
    }

    /// The fields that some rule allows: the required ones first, and the advanced ones last.
    pub(crate) fn fields(&self) -> Vec<AllowedField<'a>> {
        let mut fields = Vec::new();
        for (name, field) in &self.service.fields {
            if field.section_fields.is_empty() {
                fields.extend(self.field_if_allowed(name, field, false));
            }
            fields.extend(
                field
                    .section_fields
                    .iter()
                    .filter_map(|(name, field)| self.field_if_allowed(name, field, true)),
            );
        }
        fields.sort_by_key(|allowed| (!allowed.field.is_required, allowed.is_advanced));
        fields
    }

    fn field_if_allowed(
        &self,
        name: &'a str,
        field: &'a ServiceField,
        is_advanced: bool,
    ) -> Option<AllowedField<'a>> {
        let constraint_of =
            |rule: &&'a ServiceRule| rule.data.as_ref().map_or(Some(&Constraint::Any), |data| data.get(name));
        let mut constraints: Vec<_> = self.rules.iter().filter_map(constraint_of).collect();
        if constraints.is_empty() {
            return None;
        }
        if constraints.contains(&&Constraint::Any) {
            constraints.clear();
        }
        Some(AllowedField { name, field, is_advanced, constraints })
    }
}
