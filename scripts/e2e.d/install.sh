# shellcheck shell=bash
# For the tests of `enable`: kills at each step, units and property lists, and hosts mode.
scripts/need python3=python3
if [ "$(uname)" = Linux ]; then
    scripts/need strace=strace systemd-analyze=systemd sudo=sudo setpriv=util-linux \
        update-ca-certificates=ca-certificates
fi
