#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The steps of guest.c, which has this script built in. Usage: guest_build.sh WORK STEP [ARGUMENT...]
# An archive may be anyone's, so each is unpacked into a new folder, and no link in it is followed.
set -euo pipefail
shopt -s nullglob
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin
unset TAR_OPTIONS
umask 022
work=$1 step=$2
shift 2
cd "$work"

die() {
    echo "sallyport: $*" >&2
    exit 1
}

need() {
    command -v "$1" >/dev/null || die "$1 is missing: install the package $2"
}

# The boot protocol's header says where the kernel is in a bzImage, followed by 4 bytes of its size.
# gzip counts those as its own.
extract_kernel() {
    local image=$1 start size
    field() { od -An -tu"$2" -j "$1" -N "$2" "$image"; }
    if (($(field 514 4) != 0x53726448)); then
        bsdcat "$image"
        return
    fi
    start=$((($(field 497 1) + 1) * 512 + $(field 584 4)))
    size=$(($(field 588 4) - ($(field "$start" 2) == 0x8b1f ? 0 : 4)))
    dd if="$image" of=payload iflag=skip_bytes,count_bytes bs=1M skip="$start" count="$size" status=none
    bsdcat payload
}

# Adds a module after those that it needs. Returns 1 if the kernel has no file for it.
declare -A seen=()
loaded=100
add_module() {
    local name=${1//-/_} file other
    [[ -z ${seen[$name]:-} ]] || return 0
    file=$(grep -m1 -E "/${name//_/[-_]}\.ko(\.[a-z]+)?\$" module-files) || return 1
    seen[$name]=1
    bsdcat "$file" >"$name.ko" || die "cannot read $file"
    for other in $(tr '\0' '\n' <"$name.ko" | sed -n 's/^depends=//p' | tr , ' '); do
        add_module "$other" || die "the kernel lacks the module $other, which $name needs"
    done
    mv "$name.ko" "parts/$((loaded++))-$name.ko" || exit
}

# Usage: kernel PACKAGE-OR-FOLDER [MODULE...]
kernel() {
    local tree=$1 images image name busybox
    shift
    need bsdcat libarchive-tools
    mkdir parts out
    busybox=$(command -v busybox) || die "busybox is missing: install the package busybox-static"
    ! ldd "$busybox" &>/dev/null || die "$busybox needs libraries: install the package busybox-static"
    cp "$busybox" parts/busybox
    if [[ ! -d $tree ]]; then
        [[ -f $tree ]] || die "there is no $tree"
        dpkg-deb -x "$tree" package
        tree=package
    fi
    images=("${tree%/}"/boot/vmlinuz-*)
    ((${#images[@]})) || die "there is no kernel at ${tree%/}/boot/vmlinuz-*. Give --kernel a" \
        "package, such as the one that linux-image-cloud-amd64 depends on"
    image=$(printf '%s\n' "${images[@]}" | sort -V | tail -n 1)
    extract_kernel "$image" >out/vmlinux
    { find "$tree"/{,usr/}lib/modules/"${image##*/vmlinuz-}"/ -name '*.ko*' 2>/dev/null || true; } \
        >module-files
    # One of these that has no file is taken to be built in.
    for name in virtio_pci virtio_mmio virtio_blk virtio_net af_packet crc32c_generic ext4; do
        add_module "$name" || true
    done
    for name; do
        [[ $name =~ ^[A-Za-z0-9_-]+$ ]] || die "--module takes a module's name"
        add_module "$name" || die "the kernel has no file for the module $name; it may be built in"
    done
}

# In the user namespace of an ordinary user, every file is root's.
extract() {
    local owners=(--same-owner --xattrs --xattrs-include=security.capability)
    [[ $(awk '{ count += $3 } END { print (count > 1) }' /proc/self/uid_map) == 1 ]] ||
        owners=(--no-same-owner)
    mkdir "$2"
    tar -xpf "$1" -C "$2" --numeric-owner "${owners[@]}" --anchored --exclude={,./,/}'dev/*'
}

unpack() {
    extract "$1" source
}

# Lays an image's layer over those before it (OCI image specification, layer.md).
layer() {
    local path name
    mkdir -p root
    extract "$1" layer
    # Parents come first. After this, no path of the layer leads through a link in the root.
    find layer -mindepth 1 -type d -printf '%P\0' | while IFS= read -rd '' path; do
        [[ -d root/$path && ! -L root/$path ]] || rm -f "root/$path"
    done
    find layer -name '.wh.*' -prune -printf '%P\0' | while IFS= read -rd '' path; do
        rm -rf "layer/$path"
        path=root/$path
        name=${path##*/}
        name=${name#.wh.}
        if [[ $name == .wh..opq ]]; then
            [[ ! -d ${path%/*} ]] || find "${path%/*}" -mindepth 1 -delete
        elif [[ $name != '' && $name != . && $name != .. ]]; then
            rm -rf "${path%/*}/${name:?}"
        fi
    done
    find layer ! -type d -printf 'root/%P\0' | xargs -0r rm -rf
    cp -al layer/. root/
    rm -rf layer
}

# Usage: pack ROOT FREE-MEGABYTES
pack() {
    local files megabytes
    need mke2fs e2fsprogs
    [[ -d $1/usr || -d $1/bin || -L $1/bin ]] || die "the source has neither bin nor usr, so it is no root"
    files=$(find "$1/" -printf . | wc -c)
    megabytes=$(du -sm --apparent-size "$1/" | cut -f1)
    # Each file may waste a block, and the file system's own tables take a few per cent.
    truncate -s "$(((megabytes + files / 200 + $2) * 11 / 10 + 16))M" out/root.ext4
    # Others may be unable to read some of the source's files.
    chmod 600 out/root.ext4
    mke2fs -q -t ext4 -b 4096 -m 0 -O ^has_journal -E assume_storage_prezeroed=1 \
        -N "$((files + $2 * 64 + 1024))" -d "$1/" out/root.ext4
    mv out/* ..
}

clean() {
    cd ..
    rm -rf --one-file-system "$work"
}

"$step" "$@"
