#!/usr/bin/env bash
# Lets the vendors' own clients, octoDNS and a real Meilisearch judge the binary, on loopback.
set -euo pipefail
source "$(dirname "$0")/install.bash"

from_pypi sdks cloudflare==5.11.0 zitadel-client==4.1.9
from_pypi octodns octodns==1.22.0 octodns-cloudflare==1.2.0
from_conda_forge meilisearch meilisearch=1.5.1

failed=0
# The cleared environment keeps real credentials, URLs and proxies away from the clients.
judge() {
  echo "-- $2"
  env -i PATH="$PATH" ORGFORM_BIN="$ORGFORM_BIN" "$1" "$conformance/$2" "${@:3}" || failed=1
}
judge "$judges/sdks/bin/python" cloudflare_sdk.py
judge "$judges/sdks/bin/python" cloudflare_edge.py
judge "$judges/sdks/bin/python" zitadel_sdk.py
judge "$judges/octodns/bin/python" octodns_zones.py
judge python3 meilisearch.py "$judges/meilisearch"
exit "$failed"
