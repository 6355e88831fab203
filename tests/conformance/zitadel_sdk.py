"""ZITADEL's official Python client reads what orgform made, and makes what orgform adopts."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Any

from support import TOKEN, Json, Project, Tally, expect, full_platform, loopback
from zitadel_client import Zitadel, models

SERVICES = {
    "organizations": "Organization",
    "projects": "Project",
    "applications": "Application",
    "users": "User",
    "authorizations": "Authorization",
    "internal_permissions": "InternalPermission",
    "instances": "Instance",
    "settings": "Settings",
}
LISTS = {
    "organizations.list_organizations": ("result", "id"),
    "projects.list_projects": ("projects", "projectId"),
    "applications.list_applications": ("applications", "applicationId"),
    "users.list_users": ("result", "userId"),
    "authorizations.list_authorizations": ("authorizations", "id"),
}
SCOPES = {"platform": "harbour", "acme": "harbour-acme", "globex": "harbour-globex", "initech": "harbour-initech"}


class Instance:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.sdk = Zitadel.with_access_token(loopback(project.sandbox), TOKEN)
        self.outputs: dict[str, Any] = {}

    def call(self, name: str, /, **fields: object) -> Json:
        """Both ways through the client's models, so the reply holds only the fields and enums that they know."""
        service, method = name.split(".")
        model = getattr(models, f"{SERVICES[service]}Service{method.title().replace('_', '')}Request")
        return getattr(getattr(self.sdk, service), method)(model.from_dict(fields)).to_dict()

    def rows(self, name: str) -> list[Any]:
        return list(self.call(name).get(LISTS[name][0], []))

    def auth(self, scope: str, path: str) -> Json:
        if scope not in self.outputs:
            self.outputs[scope] = self.project.json(f"output {scope}")["outputs"]
        return self.outputs[scope][f"auth.{path}"]

    def users(self) -> dict[str, Any]:
        users = self.rows("users.list_users")
        return {user["userId"]: user for user in users if user["username"].startswith("harbour-")}


def reads_the_organizations_and_domains(instance: Instance) -> None:
    titles = {"platform": "harbour-platform", "acme": "Acme Inc", "globex": "Globex", "initech": "Initech"}
    wanted = {instance.auth(scope, "org_id"): title for scope, title in titles.items()}
    wanted[instance.auth("initech", "customers.org_id")] = "Initech customers"
    orgs = [org for org in instance.rows("organizations.list_organizations") if org["name"] != "ZITADEL"]
    expect({org["id"]: org["name"] for org in orgs}, wanted)
    expect({org["state"] for org in orgs}, {"ORGANIZATION_STATE_ACTIVE"})

    reply = instance.call("organizations.list_organization_domains", organizationId=instance.auth("initech", "org_id"))
    domains = {each["domain"]: (each["isVerified"], each.get("isPrimary", False)) for each in reply["domains"]}
    expect(domains, {"initech.example": (True, False), "initech.auth.harbour.example": (True, True)})
    trusted = sorted(each["domain"] for each in instance.call("instances.list_trusted_domains")["trustedDomain"])
    expect(trusted, ["auth.acme.example", "auth.initech.example", "globex-auth.harbour.example"])


def reads_the_projects_roles_and_grants(instance: Instance) -> None:
    roles = {"platform": ["operator"], "initech": ["admin", "member"]}
    for scope, name in SCOPES.items():
        project_id = instance.auth(scope, "project_id")
        project = instance.call("projects.get_project", projectId=project_id)["project"]
        expect((project["name"], project["organizationId"]), (name, instance.auth(scope, "org_id")))
        expect(project["projectAccessRequired"], True)
        found = instance.call("projects.list_project_roles", projectId=project_id).get("projectRoles", [])
        expect(sorted(role["key"] for role in found), roles.get(scope, []))
    broker = instance.auth("platform", "projects.broker.id")
    project = instance.call("projects.get_project", projectId=broker)["project"]
    expect((project["name"], project["projectAccessRequired"]), ("harbour-broker", True))
    grants = instance.call("projects.list_project_grants")["projectGrants"]
    wanted = [(broker, instance.auth(org, "org_id"), ["tenant"]) for org in ["acme", "globex", "initech"]]
    wanted.append((instance.auth("initech", "project_id"), instance.auth("initech", "customers.org_id"), ["member"]))
    expect(
        sorted((it["projectId"], it["grantedOrganizationId"], it["grantedRoleKeys"]) for it in grants), sorted(wanted)
    )


