#!/usr/bin/env bash
# Lets a real Traefik judge the way in, and Docker Compose the values that reach a container.
set -euo pipefail
source "$(dirname "$0")/install.bash"

from_conda_forge proxy traefik=3.6.12 docker-compose=5.5.1

env -i PATH="$PATH" ORGFORM_BIN="$ORGFORM_BIN" python3 "$conformance/proxy.py" "$judges/proxy"
