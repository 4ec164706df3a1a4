#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: builds a root in RAM from the host's shares, then starts the job.
set -e
/bin/busybox --install -s /bin
for driver in /drivers/*; do insmod "$driver"; done
ip link set lo up

mkdir /root.new /upper /host-etc /host-var /host-usr /kernel-usr
mount -t tmpfs -o mode=755 root /root.new
mount -t tmpfs upper /upper
for name in usr etc var; do mkdir "/upper/$name" "/upper/$name.work"; done
cd /root.new
mkdir -p control dev etc/alternatives etc/systemd/system etc/tmpfiles.d home mnt modules opt proc \
  root run srv sys usr var/cache var/lib/dpkg var/log
mkdir -m 1777 tmp var/tmp
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "$folder"; done
ln -s ../run var/run
echo '127.0.0.1 localhost guest' >etc/hosts
hostname guest
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t devtmpfs dev dev
mount -t tracefs tracefs sys/kernel/tracing
mkdir dev/pts dev/shm
mount -t devpts -o gid=5,mode=620 devpts dev/pts
mount -t tmpfs shm dev/shm
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

# The host saves the machine here, and each run resumes from here. QEMU cannot save a machine
# that has a share mounted.
echo 'guest: waiting for a job'
read -r now init checkout
date -s "@$now" >/dev/null

share() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"; }
layer() { mount -t overlay -o "lowerdir=$1,upperdir=/upper/$2,workdir=/upper/$2.work" "$2" "$3"; }
share control control cache=none
share modules modules ro,cache=loose
share usr /host-usr ro,cache=loose
share kernel /kernel-usr ro,cache=loose
share var /host-var ro,cache=loose
layer /kernel-usr:/host-usr usr usr
# An installed root shares all of /etc and /var, and any other only one folder of each.
if [ "$init" = installed ]; then
  share etc /host-etc ro,cache=loose
  layer /host-etc etc etc
  layer /host-var var var
  mkdir srv/packages
  share packages srv/packages ro,cache=loose
else
  share etc etc/alternatives ro,cache=loose
  layer /host-var var var/lib/dpkg
fi
mkdir -p "./$checkout"
share checkout "./$checkout" ro,cache=loose
share out "./$checkout/build/guest-out" cache=mmap
tar -xf control/etc.tar

if [ "$init" != shell ]; then
  exec switch_root . /lib/systemd/systemd --unit=guest-job.service
fi
mount -t cgroup2 cgroup2 sys/fs/cgroup
exec switch_root . /bin/sh /control/job
