//! Exports and `Fn::ImportValue`, by which one stack must come after another.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::constraints::walk;
use super::template::Template;
use crate::kinds::aws::{NAMED, PLACE, STACK, StackKind};
use crate::kinds::expand::Expansion;
use crate::model::{Address, Desired, Expr, Resource};

/// An export's name, with the region, role and account that it is seen in.
type Name = [String; 4];

#[derive(Default)]
pub struct Exchange {
    exporters: HashMap<Name, Vec<Address>>,
    imports: Vec<(Name, Address)>,
}

impl Exchange {
    pub fn note(&mut self, stack: &Resource<StackKind>, template: &Template) {
        let name = |json: &Json| {
            let [region, role, account] =
                [PLACE.region, PLACE.role, PLACE.account].map(|it| text(stack.get(it)).unwrap_or_default());
            let account = text(stack.get(PLACE.referred_role)).unwrap_or(account);
            Some([spell(json, &Json::Null, stack)?, region, role, account])
        };
        let outputs = template.tree["Outputs"].as_object().into_iter().flat_map(|all| all.values());
        for export in outputs.filter_map(|output| name(&output["Export"]["Name"])) {
            self.exporters.entry(export).or_default().push(stack.address.clone());
        }
        walk(&template.tree, &mut |key, value| {
            let import = (key == "Fn::ImportValue").then(|| name(value)).flatten();
            self.imports.extend(import.map(|name| (name, stack.address.clone())));
        });
    }

    /// An org never waits for another org.
    fn order(&self, desired: &mut Desired) {
        for (name, importer) in &self.imports {
            let is_near =
                |it: &&Address| *it != importer && (it.scope == importer.scope || it.scope.is_platform());
            let exporters = self.exporters.get(name).into_iter().flatten().filter(is_near);
            if let Some(stack) = desired.resources.get_mut(importer) {
                stack.edges.after.extend(exporters.cloned());
            }
        }
    }
}

pub fn order_by_exports(expansion: &mut Expansion<'_>) {
    expansion.shared(|exchange: &mut Exchange, desired| exchange.order(desired));
}

/// A value that is still to come is known by its reference.
fn text(field: Option<&Expr>) -> Option<String> {
    let expr = field?;
    Some(expr.constant().map_or_else(|| expr.expose_shape().to_string(), |value| value.expose_text()))
}

/// The text that a name comes to, as far as the files tell. `own` holds the variables of an `Fn::Sub`.
fn spell(json: &Json, own: &Json, stack: &Resource<StackKind>) -> Option<String> {
    let variable = |name: &str| match (own.get(name), name) {
        (Some(value), _) => spell(value, &Json::Null, stack),
        (_, "AWS::StackName") => text(stack.get(NAMED.name)),
        (_, "AWS::Region") => text(stack.get(PLACE.region)),
        _ if name.starts_with("AWS::") => Some(name.to_owned()),
        _ => text(stack.get(STACK.parameters.at(name))),
    };
    let Some((function, argument)) = json.as_object().and_then(|call| call.iter().next()) else {
        return json.as_str().map(str::to_owned);
    };
    match function.as_str() {
        "Ref" => variable(argument.as_str()?),
        "Fn::Join" => {
            let parts = argument[1].as_array()?.iter().map(|part| spell(part, own, stack));
            Some(parts.collect::<Option<Vec<_>>>()?.join(argument[0].as_str()?))
        }
        "Fn::Sub" if argument.is_array() => {
            spell(&serde_json::json!({"Fn::Sub": argument[0].as_str()?}), &argument[1], stack)
        }
        "Fn::Sub" => {
            let mut pieces = argument.as_str()?.split("${");
            let first = pieces.next()?.to_owned();
            pieces.try_fold(first, |text, piece| {
                let (name, rest) = piece.split_once('}')?;
                Some(text + &variable(name)? + rest).filter(|text| text.len() <= 4096)
            })
        }
        _ => None,
    }
}
