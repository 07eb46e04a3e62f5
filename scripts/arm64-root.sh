#!/usr/bin/env bash
# Unpack Debian's arm64 kernel, Python and gdb, and the AArch64 wheels of torch and py-spy, for the tests to boot under qemu.
# Usage: scripts/arm64-root.sh FOLDER      (nothing is installed on this machine, and nothing is emulated)
set -euo pipefail

mkdir -p "$1"/{apt/{lists,cache/archives}/partial,root}
cd "$1"
touch apt/status
options=(-o Dir::State::Lists="$PWD/apt/lists" -o Dir::State::Status="$PWD/apt/status" -o Dir::Cache="$PWD/apt/cache"
  -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1)
apt-get -qq "${options[@]}" update
apt-get -qq "${options[@]}" install --yes --download-only --no-install-recommends python3 gdb-minimal busybox-static
kernel=$(apt-cache "${options[@]}" depends linux-image-cloud-arm64 | awk '/Depends/ {print $2}')
(cd apt && apt-get -qq "${options[@]}" download "$kernel")
dpkg-deb --fsys-tarfile apt/linux-image*.deb | tar -xO --wildcards './boot/vmlinuz*' >vmlinuz
for package in apt/cache/archives/*.deb; do dpkg-deb -x "$package" root; done

version=$(basename root/usr/lib/python3.[0-9]*)
python3 -m pip install --quiet --target root/usr/lib/python3/dist-packages --only-binary :all: --no-compile --no-deps \
  --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --python-version "${version#python}" \
  torch==2.9.0 typing_extensions py-spy
mv root/usr/lib/python3/dist-packages/bin/py-spy root/usr/bin/
rm -rf apt root/usr/share/{doc,man,locale,perl*} root/usr/lib/python3/dist-packages/torch/{include,test,bin/test*}
# Under emulation it would take minutes to compile these as they are imported.
if [ "$(python3 -c 'import sys; print("python%d.%d" % sys.version_info[:2])')" = "$version" ]; then
  python3 -m compileall -q -s "$PWD/root" -p / --invalidation-mode unchecked-hash root/usr/lib/python3* >/dev/null || true
fi
