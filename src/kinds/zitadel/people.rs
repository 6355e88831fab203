//! The owner and the members, with their invitations.

use std::collections::BTreeMap;

use super::hosts::{login_base, login_site};
use super::tenant::{Tenant, companion};
use super::users::USER_MANAGER;
use super::{Auth, Marked, TRUSTED_DOMAIN, smtp};
use crate::declaration::Located;
use crate::declaration::prelude::Email;
use crate::kinds::expand::Cx;
use crate::model::{Docs, End, Resource, Writes, kind};

kind! {
    pub const USER: UserKind = "zitadel.user" {
        docs: Docs {
            summary: "The account of the owner or of a member",
            example: "owner",
            permissions: "`user.read`, `user.write`, `user.delete`",
        },
        end: End::LosesData,
        writes: Writes::UNIQUE,
    }
    shares MARKED: Marked {}
    fields {
        org: String => [Locates, Replaces],
        username: String => [Unreadable],
        /// An address that the person changes is no drift.
        email: String => [Locates, Unreadable],
        given_name: String,
        family_name: String,
        /// The login app to which the mail about a new address leads, where the scope has a login host.
        login: String => [Uncompared],
    }
}

kind! {
    /// No field locates it, so that a plan can tell before the account exists that no mail would go out.
    pub const INVITE: InviteKind = "zitadel.invite" {
        docs: Docs {
            summary: "The one invitation that is mailed to the owner or a member",
            example: "owner",
            permissions: "`user.read`, `user.write`, `iam.read`",
        },
        writes: Writes::UNIQUE,
    }
    fields {
        user: String => [Replaces],
        /// The login app to which its link leads, where the scope has a login host.
        login: String => [Uncompared],
        /// The platform declares the mail provider, and this step waits for it.
        awaits_smtp: bool => [Uncompared],
    }
    notes {
        /// Whether ZITADEL answered the request to send it.
        confirmed: bool,
    }
}

pub const OWNER: &str = "owner";
/// What the names in members' addresses start with.
pub const MEMBERS: &str = "members.";
/// ZITADEL takes 200 characters for a link's template, most of which its path and query need.
const LONGEST_LOGIN_HOST: usize = 90;

pub fn outputs(cx: &mut Cx<'_, '_>, auth: &Auth) {
    let members = auth.members.keys().map(|key| format!("{MEMBERS}{key}"));
    for name in auth.owner.iter().map(|_| OWNER.to_owned()).chain(members) {
        cx.define(format!("auth.{name}.id"), cx.address(&USER, &name).id());
    }
}

struct Person<'a> {
    key: &'a str,
    email: &'a Located<Email>,
    names: [&'a Option<Located<String>>; 2],
    roles: &'a [Located<String>],
    projects: &'a BTreeMap<String, Vec<Located<String>>>,
}

impl Tenant<'_, '_, '_> {
    pub fn people(&mut self) {
        let auth = self.auth;
        if let Some(it) = &auth.owner {
            let names = [&it.given_name, &it.family_name];
            let person =
                Person { key: OWNER, email: &it.email, names, roles: &it.roles, projects: &it.projects };
            let least = (!self.has_org_owner(&it.roles)).then_some(USER_MANAGER);
            self.person(self.resource(&USER, OWNER, "auth.owner", &it.span), &person, least);
        }
        for (key, it) in &auth.members {
            let (name, names) = (format!("{MEMBERS}{key}"), [&it.given_name, &it.family_name]);
            let user = self.resource(&USER, &name, &format!("auth.{name}"), &it.span);
            let person = Person { key, email: &it.email, names, roles: &it.roles, projects: &it.projects };
            self.person(user.formerly(it.former().map(|old| format!("{MEMBERS}{old}"))), &person, None);
        }
    }

    /// `least` is an administrator role that the person has whatever is declared.
    fn person(&mut self, user: Resource<UserKind>, person: &Person<'_>, least: Option<&str>) {
        // A username is unique in the whole instance, and one person may be in several organizations.
        let username = self.cx.remote_name("ZITADEL user", person.key, &user.span);
        let site = login_site(self.cx);
        let login = site.as_ref().map(login_base);
        let mut user = (user.within(USER.org, &self.org))
            .field(USER.username, username)
            .field(USER.email, person.email.as_str())
            .optional(USER.login, login.as_ref());
        for (field, name) in [USER.given_name, USER.family_name].into_iter().zip(person.names) {
            name.iter().for_each(|name| self.check_length("a name", name, &name.span));
            user = user.field(field, name.as_ref().map(|name| name.trim()));
        }
        let rights = self.assign(&user, person.roles, person.projects, least);
        let has_smtp = self.cx.platform.zitadel.as_ref().is_some_and(|zitadel| zitadel.smtp.is_some());
        let mut invite = companion(&INVITE, &user)
            .within(INVITE.user, &user.address)
            .optional(INVITE.login, login)
            .optional(INVITE.awaits_smtp, has_smtp.then_some(true))
            .after(rights)
            .after(has_smtp.then(smtp::provider));
        if let Some(site) = &site {
            if site.host.len() > LONGEST_LOGIN_HOST {
                let message =
                    format!("an invitation's link has room for a host of {LONGEST_LOGIN_HOST} characters");
                self.cx.error(&site.span, message, "choose a shorter login host");
            }
            invite =
                self.cx.after_reachable(invite.after([self.cx.address(&TRUSTED_DOMAIN, &site.host)]), site);
        }
        self.add(invite);
        self.add(user);
    }
}