def reads_the_identity_provider_and_the_branding(instance: Instance) -> None:
    request = models.IdentityProviderServiceGetIDPByIDRequest(id=instance.auth("initech", "sso.entra.id"))
    config = instance.sdk.idps.get_idpby_id(request).to_dict()["idp"]["config"]
    expect(config["azureAd"]["tenant"], {"tenantId": "7f3c1a52-0d4e-4b6a-9c18-5e2f8a6b3d90"})
    expect(config["options"], {"isLinkingAllowed": True, "autoLinking": "AUTO_LINKING_OPTION_EMAIL"})
    for org in ["org_id", "customers.org_id"]:
        settings = instance.call("settings.get_branding_settings", ctx={"orgId": instance.auth("initech", org)})[
            "settings"
        ]
        themes = [settings["lightTheme"], settings["darkTheme"]]
        expect([(it["primaryColor"], "logoUrl" in it) for it in themes], [("#0b6e4f", True), ("#6bd6ae", True)])


def reads_the_clients(instance: Instance) -> None:
    # ZITADEL leaves out an enum's first value, which is a web app with a Basic secret.
    web = (None, None)
    spa = ("OIDC_APP_TYPE_USER_AGENT", "OIDC_AUTH_METHOD_TYPE_NONE")
    native = ("OIDC_APP_TYPE_NATIVE", "OIDC_AUTH_METHOD_TYPE_NONE")
    wanted = [
        ("platform", "console", web, "https://admin.harbour.example/auth/callback", None),
        ("acme", "web", web, "https://acme.example/auth/callback", "auth.acme.example"),
        ("globex", "web", web, "https://globex.harbour.example/auth/callback", "globex-auth.harbour.example"),
        ("initech", "web", web, "https://initech.example/auth/callback", "auth.initech.example"),
        ("initech", "portal", spa, "https://initech.example/portal/callback", "auth.initech.example"),
        ("initech", "mobile", native, "example.initech:/callback", "auth.initech.example"),
    ]
    apps = {app["name"]: app for app in instance.rows("applications.list_applications")}
    expect(apps["harbour-initech-web"]["oidcConfiguration"]["postLogoutRedirectUris"], ["https://initech.example/"])
    for scope, key, kind, redirect, login in wanted:
        app = apps.pop(f"{SCOPES[scope]}-{key}")
        config = app["oidcConfiguration"]
        expect(app["projectId"], instance.auth(scope, "project_id"))
        expect((config["clientId"], config["redirectUris"]), (instance.auth(scope, f"clients.{key}.id"), [redirect]))
        expect((config.get("applicationType"), config.get("authMethodType")), kind)
        expect(config["responseTypes"], ["OIDC_RESPONSE_TYPE_CODE"])
        expect(config["grantTypes"], ["OIDC_GRANT_TYPE_AUTHORIZATION_CODE", "OIDC_GRANT_TYPE_REFRESH_TOKEN"])
        expect(config.get("loginVersion"), login and {"loginV2": {"baseUri": f"https://{login}/ui/v2/login"}})
    expect(
        apps.pop("harbour-initech-api")["apiConfiguration"], {"clientId": instance.auth("initech", "clients.api.id")}
    )
    expect(apps.pop("harbour-broker-web")["projectId"], instance.auth("platform", "projects.broker.id"))
    expect([name for name in apps if name.startswith("harbour")], [])


