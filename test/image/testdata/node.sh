#!/bin/sh
# Runs containerd and a kubelet, from the configuration in the current folder, in cgroups and mount and
# process namespaces of their own, until standard input closes. The argument is the pause image to import.
set -eu
controllers="cpu cpuacct cpuset memory devices freezer blkio pids systemd"

if [ $$ != 1 ]; then
  own() { echo "/sys/fs/cgroup/$1$(sed -n "s/^[0-9]*:\(name=\)\{0,1\}$1://p" /proc/self/cgroup)"; }
  groups=""
  for controller in $controllers; do
    groups="$groups $(own "$controller")/joiner-node-$$"
  done
  # shellcheck disable=SC2064 # The list is complete.
  trap "find $groups -depth -type d -exec rmdir {} +" EXIT
  # shellcheck disable=SC2086
  mkdir $groups
  for setting in cpuset.cpus cpuset.mems; do
    cat "$(own cpuset)/$setting" >"$(own cpuset)/joiner-node-$$/$setting"
  done
  GROUPS_TO_JOIN=$groups sh -ec 'for group in $GROUPS_TO_JOIN; do echo $$ >"$group/cgroup.procs"; done
    exec unshare --mount --propagation private --cgroup --pid --uts --ipc --fork --kill-child --mount-proc sh "$@"' sh "$0" "$@"
  exit
fi

for folder in /run /var/log /var/lib /sys/fs/cgroup; do
  mount -t tmpfs tmpfs $folder
done
for controller in $controllers; do
  mkdir "/sys/fs/cgroup/$controller"
  options=$controller
  [ "$controller" != systemd ] || options=none,name=systemd
  mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/$controller"
done
# The kubelet would change these for the whole machine, so it sees private copies.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p /run)
  echo "${setting#*=}" >"$copy"
  mount --bind "$copy" "/proc/sys/${setting%=*}"
done

mkdir /run/cni
echo '{"cniVersion":"0.4.0","name":"none","plugins":[{"type":"loopback"}]}' >/run/cni/none.conflist
cat >/run/containerd.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:local"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  cni.conf_dir = "/run/cni"
[plugins."io.containerd.internal.v1.opt"]
  path = "/run/opt"
END
containerd --config /run/containerd.toml --log-level warn &
ctr --connect-timeout 60s -n k8s.io images import "$1"
kubelet --config kubelet.json --kubeconfig "$KUBECONFIG" --hostname-override 127.0.0.1 &

read -r _ || true
tail -n 40 /var/log/pods/*/*/*.log || true
