#!/usr/bin/env bash
# Installs the page's linter, type checker and browser driver, unless they are up to date.
set -euo pipefail
cd "$(dirname "$0")"
../../scripts/need npm=npm
[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --no-audit --no-fund --loglevel=error
