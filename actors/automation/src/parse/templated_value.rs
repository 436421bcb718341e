//! Reads values that may hold templates.

use caesar_config::ha_yaml::Kind;

use super::Parser;
use super::item::{Fields, NodeWithPath, Result};
use crate::definition::{Assignments, TemplatedValue};
use crate::duration::{self, parse_duration};
use crate::template::Template;

impl Parser {
    pub(super) fn record_delegated_part(&mut self, item: &NodeWithPath<'_>, description: &str) {
        self.delegated_parts.push(format!("{}: {description}", item.path));
    }

    /// Reads a part that is needed before Home Assistant can be asked anything.
    pub(super) fn forbid_delegation<T>(
        &mut self,
        item: &NodeWithPath<'_>,
        read: impl FnOnce(&mut Self, &NodeWithPath<'_>) -> Result<T>,
    ) -> Result<T> {
        let delegated_count_before = self.delegated_parts.len();
        let part = read(self, item)?;
        match self.delegated_parts.get(delegated_count_before) {
            Some(description) => Err(item
                .node
                .error(format!("{description} cannot be used here; move it to the automation's variables"))),
            None => Ok(part),
        }
    }

    /// Plain text counts as a template that always gives itself.
    pub(super) fn template(&mut self, item: &NodeWithPath<'_>) -> Result<Template> {
        if item.is_map() {
            return Err(item.error("YAML reads {{ as the start of a map; put the template in quotes"));
        }
        let template = Template::new(&item.text()?).map_err(|cause| item.error(cause))?;
        self.variables_read.add_variables_named_in(&template.source);
        if let Some(feature) = &template.unsupported_feature {
            self.record_delegated_part(item, &format!("a template that uses {feature}"));
        }
        Ok(template)
    }

    pub(super) fn templated_value(&mut self, item: &NodeWithPath<'_>) -> Result<TemplatedValue> {
        let is_constant = |data: &TemplatedValue| matches!(data, TemplatedValue::Constant(_));
        match item.node.kind {
            Kind::List(_) => {
                let items =
                    item.items().map(|item| self.templated_value(&item)).collect::<Result<Vec<_>>>()?;
                if !items.iter().all(is_constant) {
                    return Ok(TemplatedValue::List(items));
                }
            }
            Kind::Map(_) => {
                let mut entries = Vec::new();
                for (key, value) in item.entries() {
                    if key.is_map() {
                        return Err(
                            item.error("YAML reads {{ as the start of a map; put the template in quotes")
                        );
                    }
                    entries.push((self.templated_value(&key)?, self.templated_value(&value)?));
                }
                if !entries.iter().all(|(key, value)| is_constant(key) && is_constant(value)) {
                    return Ok(TemplatedValue::Map(entries));
                }
            }
            _ if item.is_template() => return self.template(item).map(TemplatedValue::Template),
            _ => {}
        }
        Ok(TemplatedValue::Constant(item.constant()))
    }

    /// A set of keys whose values may hold templates.
    pub(super) fn templated_map(&mut self, item: &NodeWithPath<'_>) -> Result<TemplatedValue> {
        item.fields()?;
        self.templated_value(item)
    }

    pub(super) fn assignments(&mut self, item: &NodeWithPath<'_>) -> Result<Assignments> {
        item.fields()?
            .whole
            .entries()
            .map(|(name, value)| Ok((name.text()?.into(), self.templated_value(&value)?)))
            .collect()
    }

    pub(super) fn duration(&mut self, item: &NodeWithPath<'_>) -> Result<TemplatedValue> {
        let data = self.templated_value(item)?;
        if item.is_map() {
            item.fields()?.allow_only_keys(&[&duration::UNITS])?;
        }
        match &data {
            TemplatedValue::Constant(constant) => {
                _ = parse_duration(constant).map_err(|cause| item.error(cause))?
            }
            TemplatedValue::List(_) => return Err(item.error("expected a duration, not a list")),
            _ => {}
        }
        Ok(data)
    }

    pub(super) fn enabled(&mut self, fields: &Fields<'_>) -> Result<Option<TemplatedValue>> {
        fields.optional("enabled", |item| {
            if item.is_template() {
                self.templated_value(item)
            } else {
                Ok(TemplatedValue::Constant(item.boolean()?.into()))
            }
        })
    }
}
