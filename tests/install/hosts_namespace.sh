# shellcheck shell=sh
# Runs inside new namespaces: covers all that hosts mode writes to, then runs its arguments.
ip link set lo up
ip address add 192.0.2.10/32 dev lo
mount -t tmpfs -o mode=755 run /run
mkdir -p /run/systemd/system
mkdir -m 1777 /run/tmp
for folder in /etc /opt /usr/sbin /usr/local/share; do
    layer=/run/layers$folder
    mkdir -p "$layer/upper" "$layer/work"
    mount -t overlay -o "lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work" cover "$folder"
done
rm -rf /etc/hosts /etc/resolv.conf /etc/nsswitch.conf /usr/local/share/ca-certificates
mkdir /usr/local/share/ca-certificates
echo "nameserver 127.0.0.53" >/etc/resolv.conf
echo "hosts: files dns" >/etc/nsswitch.conf
: >/etc/ca-certificates.conf
rm -rf /etc/ca-certificates/update.d/*
printf 'Defaults !fqdn, !use_pty\nnobody ALL=(root) NOPASSWD: ALL\n' >/etc/sudoers.d/test
# The shell stays, since the namespace's first process must collect the orphans.
"$@"
exit
