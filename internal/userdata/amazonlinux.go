package userdata

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"
)

// AL2023 returns a MIME archive for nodeadm. Our NodeConfig is last, so its values win.
func AL2023(n Node) (string, error) {
	if err := n.check(); err != nil {
		return "", err
	}
	parts, err := userParts(n.Custom, classifyForNodeadm)
	if err != nil {
		return "", err
	}
	kubelet := n.Kubelet.KubeletConfiguration
	kubelet.MaxPods = new(intstr.FromInt(n.Kubelet.MaxPods))
	if len(n.Taints) > 0 {
		taints, err := json.Marshal(n.Taints)
		if err != nil {
			return "", err
		}
		kubelet.Other = map[string]json.RawMessage{"registerWithTaints": taints}
		maps.Copy(kubelet.Other, n.Kubelet.Other)
	}
	spec := map[string]any{
		"cluster": map[string]string{
			"name":                 n.ClusterName,
			"apiServerEndpoint":    n.Endpoint,
			"certificateAuthority": n.CABundle,
			"cidr":                 n.ServiceCIDR,
		},
		"kubelet": map[string]any{
			"config": kubelet,
			"flags":  append([]string{n.labelsFlag()}, n.taintsFlag(parts)...),
		},
	}
	if n.RAID0 {
		spec["instance"] = map[string]any{"localStorage": map[string]string{"strategy": "RAID0"}}
	}
	config, err := yaml.Marshal(map[string]any{"apiVersion": nodeConfigVersion, "kind": "NodeConfig", "spec": spec})
	if err != nil {
		return "", err
	}
	return archive(append(parts, newPart(nodeConfig, string(config))))
}

var taintsInFlag = regexp.MustCompile(`--register-with-taints[= ]["']*([^\s"']*)`)

// taintsFlag answers a flag of the user's, which would replace the taints in our configuration. The kubelet takes only
// the last such flag, so ours repeats the user's taints.
func (n *Node) taintsFlag(parts []part) []string {
	var flags []string
	own, _ := ownNodeConfigs(parts)
	for _, config := range own {
		flags = append(flags, config.Spec.Kubelet.Flags...)
	}
	matches := taintsInFlag.FindAllStringSubmatch(strings.Join(flags, " "), -1)
	if len(matches) == 0 {
		return nil
	}
	var taints []string
	for _, taint := range n.Taints {
		taints = append(taints, taint.ToString())
	}
	for text := range strings.SplitSeq(matches[len(matches)-1][1], ",") {
		pair, effect, _ := strings.Cut(text, ":")
		key, _, _ := strings.Cut(pair, "=")
		if text != "" && !slices.ContainsFunc(n.Taints, func(ours corev1.Taint) bool { return ours.Key == key && string(ours.Effect) == effect }) {
			taints = append(taints, text)
		}
	}
	return []string{"--register-with-taints=" + strings.Join(taints, ",")}
}

func classifyForNodeadm(text string) string {
	var object map[string]any
	if yaml.Unmarshal([]byte(text), &object) == nil && (object["apiVersion"] != nil || object["kind"] != nil || object["spec"] != nil) {
		return nodeConfig
	}
	return shellScript
}

// AL2 returns a MIME archive for cloud-init that ends with a call of the image's bootstrap script.
func AL2(n Node) (string, error) {
	if err := n.check(); err != nil {
		return "", err
	}
	parts, err := userParts(n.Custom, func(string) string { return shellScript })
	if err != nil {
		return "", err
	}
	n.Kubelet.ClusterDNS = n.scriptDNS()
	command := []string{
		"/etc/eks/bootstrap.sh", shellQuote(n.ClusterName),
		"--apiserver-endpoint", shellQuote(n.Endpoint),
		"--b64-cluster-ca", shellQuote(n.CABundle),
		"--use-max-pods", "false",
		"--kubelet-extra-args", shellQuote(n.kubeletFlags()),
	}
	if len(n.Kubelet.ClusterDNS) > 0 {
		command = append(command, "--dns-cluster-ip", shellQuote(n.Kubelet.ClusterDNS[0]))
	}
	if n.IPv6 {
		command = append(command, "--ip-family", "ipv6")
	}
	if n.RAID0 {
		command = append(command, "--local-disks", "raid0")
	}
	script := "#!/bin/bash\nset -ex\nexec &> >(tee -a /var/log/user-data.log)\n" + strings.Join(command, " ") + "\n"
	return archive(append(parts, newPart(shellScript, script)))
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
