#!/usr/bin/env bash
# Checks the peers' format, lints and types, with tools that are installed for this run alone.
set -euo pipefail
cd "$(dirname "$0")"

tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check --no-compile \
    --constraint requirements.txt numpy mypy==2.5.0 ruff==0.17.8

"$tools/bin/ruff" format --check --no-cache
"$tools/bin/ruff" check --no-cache
"$tools/bin/mypy" --cache-dir "$tools/cache" .
