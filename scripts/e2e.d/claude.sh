# shellcheck shell=bash
# The real client, at the version that the docs describe, and a terminal to watch it in.
claude_version=2.1.358
claude_dir="${XDG_CACHE_HOME:-$HOME/.cache}/pauseless-e2e/claude-$claude_version"

scripts/need npm=npm tmux=tmux git=git
claude_programs="$claude_dir/node_modules/@anthropic-ai/claude-code-*/claude"
if ! compgen -G "$claude_programs" >/dev/null; then
    npm install --prefix "$claude_dir" --ignore-scripts --no-audit --no-fund --loglevel=error \
        "@anthropic-ai/claude-code@$claude_version"
fi
PAUSELESS_TEST_CLAUDE=$(compgen -G "$claude_programs" | sort | head -n 1)
export PAUSELESS_TEST_CLAUDE
