#!/usr/bin/env bash
# Boots the virtual machine, with no network, and runs guest.sh in it. It is emulated, so it needs no KVM.
# usage: boot.sh LAB OLLAMA_RELEASE MODEL LLMTOP RESULTS [PATTERN]    PATTERN picks scenarios by name.
set -euo pipefail
lab=$1 ollama_release=$2 model=$3 llmtop=$4 results=$5 only=${6:-.}
here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

[ -e "$lab/vm/debian.img" ] || "$here/image.sh" "$lab/vm"
mkdir -m 755 "$work/lab"
cp -a "$lab/llama-newest" "$lab/$ollama_release" "$here/guest.sh" "$work/lab/"
# Each server would load every build of the CPU's back end, only to pick one.
find "$work/lab" -name 'libggml-cpu-*' ! -name '*-sse42.so' -delete
install -m 644 "$model" "$work/lab/model.gguf"
install "$llmtop" "$work/lab/llmtop"
declare -p lab ollama_release only >"$work/lab/settings"
mke2fs -q -t ext4 -d "$work/lab" "$work/lab.img" 400M >/dev/null
truncate -s 200M "$work/results.tar"

# The CPU has no AVX, which is slow to emulate. With -icount its clock follows its instructions,
# so that a busy host makes the run longer, but changes nothing that the guest can measure.
qemu-system-x86_64 -accel tcg -icount shift=0 -cpu Westmere -smp 1 -m 2G -nic none -display none -monitor none -no-reboot \
	-kernel "$lab/vm/vmlinuz" -initrd "$lab/vm/initrd" -append 'root=/dev/vda rw console=ttyS0 quiet loglevel=0 mitigations=off' \
	-drive "file=$lab/vm/debian.img,format=raw,if=virtio,snapshot=on" \
	-drive "file=$work/lab.img,format=raw,if=virtio,readonly=on" \
	-drive "file=$work/results.tar,format=raw,if=virtio" \
	-serial null -serial stdio </dev/null || true # what an interrupted run had saved is still of use
mkdir -p "$results"
tar -C "$results" --no-same-owner -xf "$work/results.tar"