def reads_the_users_and_tokens(instance: Instance) -> None:
    users = instance.users()
    tokens = {each["userId"]: each for each in instance.call("users.list_personal_access_tokens")["result"]}
    for scope, email, family in [
        ("platform", "operator@harbour.example", "Operator"),
        ("initech", "owner@initech.example", "Owner"),
    ]:
        user = users.pop(instance.auth(scope, "owner.id"))
        expect(user["username"], f"{SCOPES[scope]}-owner")
        expect(user["details"]["resourceOwner"], instance.auth(scope, "org_id"))
        profile = user["human"]["profile"]
        expect((user["human"]["email"]["email"], profile["givenName"], profile["familyName"]), (email, "First", family))
    expect(
        users.pop(instance.auth("initech", "members.finance.id"))["human"]["email"]["email"], "finance@initech.example"
    )
    for scope, key, days in [("platform", "login", 365), ("initech", "backend", 90)]:
        user = users.pop(instance.auth(scope, f"machines.{key}.id"))
        expect((user["username"], "machine" in user), (f"{SCOPES[scope]}-{key}", True))
        expect(user["details"]["resourceOwner"], instance.auth(scope, "org_id"))
        left = tokens.pop(user["userId"])["expirationDate"] - datetime.now(UTC)
        expect(round(left / timedelta(days=1)), days)
    expect((users, tokens), ({}, {}))


def reads_who_has_which_role(instance: Instance) -> None:
    names = {user_id: user["username"] for user_id, user in instance.users().items()}
    found = [
        (names[each["user"]["id"]], each["project"]["id"], [role["key"] for role in each["roles"]])
        for each in instance.rows("authorizations.list_authorizations")
    ]
    wanted = [
        ("harbour-initech-backend", instance.auth("initech", "project_id"), ["admin"]),
        ("harbour-initech-finance", instance.auth("initech", "project_id"), ["member"]),
        ("harbour-initech-finance", instance.auth("platform", "projects.broker.id"), ["tenant"]),
        ("harbour-initech-owner", instance.auth("initech", "project_id"), ["admin"]),
        ("harbour-owner", instance.auth("platform", "project_id"), ["operator"]),
    ]
    expect(sorted(found), sorted(wanted))

    found = [
        (names[each["user"]["id"]], each.get("instance") or each["organization"]["id"], each["roles"])
        for each in instance.call("internal_permissions.list_administrators")["administrators"]
        if each["user"]["id"] in names
    ]
    wanted = [
        ("harbour-initech-owner", instance.auth("initech", "org_id"), ["ORG_USER_MANAGER"]),
        ("harbour-login", True, ["IAM_LOGIN_CLIENT"]),
        ("harbour-owner", instance.auth("platform", "org_id"), ["ORG_USER_MANAGER"]),
    ]
    expect(sorted(found), wanted)


PLATFORM = 'version: 1\nname: demo\nzitadel: { url: "https://auth.example" }\n'
ORG = """\
title: Acme
auth:
  roles: [admin]
  owner: { email: owner@acme.example, given_name: First, family_name: Owner, roles: [admin] }
  machines:
    backend: {}
  clients:
    web: { type: web, redirect_uris: ["https://acme.example/callback"] }
    api: { type: api }
"""


