"""A real ZITADEL mails an invitation, and signs a member in through an identity provider. All three are on loopback.

Usage: ZITADEL_URL=… ZITADEL_TOKEN=… ORGFORM_BIN=… target/judges/sdks/bin/python zitadel_real.py

The instance must be a spare one, since its mail provider is replaced meanwhile. It needs `loginV2.required` off, and a
`HTTPClient.DenyList` without loopback.
"""

import base64
import email
import email.policy
import html
import http.client
import json
import os
import re
import secrets
import shutil
import socketserver
import threading
import time
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from support import ROOT, Json, Project, Tally, eventually, expect, loopback, send

URL, TOKEN = loopback(os.environ["ZITADEL_URL"]), os.environ["ZITADEL_TOKEN"]
NAME = f"judge{secrets.token_hex(3)}"
LOGIN = f"{NAME}.acme.example"
REDIRECT = "https://acme.example/in"
PLATFORM = """\
version: 1
name: {name}
zitadel:
  url: {url}
  smtp:
    host: 127.0.0.1:{port}
    from: Demo <in@demo.example>
    user: api
    password: ${{secrets.mail}}
    tls: false
secrets: {{ mail: {{ generate: 32 }} }}
auth: {{ machines: {{ login: {{ instance_roles: [IAM_LOGIN_CLIENT] }} }} }}
"""
ORG = """\
secrets: {{ idp: {{ generate: 32, format: hex }} }}
auth:
  roles: [viewer]
  clients: {{ web: {{ type: web, redirect_uris: ["{redirect}"] }} }}
  members: {{ finance: {{ email: finance@acme.example, roles: [viewer] }} }}
  login: {{ host: {login} }}
  branding: {{ logo: ../logo.svg }}
  sso: {{ own: {{ type: oidc, issuer: "{issuer}", client_id: app, client_secret: "${{secrets.idp}}" }} }}
"""


def serve(cleanup: ExitStack, server: socketserver.TCPServer) -> int:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.server_close)
    cleanup.callback(server.shutdown)
    return server.server_address[1]


def encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Mailbox(socketserver.StreamRequestHandler):
    """Each mail is the password that it came with, its sender, its recipient and its text."""

    mails: list[tuple[str, str, str, str]] = []

    def handle(self) -> None:
        password = ""
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            verb, *words = line.split()
            if verb == b"AUTH":
                password = base64.b64decode(words[1]).decode().split("\0")[2]
            elif verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                mail = email.message_from_bytes(
                    b"".join(iter(self.rfile.readline, b".\r\n")), policy=email.policy.default
                )
                self.mails.append((password, mail["from"], mail["to"], html.unescape(mail.get_content())))
            replies = {b"EHLO": b"250-hello\r\n250 AUTH PLAIN", b"AUTH": b"235 ok", b"QUIT": b"221 bye"}
            self.wfile.write(replies.get(verb, b"250 ok") + b"\r\n")


