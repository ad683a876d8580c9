#!/usr/bin/env bash
# Copies the page's two libraries out of node_modules, at the versions in package.json.
set -euo pipefail
cd "$(dirname "$0")/node_modules"
to=../page/vendor
# Browsers resolve no bare names, and the source maps are not shipped.
module() { sed -e 's|from"preact"|from"./preact.js"|' -e '/^\/\/# sourceMappingURL/d' "$1"; }
module preact/dist/preact.mjs >$to/preact.js
module preact/hooks/dist/hooks.mjs >$to/hooks.js
cp preact/LICENSE $to/preact.LICENSE
cp uplot/dist/uPlot.iife.min.js $to/uplot.js
cp uplot/dist/uPlot.min.css $to/uplot.css
cp uplot/LICENSE $to/uplot.LICENSE
