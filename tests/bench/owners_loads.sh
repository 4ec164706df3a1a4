#!/bin/bash
# Runs in a guest for bench_owners.py: owners_loads.sh FOLDER SECONDS
# Lists the owners of the kernel's functions, and records each load by itself as FOLDER/NAME.kheat.
set -eu
folder=$1 seconds=$2
mkdir -p "$folder" /tmp/disk
"$(dirname "$0")/../../build/bench/kernel_owners" functions >"$folder/functions"

modprobe -a brd ext4 crc32c_generic
mkfs.ext4 -q /dev/ram0
mount /dev/ram0 /tmp/disk

files() {
  cd /tmp/disk
  while :; do
    dd if=/dev/zero of=large bs=16k count=256 conv=fsync status=none
    dd if=large of=/dev/null bs=16k iflag=direct status=none
    split -b 32k large part
    cat part* >/dev/null
    ls -l >/dev/null
    sync -f .
    rm part* large
  done
}
loopback() { trouble stream & trouble datagrams; }
processes() { while :; do /bin/true; done & fork_storm 1 0; }
faults() { trouble faults & trouble mappers; }
scheduling() { trouble yielders & while :; do waits pipe 2000 0; done; }

tools() {
  while :; do
    tar -cf - /usr/include/linux/netfilter* | tar -xf - -C /dev/shm
    find /proc/self /sys/devices/system -ls
    grep -r define /dev/shm | sort
    ps aux
    ip address
    rm -r /dev/shm/usr
  done
}
threads() { thread_churn & trouble protector & while :; do waits tcp 500 0; waits sleep 200 1; done; }

kheatd --socket /tmp/socket --state-dir /tmp/state --frequency 499 --exit-with-parent &
until kheat --socket /tmp/socket top --for 1s >/dev/null 2>&1; do sleep 1; done
set -m
for load in files loopback processes faults scheduling tools threads; do
  (set +e; "$load") >/dev/null 2>&1 &
  kheat --socket /tmp/socket record --for "${seconds}s" -o "$folder/$load.kheat"
  kill -- "-$!"
done