class Provider(BaseHTTPRequestHandler):
    """It knows one person, and takes only the secret in `secret`."""

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    person = {"sub": "7", "email": "finance@acme.example", "email_verified": True, "preferred_username": "finance"}
    issuer = secret = ""

    def answer(self, body: Json, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self) -> None:
        modulus = encoded(self.key.public_key().public_numbers().n.to_bytes(256))
        endpoints = {f"{name}_endpoint": f"{self.issuer}/{name}" for name in ["authorization", "token", "userinfo"]}
        pages = {
            "/.well-known/openid-configuration": endpoints | {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/keys"},
            "/keys": {"keys": [{"kty": "RSA", "use": "sig", "kid": "1", "alg": "RS256", "n": modulus, "e": "AQAB"}]},
            "/userinfo": self.person,
        }
        self.answer(pages[self.path])

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        basic = base64.b64decode(self.headers.get("authorization", "").removeprefix("Basic ")).decode()
        if self.secret not in [form.get("client_secret"), basic.removeprefix("app:")]:
            return self.answer({"error": "invalid_client"}, 401)
        claims = self.person | {"iss": self.issuer, "aud": "app", "iat": int(time.time()), "exp": int(time.time()) + 60}
        signed = ".".join(encoded(json.dumps(part).encode()) for part in [{"alg": "RS256", "kid": "1"}, claims])
        signature = encoded(self.key.sign(signed.encode(), padding.PKCS1v15(), SHA256()))
        self.answer({"access_token": "a", "token_type": "Bearer", "id_token": f"{signed}.{signature}"})

    def log_message(self, *_: object) -> None:
        pass


def redirected(path: str, headers: dict[str, str]) -> dict[str, str]:
    """The query of the address to which ZITADEL sends a browser."""
    with closing(http.client.HTTPConnection(urlsplit(URL).netloc)) as connection:
        connection.request("GET", path, headers=headers)
        reply = connection.getresponse()
        assert reply.status == 302, reply.read()
        return dict(parse_qsl(urlsplit(reply.getheader("location", "")).query))


class Tenant(Project):
    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        port = serve(cleanup, socketserver.TCPServer(("127.0.0.1", 0), Mailbox))
        Provider.issuer = f"http://127.0.0.1:{serve(cleanup, HTTPServer(('127.0.0.1', 0), Provider))}"
        self.write("platform.yaml", PLATFORM.format(name=NAME, url=URL, port=port))
        self.write("orgs/acme.yaml", ORG.format(redirect=REDIRECT, login=LOGIN, issuer=Provider.issuer))
        shutil.copy(ROOT / "fixtures/sign-in/logo.svg", self.folder)
        self.env["ZITADEL_TOKEN"] = TOKEN
        cleanup.callback(self.destroy)
        self.converge()
        self.member = self.output("acme", "auth.members.finance.id")

    def call(self, method: str, body: Json) -> Json:
        """As the login app on the tenant's login host."""
        token = self.output("platform", "auth.machines.login.token")
        headers = {"authorization": f"Bearer {token}", "x-zitadel-public-host": LOGIN}
        status, reply, _ = send("POST", f"{URL}/zitadel.{method}", json.dumps(body).encode(), headers)
        assert status == 200, f"{method}: {reply!r}"
        return json.loads(reply)

    def invitation(self, number: int) -> dict[str, str]:
        eventually("the mail", lambda: len(Mailbox.mails) >= number)
        (password, sender, to, text) = Mailbox.mails[number - 1]
        expect(
            (password, sender, to),
            (self.output("platform", "secrets.mail"), "Demo <in@demo.example>", "finance@acme.example"),
        )
        (query,) = set(re.findall(rf'https://{LOGIN}/ui/v2/login/verify\?([^"\s<]+)', text))
        return dict(parse_qsl(query))

    def visit_provider(self) -> dict[str, str]:
        urls = {"successUrl": f"https://{LOGIN}/ok", "failureUrl": f"https://{LOGIN}/failed"}
        started = self.call(
            "user.v2.UserService/StartIdentityProviderIntent",
            {"idpId": self.output("acme", "auth.sso.own.id"), "urls": urls},
        )
        asked = dict(parse_qsl(urlsplit(started["authUrl"]).query))
        # This instance has no TLS.
        expect(asked["redirect_uri"].replace("http:", "https:"), self.output("acme", "auth.sso.own.redirect_uri"))
        return redirected(
            f"/idps/callback?{urlencode({'state': asked['state'], 'code': 'c'})}", {"x-zitadel-public-host": LOGIN}
        )


def an_invitation_arrives_with_a_link_to_the_login_host(tenant: Tenant) -> None:
    link = tenant.invitation(1)
    expect(
        [link["userId"], link["organization"], link["invite"]],
        [tenant.member, tenant.output("acme", "auth.org_id"), "true"],
    )


def another_comes_with_the_rotated_password_and_its_code_works(tenant: Tenant) -> None:
    tenant.run("rotate platform secrets.mail --yes")
    tenant.run("invite acme finance --yes")
    code = tenant.invitation(2)["code"]
    tenant.call("user.v2.UserService/VerifyInviteCode", {"userId": tenant.member, "verificationCode": code})
    expect(len(Mailbox.mails), 2)


def the_logo_is_served(tenant: Tenant) -> None:
    reply = tenant.call(
        "settings.v2.SettingsService/GetBrandingSettings", {"ctx": {"orgId": tenant.output("acme", "auth.org_id")}}
    )
    path = urlsplit(reply["settings"]["darkTheme"]["logoUrl"]).path
    expect(send("GET", URL + path)[1], (tenant.folder / "logo.svg").read_bytes())


def passwords_go_only_once_someone_is_linked(tenant: Tenant) -> None:
    tenant.edit("orgs/acme.yaml", "login: { ", "login: { passwords: false, ")
    tenant.run("apply --yes", 3, says="nobody could sign in")
    link = {"idpId": tenant.output("acme", "auth.sso.own.id"), "userId": "7", "userName": "finance"}
    tenant.call("user.v2.UserService/AddIDPLink", {"userId": tenant.member, "idpLink": link})
    tenant.converge()


def a_member_signs_in_through_the_provider_with_its_rotated_secret(tenant: Tenant) -> None:
    Provider.secret = tenant.output("acme", "secrets.idp")
    tenant.run("rotate acme secrets.idp --yes")
    assert "error" in tenant.visit_provider(), "ZITADEL still sends the old secret"
    Provider.secret = tenant.output("acme", "secrets.idp")
    intent = tenant.visit_provider()
    expect(intent.get("user", intent), tenant.member)

    client, secret = (tenant.output("acme", f"auth.clients.web.{it}") for it in ["id", "secret"])
    query = {
        "client_id": client,
        "redirect_uri": REDIRECT,
        "response_type": "code",
        "scope": f"openid {tenant.output('acme', 'auth.scope')}",
    }
    request = redirected(f"/oauth/v2/authorize?{urlencode(query)}", {})["authRequest"]
    checks = {
        "user": {"userId": tenant.member},
        "idpIntent": {"idpIntentId": intent["id"], "idpIntentToken": intent["token"]},
    }
    session = tenant.call("session.v2.SessionService/CreateSession", {"checks": checks})
    session = {name: session[name] for name in ["sessionId", "sessionToken"]}
    back = tenant.call("oidc.v2.OIDCService/CreateCallback", {"authRequestId": request, "session": session})
    form = {
        "grant_type": "authorization_code",
        "redirect_uri": REDIRECT,
        **dict(parse_qsl(urlsplit(back["callbackUrl"]).query)),
    }
    basic = base64.b64encode(f"{client}:{secret}".encode()).decode()
    headers = {"authorization": f"Basic {basic}", "content-type": "application/x-www-form-urlencoded"}
    token = json.loads(send("POST", f"{URL}/oauth/v2/token", urlencode(form).encode(), headers)[1])["access_token"]
    claims = json.loads(send("GET", f"{URL}/oidc/v1/userinfo", None, {"authorization": f"Bearer {token}"})[1])
    expect((claims["sub"], list(claims["urn:zitadel:iam:org:project:roles"])), (tenant.member, ["viewer"]))


if __name__ == "__main__":
    tally = Tally()
    cases = [
        an_invitation_arrives_with_a_link_to_the_login_host,
        another_comes_with_the_rotated_password_and_its_code_works,
        the_logo_is_served,
        passwords_go_only_once_someone_is_linked,
        a_member_signs_in_through_the_provider_with_its_rotated_secret,
    ]
    tally.together(cases, Tenant)
    tally.close()
