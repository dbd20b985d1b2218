# Builds and boots an emulated x86-64 machine, in which a test may profile everything and change
# kernel settings. Source it in a scratch folder; the guest's files are ./root.

kernel=$("$(dirname "${BASH_SOURCE[0]}")/../../../scripts/fetch-kernel" amd64 6.12)
mkdir -p root/{usr/bin,usr/lib,usr/lib64,dev,etc,proc,run,sys,var/log}
mkdir -m 1777 root/tmp root/var/tmp
ln -s usr/bin usr/lib usr/lib64 root/
cp "$kernel/busybox" root/usr/bin/
echo 'root:x:0:0::/:/bin/sh' >root/etc/passwd
echo 'root:x:0:' >root/etc/group
echo '127.0.0.1 localhost' >root/etc/hosts
echo 0123456789abcdef0123456789abcdef >root/etc/machine-id

# add_programs DIR PROGRAM... copies programs of this machine into the guest, with their libraries.
add_programs() {
	install -D -t "root$1" "${@:2}"
	{ ldd "${@:2}" 2>/dev/null || true; } | { grep -oP '/\S+(?= \(0x)' || true; } | sort -u | while read -r library; do
		install -D "$library" "root$library"
	done
}

# add_module NAME has the initramfs load a module, after those that it needs. Built-in ones have no file.
add_module() {
	local file needed
	file=$(find "$kernel/lib/modules" -name "${1//[-_]/[-_]}.ko*")
	if [ -z "$file" ] || [ -e "initramfs/$1.ko" ]; then
		return
	fi
	xzcat -f "$file" >"initramfs/$1.ko"
	for needed in $(modinfo -F depends "initramfs/$1.ko" | tr , ' '); do
		add_module "$needed"
	done
	echo "insmod /$1.ko" >>initramfs/init
}

# boot QEMU_ARGUMENT... runs the guest's /init until the guest powers off. Its console is ./console.log.
boot() {
	install -D -t initramfs/bin "$kernel/busybox"
	mkdir initramfs/{dev,root}
	printf '%s\n' '#!/bin/busybox sh' '/bin/busybox --install -s /bin' 'mount -t devtmpfs dev /dev' >initramfs/init
	for module in virtio_pci virtio_blk virtio_net overlay veth; do
		add_module $module
	done
	printf '%s\n' 'until [ -b /dev/vda ]; do sleep 0.1; done' 'mount -t ext4 /dev/vda /root' 'exec switch_root /root /init' >>initramfs/init
	chmod +x initramfs/init
	(cd initramfs && find . | cpio --create --format=newc --quiet) >initramfs.cpio
	mke2fs -q -t ext4 -O ^has_journal -d root disk.img 3G >/dev/null

	# Emulation works everywhere, while nested KVM can hang. There is one CPU: with two, QEMU now and then
	# keeps running the int3 that the other has put in to patch the kernel, and the guest panics.
	exec qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 1 -m 3072 -nodefaults -display none -no-reboot \
		-serial file:console.log -drive file=disk.img,format=raw,if=virtio,cache=unsafe -device virtio-rng-pci \
		-kernel "$kernel/vmlinuz" -initrd initramfs.cpio -append 'console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests' "$@"
}
