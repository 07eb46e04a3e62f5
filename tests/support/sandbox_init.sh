# Process 1 of a sandbox: lays out its mounts, then reaps orphans until its standard input closes.
# Arguments: host name, a hosts file, then pairs of a folder and the name that it takes under /srv.
set -eu
hostname "$1"
ip link set lo up
mount --bind "$2" /etc/hosts
shift 2
mount -t tmpfs tmpfs /srv
while [ $# -gt 0 ]; do
  mkdir "/srv/$2"
  mount --bind "$1" "/srv/$2"
  shift 2
done
mount -t tmpfs tmpfs /dev/shm
cd /
# A shell that waits for one child reaps every other too. This one's command line holds no path of the machine.
exec sh -c 'echo ready; cat >/dev/null; exit'
