#!/usr/bin/env bash
# Unpacks the arm64 libraries that the guard needs, from this machine's Debian sources, into a folder. It needs no
# root, and changes nothing outside that folder: tools/aarch64_sysroot.sh FOLDER [--program]
# With --program, it adds those of linegate-guard.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "$0")/environment.sh"

sysroot=$(realpath -m "${1:?name the folder to fill}")
packages=(libexpected-dev libfmt-dev libgtest-dev liburdfdom-dev libyaml-cpp-dev)
if [[ ${2:-} == --program ]]; then
  packages+=(libassimp-dev libcli11-dev libpcap-dev libssl-dev libtinyxml2-dev libuv1-dev nlohmann-json3-dev)
  # Debian's Boost is too old. Only its headers are used, so the environment's serves any machine.
  [[ -d $cache/env/include/boost ]] || die "Run ./run build first, which installs Boost."
  mkdir -p "$sysroot/usr/include"
  ln -sfn "$cache/env/include/boost" "$sysroot/usr/include/boost"
fi
state=$sysroot/apt
mkdir -p "$state/lists/partial" "$state/archives/partial"
touch "$state/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
  -o APT::Sandbox::User="$(id -un)" -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state")

"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends "${packages[@]}"
for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
rm -r "$state"
# Some of Debian's CMake files name a library by its absolute path.
find "$sysroot/usr/lib" -name '*.cmake' -exec sed -i -E "s#([\";:])(/usr/(lib|include))#\1$sysroot\2#g" {} +