class MadeByTheSdk(Instance):
    """All that the files declare, made by the client, and beside it some things that they do not declare."""

    def __init__(self, cleanup: ExitStack) -> None:
        project = Project(cleanup)
        project.write("platform.yaml", PLATFORM)
        project.write("orgs/acme.yaml", ORG)
        project.use_sandbox_mode()
        super().__init__(project)
        self.org = self.call("organizations.add_organization", name="Acme")["organizationId"]
        self.main = self.call("projects.create_project", organizationId=self.org, name="demo-acme")["projectId"]
        for role in ["admin", "legacy"]:
            self.call("projects.add_project_role", projectId=self.main, roleKey=role, displayName=role)
        oidc = {
            "redirectUris": ["https://acme.example/callback"],
            "responseTypes": ["OIDC_RESPONSE_TYPE_CODE"],
            "grantTypes": ["OIDC_GRANT_TYPE_AUTHORIZATION_CODE"],
            "accessTokenType": "OIDC_TOKEN_TYPE_JWT",
            "clockSkew": "2s",
        }
        api = {"authMethodType": "API_AUTH_METHOD_TYPE_BASIC"}
        owner = self.human("demo-acme-owner", "owner@acme.example")
        resource = {"organizationId": self.org}
        self.call(
            "internal_permissions.create_administrator", userId=owner, resource=resource, roles=["ORG_USER_MANAGER"]
        )
        self.declared = {
            "zitadel.org/main": self.org,
            "zitadel.project/main": self.main,
            "zitadel.role/admin": f"{self.main}/admin",
            "zitadel.client/web": self.client("demo-acme-web", oidcConfiguration=oidc),
            "zitadel.client/api": self.client("demo-acme-api", apiConfiguration=api),
            "zitadel.user/owner": owner,
            "zitadel.administrator/owner.roles": f"{owner}/{self.org}",
            "zitadel.authorization/owner.roles": self.authorize(owner, "admin"),
            "zitadel.machine/backend": self.user("demo-acme-backend", machine={"name": "backend"}),
        }
        self.call("organizations.add_organization", name="Acme Labs")
        self.call("projects.create_project", organizationId=self.org, name="legacy")
        self.client("legacy", oidcConfiguration=oidc)
        self.authorize(self.human("member", "member@acme.example"), "legacy")

    def client(self, name: str, **config: object) -> str:
        return str(
            self.call("applications.create_application", projectId=self.main, name=name, **config)["applicationId"]
        )

    def user(self, name: str, **kind: object) -> str:
        return str(self.call("users.create_user", organizationId=self.org, username=name, **kind)["id"])

    def human(self, name: str, email: str) -> str:
        profile = {"givenName": "First", "familyName": "Owner"}
        return self.user(name, human={"profile": profile, "email": {"email": email, "isVerified": True}})

    def authorize(self, user: str, role: str) -> str:
        place = {"projectId": self.main, "organizationId": self.org}
        return str(self.call("authorizations.create_authorization", userId=user, roleKeys=[role], **place)["id"])

    def everything(self) -> dict[str, Any]:
        """Each object as the client reads it, by its id, and the clients' secrets."""
        roles = self.call("projects.list_project_roles", projectId=self.main)["projectRoles"]
        administrators = self.call("internal_permissions.list_administrators")["administrators"]
        return (
            {row[key]: row for name, (_, key) in LISTS.items() for row in self.rows(name)}
            | {f"{self.main}/{role['key']}": role for role in roles}
            | {f"{each['user']['id']}/{each.get('organization', {}).get('id')}": each for each in administrators}
            | {"secrets": self.project.vendor("POST", "/_sandbox/zitadel/secrets", {})}
        )


def adopts_what_is_declared_and_leaves_the_rest(instance: MadeByTheSdk) -> None:
    project, before = instance.project, instance.everything()
    project.run("apply --yes", 3, says="--adopt")
    expect(instance.everything(), before)

    project.converge("--adopt")
    ids = project.ids("acme")
    expect({address: ids.get(address) for address in instance.declared}, instance.declared)
    project.destroy()
    after = instance.everything()
    expect(after.keys(), before.keys())
    # An adopted project keeps other organizations out from then on.
    before[instance.main] |= {"projectAccessRequired": True}
    # Only a machine user has a place for a mark.
    for key in before.keys() - {instance.declared["zitadel.machine/backend"]}:
        expect(after[key], before[key])


def an_update_keeps_the_settings_that_are_not_declared(instance: MadeByTheSdk) -> None:
    web, moved = instance.declared["zitadel.client/web"], "https://app.acme.example/callback"
    before = instance.everything()[web]["oidcConfiguration"]
    instance.project.edit("orgs/acme.yaml", "https://acme.example/callback", moved)
    instance.project.converge("--adopt")
    after = instance.everything()[web]["oidcConfiguration"]
    # ZITADEL derives the allowed origins from the redirects.
    derived = {"allowedOrigins": None}
    expect(after | derived, before | derived | {"redirectUris": [moved]})


if __name__ == "__main__":
    tally = Tally()
    reads = [
        reads_the_organizations_and_domains,
        reads_the_projects_roles_and_grants,
        reads_the_clients,
        reads_the_identity_provider_and_the_branding,
        reads_the_users_and_tokens,
        reads_who_has_which_role,
    ]
    tally.together(reads, lambda cleanup: Instance(full_platform(cleanup)))
    adoptions = [adopts_what_is_declared_and_leaves_the_rest, an_update_keeps_the_settings_that_are_not_declared]
    tally.each(adoptions, MadeByTheSdk)
    tally.close()
