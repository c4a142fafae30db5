package boot

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pelletier/go-toml/v2"
)

func (s *Settings) readTOML(data []byte) error {
	var document struct {
		Settings struct {
			Kubernetes struct {
				ClusterName        string            `toml:"cluster-name"`
				APIServer          string            `toml:"api-server"`
				ClusterCertificate string            `toml:"cluster-certificate"`
				MaxPods            int               `toml:"max-pods"`
				NodeLabels         map[string]string `toml:"node-labels"`
				NodeTaints         map[string]any    `toml:"node-taints"`
				KubeReserved       map[string]string `toml:"kube-reserved"`
				SystemReserved     map[string]string `toml:"system-reserved"`
				EvictionHard       map[string]string `toml:"eviction-hard"`
			} `toml:"kubernetes"`
			BootstrapCommands map[string]struct {
				Commands [][]string `toml:"commands"`
				Mode     string     `toml:"mode"`
			} `toml:"bootstrap-commands"`
		} `toml:"settings"`
	}
	if err := toml.Unmarshal(data, &document); err != nil {
		return err
	}
	k := document.Settings.Kubernetes
	s.Cluster.Name, s.Cluster.Endpoint = k.ClusterName, k.APIServer
	s.Kubelet = Kubelet{Labels: k.NodeLabels, MaxPods: k.MaxPods, KubeReserved: k.KubeReserved, SystemReserved: k.SystemReserved, EvictionHard: k.EvictionHard}
	for _, key := range slices.Sorted(maps.Keys(k.NodeTaints)) {
		values, isList := k.NodeTaints[key].([]any)
		if !isList {
			values = []any{k.NodeTaints[key]}
		}
		for _, value := range values {
			s.Kubelet.Taints = append(s.Kubelet.Taints, parseTaint(fmt.Sprintf("%s=%v", key, value)))
		}
	}
	for _, set := range document.Settings.BootstrapCommands {
		for _, command := range set.Commands {
			if set.Mode != "off" && len(command) >= 3 && slices.Equal(command[:3], []string{"apiclient", "ephemeral-storage", "bind"}) {
				s.LocalDisks = true
			}
		}
	}
	return s.Cluster.setCA(k.ClusterCertificate)
}
