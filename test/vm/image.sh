#!/usr/bin/env bash
# Writes a kernel, an initrd and a disk with Debian 13 into the folder given.
# It has systemd, systemd-oomd, cgroup v2, Docker and Podman, and no server: those come on a second disk at each boot.
set -euo pipefail
mkdir -p "$1"
cd "$1"
rm -rf tree kernel early

packages=(
	systemd-sysv systemd-oomd libpam-systemd dbus dbus-user-session udev kmod busybox-static
	docker.io docker-cli podman crun nftables iptables curl procps
)
debian=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -1)
mmdebstrap --quiet --variant=apt --dpkgopt=force-unsafe-io \
	--include="${packages[*]}" \
	--customize-hook='chroot "$1" sh -c "cd /tmp && apt-get -qq download \$(apt-cache depends linux-image-cloud-amd64 | grep -o \"linux-image-6.*\")"' \
	--customize-hook='mv "$1"/tmp/linux-image-*.deb kernel.deb' \
	trixie tree "deb $debian trixie main"

# Installing the kernel's package would build an initrd for real hardware, which takes minutes to boot when emulated.
dpkg --extract kernel.deb kernel
cp kernel/boot/vmlinuz-* vmlinuz
cp -a kernel/usr/lib/modules tree/usr/lib/
version=$(ls tree/usr/lib/modules)
chroot tree depmod "$version"

# Ours holds only the drivers of the disk.
mkdir -p early/dev early/disk early/drivers
cp tree/usr/bin/busybox early/
order=10
for driver in $(chroot tree modprobe --set-version "$version" --all --show-depends virtio_pci virtio_blk ext4 |
	awk '$1 == "insmod" && !listed[$2]++ { print $2 }'); do
	xzcat --force "tree$driver" >"early/drivers/$order.ko"
	order=$((order + 1))
done
cat >early/init <<'END'
#!/busybox sh
for driver in /drivers/*.ko; do /busybox insmod "$driver"; done
/busybox mount -t devtmpfs devtmpfs /dev
/busybox mount -t ext4 /dev/vda /disk
exec /busybox switch_root /disk /sbin/init
END
chmod +x early/init
(cd early && find . | ./busybox cpio -o -H newc 2>/dev/null) >initrd

mkdir -p tree/lab tree/var/log/journal
echo llmtop-vm >tree/etc/hostname
echo '127.0.0.1 localhost llmtop-vm' >tree/etc/hosts
cat >tree/etc/fstab <<'END'
/dev/vda /    ext4 rw 0 0
/dev/vdb /lab ext4 ro 0 0
END
# The machine runs one script, and is switched off when that ends. Its second serial port takes the script's output.
cat >tree/etc/systemd/system/lab.service <<'END'
[Unit]
RequiresMountsFor=/lab
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
ExecStart=/bin/bash -c 'bash /lab/guest.sh 2>&1 | cat >/dev/ttyS1; sleep 1'
OOMScoreAdjust=-1000
END
chroot tree useradd --system --user-group --create-home --home-dir /usr/share/ollama ollama
chroot tree useradd --create-home --groups adm,docker admin
chroot tree useradd --create-home plain
chroot tree systemctl --quiet add-wants multi-user.target lab.service
chroot tree systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_reap.service \
	podman-auto-update.service podman-restart.service getty.target

rm -rf tree/usr/share/{doc,locale,man}
mke2fs -q -t ext4 -d tree debian.tmp 4G
rm -rf tree kernel kernel.deb early
mv debian.tmp debian.img
