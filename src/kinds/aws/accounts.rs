//! Templates that make an organization or its accounts.

use super::files::TemplateFile;
use super::section::Stack;
use crate::kinds::expand::Cx;

pub const ACCOUNT: &str = "AWS::Organizations::Account";

pub fn founds_organization(stack: &Stack) -> bool {
    stack.template.iter().any(|file| file.template.has_resource_of_type("AWS::Organizations::Organization"))
}

/// Under any other policy, CloudFormation may close the account. Says whether the template makes any.
pub fn check_retained(cx: &mut Cx<'_, '_>, file: &TemplateFile) -> bool {
    let accounts = Vec::from_iter(file.template.resources().filter(|(_, it)| it["Type"] == ACCOUNT));
    for (name, _) in accounts.iter().filter(|(_, it)| it["DeletionPolicy"] != "Retain") {
        let message = format!("the account `{name}` in {} could be closed along with its stack", file.name);
        cx.error(&file.span, message, "give it `DeletionPolicy: Retain`");
    }
    !accounts.is_empty()
}
