# shellcheck shell=bash
# Chromium and Playwright, for the dashboard's tests.
crates/dashboard/install-tools.sh
if [ -z "${PAUSELESS_TEST_CHROMIUM:-}" ]; then
    scripts/need chromium=chromium
    PAUSELESS_TEST_CHROMIUM=$(command -v chromium)
fi
export PAUSELESS_TEST_CHROMIUM
