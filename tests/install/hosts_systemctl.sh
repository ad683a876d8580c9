#!/bin/sh
# Stands in for systemd inside the tests' namespaces.
if [ -e /run/kill-at ]; then
    case " $* " in *" $(cat /run/kill-at) "*)
        rm /run/kill-at
        # Ends `pauseless enable`, which is one of this process's ancestors, and its root step.
        pid=$$
        until [ "$(cat "/proc/$pid/comm")" = pauseless ]; do
            pid=$(sed -n 's/^PPid:\t//p' "/proc/$pid/status")
        done
        kill -KILL "$pid"
        exit 1
        ;;
    esac
fi

stop() {
    [ -e /run/hosts.pid ] || return 0
    pid=$(cat /run/hosts.pid)
    rm /run/hosts.pid
    kill "$pid"
    while [ -e "/proc/$pid/exe" ]; do sleep 0.1; done
}

case "$*" in
"restart pauseless-hosts.service")
    stop
    eval "setsid $(sed -n 's/^ExecStart=//p' /etc/systemd/system/pauseless-hosts.service) </dev/null >/run/hosts.log 2>&1 &"
    echo $! >/run/hosts.pid
    ;;
"disable --now pauseless-hosts.service") stop ;;
--user*"start pauseless-gateway.service") setsid sh /run/start-gateway </dev/null >/dev/null 2>&1 & ;;
esac
