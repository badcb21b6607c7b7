#!/usr/bin/env bash
# sandbox.sh FOLDER: private namespaces over a cgroup subtree of their own, until stdin closes.
# It prints their first process's id once they are ready, and cleans up however its caller ends.
set -euo pipefail
folder=$1 stage=${2:-keep} cgroups=/sys/fs/cgroup name=$(basename "$1")
is_v2() { [[ -e $cgroups/cgroup.controllers ]]; }

make_cgroups() {
  if is_v2; then # Only the root may both hold processes and hand controllers down.
    mkdir "$cgroups/$name" && echo "$cgroups/$name"
    return
  fi
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    local parent=$cgroups/${controllers:-unified}${path%/}
    [[ -d $parent ]] || continue
    mkdir "$parent/$name" && echo "$parent/$name"
    if [[ $controllers == cpuset ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$parent/$name/$file"; done
    fi
  done </proc/self/cgroup
}

clean_up() {
  while read -r cgroup; do
    for _ in {1..300}; do
      find "$cgroup" -depth -type d -delete 2>/dev/null && break
      sleep 0.1
    done
  done <"$folder/cgroups"
  rm -rf --one-file-system "$folder"
}

# From here on, only the sandbox's own subtree can be seen.
mount_cgroups() {
  if is_v2; then
    umount --recursive /sys && mount -t sysfs sysfs /sys
    mount -t cgroup2 cgroup $cgroups
    mkdir $cgroups/programs && echo 0 >$cgroups/programs/cgroup.procs
    sed -i 's|$|/programs|' "$folder/joined"
    sed 's/\</+/g' $cgroups/cgroup.controllers >$cgroups/cgroup.subtree_control
    return
  fi
  umount --recursive /sys && mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs $cgroups
  for controllers in $(cut -d: -f2 /proc/self/cgroup); do
    mkdir "$cgroups/${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$cgroups/${controllers#name=}"
  done
}

# Shows a file with other content, and leaves the host's as it is.
cover() {
  local copy=/run/cover${1//\//.}
  echo "$2" >"$copy" && mount --bind "$copy" "$1"
}

case $stage in
keep)
  trap clean_up EXIT
  make_cgroups >"$folder/cgroups"
  cp "$folder/cgroups" "$folder/joined"
  unshare --net --mount --pid --uts --ipc --fork --kill-child --propagation private \
    bash "$0" "$folder" join
  ;;
join)
  while read -r cgroup; do echo 0 >"$cgroup/cgroup.procs"; done <"$folder/cgroups"
  exec unshare --cgroup bash "$0" "$folder" inside
  ;;
inside)
  read -r outer_pid _ </proc/self/stat
  mount -t proc proc /proc
  mount_cgroups
  mount -t tmpfs tmpfs /run
  for private in lib log; do
    mkdir "$folder/var-$private" && mount --bind "$folder/var-$private" /var/$private
  done
  # Loopback is the only network. The kubelet refuses 127.0.0.1 as its address.
  ip link set lo up && ip address add 192.0.2.1/32 dev lo
  hostname node1
  cover /etc/hosts '127.0.0.1 localhost node1'
  cover /etc/resolv.conf 'nameserver 127.0.0.1'
  # The kubelet insists on these, and they belong to the whole machine.
  cover /proc/sys/vm/overcommit_memory 1
  cover /proc/sys/vm/panic_on_oom 0
  cover /proc/sys/kernel/panic 10
  cover /proc/sys/kernel/panic_on_oops 1
  cover /proc/sys/kernel/keys/root_maxkeys 1000000
  cover /proc/sys/kernel/keys/root_maxbytes 25000000
  mount --make-rshared /
  echo "$outer_pid"
  cat >/dev/null # Meanwhile bash, as process 1, reaps orphans.
  exit
  ;;
esac
