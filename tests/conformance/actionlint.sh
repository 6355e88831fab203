#!/usr/bin/env bash
# Checks the GitHub Actions workflows that docs/ci.md shows, with actionlint from conda-forge.
set -euo pipefail
source "$(dirname "$0")/install.bash"
cd "$root"

version=1.7.12
from_conda_forge actionlint "actionlint=$version"

for title in "GitHub Actions" "From staging to production"; do
  workflow=$(awk -v title="### $title" '/^### /{section = $0} /^```/{inside = !inside; next} inside && section == title' docs/ci.md)
  if ! grep -q '^jobs:' <<<"$workflow"; then
    echo "docs/ci.md has no workflow under \"$title\"" >&2
    exit 1
  fi
  PATH="$judges/actionlint/bin:$PATH" actionlint -stdin-filename docs/ci.md - <<<"$workflow"
  echo "actionlint $version accepts the workflow under \"$title\""
done
