//! Which of a template's outputs are built from a `NoEcho` parameter. CloudFormation shows those in
//! plain text, and the template may have cut or encoded the parameter beyond recognition.

use serde_json::Value as Json;

use super::template::Template;

pub fn reveals(template: &Template, output: &str) -> bool {
    let hidden = |name: &str| template.parameters.get(name).is_some_and(|parameter| parameter.no_echo);
    uses(&template.tree["Outputs"][output]["Value"], &hidden)
}

fn uses(node: &Json, hidden: &dyn Fn(&str) -> bool) -> bool {
    match node {
        Json::Array(items) => items.iter().any(|item| uses(item, hidden)),
        Json::Object(entries) => entries.iter().any(|(function, argument)| {
            let named = match function.as_str() {
                "Ref" => argument.as_str().is_some_and(hidden),
                "Fn::Sub" => substitutes(argument, hidden),
                _ => false,
            };
            named || uses(argument, hidden)
        }),
        _ => false,
    }
}

/// The argument is a text, or a text and variables that go before parameters of their names.
fn substitutes(argument: &Json, hidden: &dyn Fn(&str) -> bool) -> bool {
    let text = argument.as_str().or(argument[0].as_str()).unwrap_or_default();
    let mut names = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.trim()));
    names.any(|name| hidden(name) && argument[1].get(name).is_none())
}
