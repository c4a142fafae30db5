package judges

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"strings"
)

// classVariant is a class's fields in YAML, a type to launch, and what the kubelet's configuration must then hold.
type classVariant struct{ name, instanceType, fields, reaches string }

func plainKubelet(name, instanceType, settings string) classVariant {
	return classVariant{name, instanceType, "kubelet: " + settings, settings}
}

var classVariants = []classVariant{
	{"defaults", "m5.large", "", "maxPods: 29"},
	{"instance store", "m6gd.xlarge", "instanceStorePolicy: RAID0", "maxPods: 58"},
	plainKubelet("every named field", "c5.4xlarge", `{clusterDNS: [169.254.20.10, 10.0.0.10], maxPods: 40, podsPerCore: 4,
  systemReserved: {cpu: 100m, memory: 200Mi, ephemeral-storage: 1Gi, pid: "1000"}, kubeReserved: {cpu: "1", memory: 1Gi},
  evictionHard: {memory.available: 5%, nodefs.available: 1Gi}, evictionSoft: {memory.available: 500Mi},
  evictionSoftGracePeriod: {memory.available: 1m30s}, evictionMaxPodGracePeriod: 60,
  imageGCHighThresholdPercent: 85, imageGCLowThresholdPercent: 70, cpuCFSQuota: true}`),
	plainKubelet("zero values", "t3.medium", `{podsPerCore: 0, cpuCFSQuota: false, imageGCLowThresholdPercent: 0, evictionMaxPodGracePeriod: 0,
  evictionHard: {memory.available: 100%}, registryPullQPS: 0, serializeImagePulls: false, allowedUnsafeSysctls: []}`),
	plainKubelet("further fields", "g5.xlarge", `{registryPullQPS: 12, shutdownGracePeriod: 45s, featureGates: {MemoryQoS: true}, podPidsLimit: 4194304,
  cpuManagerPolicy: static, memoryThrottlingFactor: 0.8, containerLogMaxSize: 50Mi, logging: {verbosity: 4}, allowedUnsafeSysctls: ["net.core.*"]}`),
	{"expressions", "m5.xlarge", "kubelet: {maxPods: vcpus * 10, kubeReserved: {memory: max_pods * 16}}", "{maxPods: 40, kubeReserved: {memory: 640Mi}}"},
}

// ownData is a user's own userData, and text of it that must be in what nodeadm makes of the whole.
type ownData struct{ name, text, kept string }

const (
	nodeConfigHeader = "Content-Type: application/node.eks.aws\n"
	nodeConfigStart  = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n"
	script           = "#!/bin/bash\necho 'é --// \"$HOME\"'\n"
	reserving        = nodeConfigStart + "  kubelet:\n    config: {systemReserved: {memory: 300Mi}, kubeReserved: {cpu: 250m}, eventBurst: 77}\n"
	reservingKept    = `"eventBurst":77`
)

func archiveOf(parts ...string) string {
	return "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n--B\n" + strings.Join(parts, "\n--B\n") + "\n--B--\n"
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func compressed(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	must(writer.Write([]byte(text)))
	check(writer.Close())
	return packed.String()
}

var ownVariants = []ownData{
	{"none", "", ""},
	{"script", script, ""},
	{"cloud-config", "#cloud-config\npackages: [jq]\n", ""},
	{"YAML", reserving, reservingKept},
	{"YAML after a byte order mark and a separator", "\ufeff# ours\n---\n" + reserving, reservingKept},
	{"JSON", `{"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"kubelet": {"config": {"eventBurst": 77}}}}`, reservingKept},
	{"archive", archiveOf("Content-Type: text/x-shellscript\n\n"+script, nodeConfigHeader+"\n"+reserving), reservingKept},
	{"archive with CRLF", strings.ReplaceAll(archiveOf(nodeConfigHeader+"\n"+reserving), "\n", "\r\n"), reservingKept},
	{"archive without an end", strings.TrimSuffix(archiveOf(nodeConfigHeader+"\n"+reserving), "--B--\n"), reservingKept},
	{"one MIME part", "MIME-Version: 1.0\n" + nodeConfigHeader + "\n" + reserving, reservingKept},
	{"base64", archiveOf(nodeConfigHeader + "Content-Transfer-Encoding: base64\n\n" + encoded(reserving)), reservingKept},
	{"base64 of gzip, undeclared", archiveOf(nodeConfigHeader + "\n" + encoded(compressed(reserving))), reservingKept},
	{"quoted-printable", archiveOf(nodeConfigHeader + "Content-Transfer-Encoding: quoted-printable\n\n" + strings.Replace(reserving, "300Mi", "3=\n00Mi", 1)), reservingKept},
	{"two documents", archiveOf(nodeConfigHeader+"\n"+reserving, nodeConfigHeader+"\n"+strings.Replace(reserving, "300Mi", "400Mi", 1)), `"eventBurst":77`},
	{"field in the wrong case", nodeConfigStart + "  Kubelet:\n    config: {systemReserved: {memory: 300Mi}}\n", ""},
	{"contrary settings", nodeConfigStart + `  cluster: {name: other, apiServerEndpoint: "https://other.invalid", cidr: 172.20.0.0/16}
  kubelet:
    config:
      {maxPods: 7, cpuCFSQuota: true, imageGCLowThresholdPercent: 50, evictionMaxPodGracePeriod: 9, registryPullQPS: 3, serializeImagePulls: true,
       allowedUnsafeSysctls: [kernel.msg*], evictionHard: {memory.available: 200Mi}, featureGates: {MemoryQoS: false}, eventBurst: 77,
       registerWithTaints: [{key: own, effect: NoSchedule}]}
`, reservingKept},
	{"flags", nodeConfigStart + `  kubelet:
    flags: ["--node-labels=own=yes,karpenter.sh/nodepool=other", --max-pods=12, "--system-reserved=cpu=300m"]
`, "own=yes"},
	{"taints in a flag", nodeConfigStart + "  kubelet:\n    flags: [--register-with-taints=own=yes:NoSchedule]\n", "own=yes:NoSchedule"},
	{"expression for the pod limit", nodeConfigStart + "  kubelet:\n    maxPodsExpression: (default_enis - 1) * (ips_per_eni - 1) + 2\n", "default_enis"},
	{"containerd and feature gates", nodeConfigStart + `  featureGates: {FastImagePull: true}
  containerd:
    config: |
      [plugins."io.containerd.grpc.v1.cri".containerd]
      discard_unpacked_layers = false
`, "discard_unpacked_layers"},
}

// refusedParts each keep nodeadm from reading any of the archive that they are in.
var refusedParts = map[string]string{
	"no apiVersion":           nodeConfigHeader + "\nspec: {kubelet: {config: {maxPods: 7}}}",
	"another version":         nodeConfigHeader + "\n" + strings.Replace(reserving, "v1alpha1", "v1", 1),
	"another kind":            nodeConfigHeader + "\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 7",
	"not YAML":                nodeConfigHeader + "\n" + nodeConfigStart + "\tkubelet: {",
	"empty":                   nodeConfigHeader + "\n",
	"flags that are no list":  nodeConfigHeader + "\n" + nodeConfigStart + "  kubelet: {flags: --v=2}",
	"containerd as a mapping": nodeConfigHeader + "\n" + nodeConfigStart + "  containerd: {config: {version: 2}}",
	"feature gate as a word":  nodeConfigHeader + "\n" + nodeConfigStart + "  featureGates: {FastImagePull: enabled}",
	"unreadable Content-Type": "Content-Type: text/x-shellscript; charset\n\n" + script,
}
