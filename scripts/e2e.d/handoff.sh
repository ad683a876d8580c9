# shellcheck shell=bash
# The programs that sign commits.
scripts/need ssh-keygen=openssh-client gpg=gnupg
