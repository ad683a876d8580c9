# shellcheck shell=bash
# llama.cpp with a very small model, and Anthropic's Python SDK.
llama_cache="${XDG_CACHE_HOME:-$HOME/.cache}/pauseless-e2e"
PAUSELESS_TEST_PYTHON="$(scripts/overflow-python)/python"
PAUSELESS_TEST_MODEL="$llama_cache/smollm2.gguf"
PAUSELESS_TEST_LLAMA_SERVER=$(command -v llama-server || echo "$llama_cache/llama/bin/llama-server")
export PAUSELESS_TEST_PYTHON PAUSELESS_TEST_MODEL PAUSELESS_TEST_LLAMA_SERVER

if [ ! -x "$PAUSELESS_TEST_LLAMA_SERVER" ]; then
    command -v micromamba >/dev/null || { echo "Install llama.cpp or micromamba first." >&2 && exit 1; }
    micromamba create --quiet --yes --prefix "$llama_cache/llama" --channel conda-forge 'llama.cpp=9222=cpu*'
fi
if [ ! -e "$PAUSELESS_TEST_MODEL" ]; then
    "$PAUSELESS_TEST_PYTHON" tests/overflow/llama/convert.py "$PAUSELESS_TEST_MODEL.part"
    mv "$PAUSELESS_TEST_MODEL.part" "$PAUSELESS_TEST_MODEL"
fi
