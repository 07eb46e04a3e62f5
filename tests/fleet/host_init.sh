# Process 1 of a host: hides the checkout, takes its own name, users and /tmp, and runs a real sshd.
# Arguments: the host's folder, its hostname, the checkout, and shell commands that give it its quirks.
set -eu
hostname "$2"
for file in passwd shadow; do mount --bind "$1/$file" "/etc/$file"; done
[ ! -e /etc/sudoers ] || mount --bind "$1/sudoers" /etc/sudoers
for folder in "$3" /tmp /var/tmp /dev/shm /run /opt /home; do mount -t tmpfs tmpfs "$folder"; done
mkdir /run/sshd
cp -r "$1/home" /home/user
eval "$4"
cd /
/usr/sbin/sshd -D -e -f "$1/sshd_config" &
# Our own pid as the login node numbers it, whose /proc is still mounted.
read -r pid _ </proc/self/stat
mount -t proc proc /proc
echo "process 1 is $pid"
wait
