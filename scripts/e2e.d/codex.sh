# shellcheck shell=bash
# The real Codex, at the version that the docs describe.
codex_version=0.177.4
codex_dir="${XDG_CACHE_HOME:-$HOME/.cache}/pauseless-e2e/codex-$codex_version"

scripts/need npm=npm
codex_programs="$codex_dir/node_modules/@openai/codex-*/vendor/*/bin/codex"
if ! compgen -G "$codex_programs" >/dev/null; then
    npm install --prefix "$codex_dir" --ignore-scripts --no-audit --no-fund --loglevel=error \
        "@openai/codex@$codex_version"
fi
PAUSELESS_TEST_CODEX=$(compgen -G "$codex_programs" | sort | head -n 1)
export PAUSELESS_TEST_CODEX
