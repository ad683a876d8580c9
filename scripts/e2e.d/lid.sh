# shellcheck shell=bash
# A D-Bus daemon for the tests to start, with mock system services and a keychain to put on it.
[ "$(uname)" != Linux ] || scripts/need dbus-daemon=dbus gdbus=libglib2.0-bin \
    /usr/lib/python3/dist-packages/dbusmock=python3-dbusmock gnome-keyring-daemon=gnome-keyring
