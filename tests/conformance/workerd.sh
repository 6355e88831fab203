#!/usr/bin/env bash
# Lets Cloudflare's own runtime run a Worker as it was uploaded, on loopback.
set -euo pipefail
source "$(dirname "$0")/install.bash"

from_npm workerd workerd@1.20261217.1

# The binary comes in a package for this machine's platform.
binaries=("$judges"/workerd/node_modules/@cloudflare/workerd-*/bin/workerd)
env -i PATH="$PATH" ORGFORM_BIN="$ORGFORM_BIN" python3 "$conformance/workerd.py" "${binaries[0]}"
