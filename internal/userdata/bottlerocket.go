package userdata

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"joiner.dev/joiner/internal/bom"
)

// Bottlerocket returns the user's TOML with the node's settings laid over it. Settings that Joiner
// does not know pass through, unless they look like a misspelling of one that it does.
func Bottlerocket(n Node) (string, error) {
	if err := n.check(); err != nil {
		return "", err
	}
	root := map[string]any{}
	if err := toml.Unmarshal([]byte(bom.Decode(n.Custom)), &root); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			err = fmt.Errorf("line %d: %w", line, err)
		}
		return "", fmt.Errorf("userData must be TOML for Bottlerocket: %w", err)
	}
	kubernetes, err := descend(root, "settings", "kubernetes")
	if err != nil {
		return "", err
	}
	labels, err := descend(root, "settings", "kubernetes", "node-labels")
	if err != nil {
		return "", err
	}
	for key, value := range n.Labels {
		labels[key] = value
	}
	taints := map[string][]string{}
	for _, taint := range n.Taints {
		taints[taint.Key] = append(taints[taint.Key], taint.Value+":"+string(taint.Effect))
	}
	kubernetes["node-taints"] = taints
	kubernetes["cluster-name"] = n.ClusterName
	kubernetes["api-server"] = n.Endpoint
	kubernetes["cluster-certificate"] = n.CABundle
	if kubernetes["cluster-dns-ip"] == nil && n.DefaultDNS != "" {
		kubernetes["cluster-dns-ip"] = n.DefaultDNS
	}
	setKubelet(kubernetes, &n.Kubelet)

	if n.RAID0 {
		commands, err := descend(root, "settings", "bootstrap-commands")
		if err != nil {
			return "", err
		}
		bind := []string{"apiclient", "ephemeral-storage", "bind"}
		if !n.BindsAllStorage {
			bind = append(bind, "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods")
		}
		commands["000-mount-instance-storage"] = map[string]any{
			"commands":  [][]string{{"apiclient", "ephemeral-storage", "init"}, bind},
			"essential": true,
			"mode":      "always",
		}
	}
	text, err := toml.Marshal(root)
	if err != nil {
		return "", err
	}
	return string(text), checkBottlerocket(text, n.BottlerocketMinor)
}

// checkBottlerocket reads the text back, so that the user's values and ours have the same Go types.
func checkBottlerocket(text []byte, minor int) error {
	var root map[string]any
	if err := toml.Unmarshal(text, &root); err != nil {
		return err
	}
	settings, _ := root["settings"].(map[string]any)
	if err := bottlerocketSettings.check("settings", settings); err != nil {
		return fmt.Errorf("userData: %w", err)
	}
	return checkRelease(settings, minor)
}

func setKubelet(settings map[string]any, k *Kubelet) {
	settings["max-pods"] = k.MaxPods
	if len(k.ClusterDNS) == 1 {
		settings["cluster-dns-ip"] = k.ClusterDNS[0]
	} else if len(k.ClusterDNS) > 1 {
		settings["cluster-dns-ip"] = k.ClusterDNS
	}
	for _, table := range k.tables() {
		settings[table.name] = table.respelled()
	}
	if k.EvictionMaxPodGracePeriod != nil {
		settings["eviction-max-pod-grace-period"] = *k.EvictionMaxPodGracePeriod
	}
	// Every release takes these two as strings; only later ones take numbers.
	if k.ImageGCHighThresholdPercent != nil {
		settings["image-gc-high-threshold-percent"] = strconv.Itoa(int(*k.ImageGCHighThresholdPercent))
	}
	if k.ImageGCLowThresholdPercent != nil {
		settings["image-gc-low-threshold-percent"] = strconv.Itoa(int(*k.ImageGCLowThresholdPercent))
	}
	if k.CPUCFSQuota != nil {
		settings["cpu-cfs-quota-enforced"] = *k.CPUCFSQuota
	}
}

// descend returns the table at path, making it if need be.
func descend(table map[string]any, path ...string) (map[string]any, error) {
	for i, key := range path {
		if table[key] == nil {
			table[key] = map[string]any{}
		}
		inner, ok := table[key].(map[string]any)
		if !ok {
			return nil, fmt.Errorf("userData sets %s to a value; it must be a TOML table", strings.Join(path[:i+1], "."))
		}
		table = inner
	}
	return table, nil
}
