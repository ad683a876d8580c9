# shellcheck shell=bash
# LiteLLM's proxy, at the version that the docs describe.
litellm_version=1.108.36
litellm_dir="${XDG_CACHE_HOME:-$HOME/.cache}/pauseless-e2e/litellm-$litellm_version"

if [ ! -e "$litellm_dir/installed" ]; then
    python3 -m venv "$litellm_dir"
    "$litellm_dir/bin/pip" install --quiet --disable-pip-version-check --only-binary=:all: \
        "litellm[proxy]==$litellm_version"
    touch "$litellm_dir/installed"
fi
export PAUSELESS_TEST_LITELLM="$litellm_dir/bin/litellm"
