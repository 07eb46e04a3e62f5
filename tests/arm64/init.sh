#!/bin/busybox sh
# The first process of the emulated host. It hangs a job, collects, and writes all that it got to the console.
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin HOME=/tmp PYTHONPATH=/opt DEBUGINFOD_URLS= GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
ip link set lo up
hostname w0
echo '127.0.0.1 localhost w0' >/etc/hosts
cd /tmp

python3 /opt/hung_job.py &
until [ -e ready-0 ] && [ -e ready-1 ] && [ -e ready-2 ]; do
  kill -0 $! || poweroff -f
  sleep 1
done
sleep 5
python3 -c 'from postmortem.probe import capture; capture.capture(capture.Options(pid_all=True, samples=2, timeout=900))'
pid=$(cat ready-0)
grep -E 'State|TracerPid' "/proc/$pid/status" >status.txt
gdb -nx -batch -p "$pid" -ex 'set print frame-arguments none' -ex 'set print entry-values no' \
  -ex 'thread apply all bt' >plain-gdb.txt 2>&1
tar -cz dumps status.txt plain-gdb.txt ready-0 | base64 | sed 's/^/RESULT /'
poweroff -f
