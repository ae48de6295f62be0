#!/usr/bin/env bash
# Puts Debian unstable's llama.cpp into the folder $1. It needs a newer libc than the
# system has, so its libraries are unpacked beside it, and nothing is installed.
set -euo pipefail
target=$1
apt=$(mktemp -d)
trap 'rm -rf "$apt"' EXIT

# An apt of our own, which believes that no package is installed.
mkdir -p "$apt"/{lists,archives}/partial "$apt/parts" "$target/bin"
touch "$apt/status"
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
if [ -z "$mirror" ]; then
  echo "no Debian mirror is known: this needs Debian, after apt-get update" >&2
  exit 1
fi
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror unstable main" >"$apt/sources.list"
cat >"$apt/apt.conf" <<CONF
Dir::Etc::SourceList "$apt/sources.list";
Dir::Etc::SourceParts "$apt/parts";
Dir::State::Lists "$apt/lists";
Dir::State::status "$apt/status";
Dir::Cache "$apt";
APT::Sandbox::User "$(id -un)";
APT::Install-Recommends "false";
CONF
apt-get -c "$apt/apt.conf" -qq update
apt-get -c "$apt/apt.conf" -qq --download-only install llama.cpp-tools
find "$apt/archives" -name '*.deb' -exec dpkg-deb --extract {} "$target" \;

# ggml loads its back ends from the program's folder.
libraries=$target/usr/lib/$(uname -m)-linux-gnu
cp "$libraries"/ggml/backends*/* "$target/bin"
# A library's own search path would win over the program's, and lead to the system's.
find "$target/bin" "$libraries/llama" "$libraries"/lib{ggml,llama,mtmd}* -type f -exec patchelf --remove-rpath {} \;
loader=$(find "$libraries" -maxdepth 1 -name 'ld-linux-*')
for program in "$target"/usr/bin/llama-*; do
  patchelf --set-interpreter "$loader" --force-rpath --set-rpath "$libraries:$libraries/llama" \
    --output "$target/bin/${program##*/}" "$program"
  chmod 755 "$target/bin/${program##*/}"
done
