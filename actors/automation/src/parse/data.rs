//! Reads values that may hold templates.

use caesar_config::ha_yaml::Kind;

use super::Parser;
use super::item::{Fields, Item, Result};
use crate::definition::{Assignments, TemplatedValue};
use crate::duration::{self, parse_duration};
use crate::template::Template;

impl Parser {
    pub(super) fn delegate(&mut self, item: &Item<'_>, what: &str) {
        self.delegated.push(format!("{}: {what}", item.path));
    }

    /// Reads a part that is needed before Home Assistant can be asked anything.
    pub(super) fn without_delegation<T>(
        &mut self,
        item: &Item<'_>,
        read: impl FnOnce(&mut Self, &Item<'_>) -> Result<T>,
    ) -> Result<T> {
        let count = self.delegated.len();
        let part = read(self, item)?;
        match self.delegated.get(count) {
            Some(what) => Err(item
                .node
                .error(format!("{what} cannot be used here; move it to the automation's variables"))),
            None => Ok(part),
        }
    }

    /// Plain text counts as a template that always gives itself.
    pub(super) fn template(&mut self, item: &Item<'_>) -> Result<Template> {
        if item.is_map() {
            return Err(item.error("YAML reads {{ as the start of a map; put the template in quotes"));
        }
        let template = Template::new(&item.text()?).map_err(|cause| item.error(cause))?;
        self.variables_read.add_variables_named_in(&template.source);
        if let Some(what) = &template.unsupported_feature {
            self.delegate(item, &format!("a template that uses {what}"));
        }
        Ok(template)
    }

    pub(super) fn data(&mut self, item: &Item<'_>) -> Result<TemplatedValue> {
        let is_constant = |data: &TemplatedValue| matches!(data, TemplatedValue::Constant(_));
        match item.node.kind {
            Kind::List(_) => {
                let items = item.items().map(|item| self.data(&item)).collect::<Result<Vec<_>>>()?;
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
                    entries.push((self.data(&key)?, self.data(&value)?));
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
    pub(super) fn map(&mut self, item: &Item<'_>) -> Result<TemplatedValue> {
        item.fields()?;
        self.data(item)
    }

    pub(super) fn assignments(&mut self, item: &Item<'_>) -> Result<Assignments> {
        item.fields()?
            .0
            .entries()
            .map(|(name, value)| Ok((name.text()?.into(), self.data(&value)?)))
            .collect()
    }

    pub(super) fn duration(&mut self, item: &Item<'_>) -> Result<TemplatedValue> {
        let data = self.data(item)?;
        if item.is_map() {
            item.fields()?.allow(&[&duration::UNITS])?;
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
                self.data(item)
            } else {
                Ok(TemplatedValue::Constant(item.boolean()?.into()))
            }
        })
    }
}
