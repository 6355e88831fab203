# yaml-language-server: $schema=../orgform.schema.json
#
# One tenant. The file's name is its slug. Copy it for the next one, or move what they share
# into a template and name that under `extends`.
title: Acme Inc
protect: true

# An organization and a project in ZITADEL, with one client.
auth:
  clients:
    web:
      type: web
      redirect_uris: ["${apps.web.url}/auth/callback"]

databases:
  main: { engine: postgres }

# Made once, and sealed in state.
secrets:
  session: { generate: 32 }

apps:
  web:
    image: nginx:1.29
    port: 80
    # `@` is acme.example.test here, or the org's own `domain` if it has one.
    hosts: ["@"]
    health: /
    env:
      DATABASE_URL: ${databases.main.url}
      OIDC_ISSUER: ${auth.issuer}
      OIDC_CLIENT_ID: ${auth.clients.web.id}
      OIDC_CLIENT_SECRET: ${auth.clients.web.secret}
      # The app must ask for this scope, or sign-in follows the instance's rules and not the org's.
      OIDC_SCOPE: openid profile email ${auth.scope}
      SESSION_SECRET: ${secrets.session}
