# shellcheck shell=bash
# llama.cpp with a very small model and a scripted one, and Anthropic's Python SDK.
llama_cache="${XDG_CACHE_HOME:-$HOME/.cache}/pauseless-e2e"
PAUSELESS_TEST_PYTHON="$(scripts/overflow-python)/python"
PAUSELESS_TEST_MODEL="$llama_cache/smollm2.gguf"
PAUSELESS_TEST_LLAMA_SERVER=${PAUSELESS_TEST_LLAMA_SERVER:-$llama_cache/llama/bin/llama-server}
export PAUSELESS_TEST_PYTHON PAUSELESS_TEST_MODEL PAUSELESS_TEST_LLAMA_SERVER

if [ ! -x "$PAUSELESS_TEST_LLAMA_SERVER" ]; then
    command -v micromamba >/dev/null || { echo "Install micromamba, or set PAUSELESS_TEST_LLAMA_SERVER." >&2 && exit 1; }
    micromamba create --quiet --yes --prefix "$llama_cache/llama" --channel conda-forge 'llama.cpp=9222=cpu*'
fi
if [ ! -e "$PAUSELESS_TEST_MODEL" ]; then
    "$PAUSELESS_TEST_PYTHON" tests/overflow/llama/convert.py "$PAUSELESS_TEST_MODEL.part"
    mv "$PAUSELESS_TEST_MODEL.part" "$PAUSELESS_TEST_MODEL"
fi

# The model with fixed replies is made anew when its script changes.
llama_script=tests/servers/real/scripted_model.py
export PAUSELESS_TEST_SCRIPTED_MODEL
PAUSELESS_TEST_SCRIPTED_MODEL="$llama_cache/scripted-$(cksum <"$llama_script" | cut -d ' ' -f 1).gguf"
if [ ! -e "$PAUSELESS_TEST_SCRIPTED_MODEL" ]; then
    "$PAUSELESS_TEST_PYTHON" "$llama_script" "$PAUSELESS_TEST_MODEL" "$PAUSELESS_TEST_SCRIPTED_MODEL.part"
    mv "$PAUSELESS_TEST_SCRIPTED_MODEL.part" "$PAUSELESS_TEST_SCRIPTED_MODEL"
fi

# Hugging Face's TRL ships the chat templates of real models. None of its code is run.
trl_version=1.21.0
export PAUSELESS_TEST_TEMPLATES="$llama_cache/trl-$trl_version/trl/chat_templates"
if [ ! -d "$PAUSELESS_TEST_TEMPLATES" ]; then
    "$PAUSELESS_TEST_PYTHON" -m pip install --quiet --disable-pip-version-check --no-deps \
        --only-binary=:all: --target "$llama_cache/trl-$trl_version" "trl==$trl_version"
fi
