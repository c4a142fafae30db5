package boot

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/pelletier/go-toml/v2"
)

func (s *Settings) readTOML(data []byte) error {
	var root map[string]any
	if err := toml.Unmarshal(data, &root); err != nil {
		return err
	}
	if err := bottlerocketModel("settings", root["settings"]); err != nil {
		return err
	}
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
		for _, value := range listOf(k.NodeTaints[key]) {
			s.Kubelet.Taints = append(s.Kubelet.Taints, parseTaint(fmt.Sprintf("%s=%v", key, value)))
		}
	}
	if k.KubeReserved["pid"] != "" || k.SystemReserved["pid"] != "" {
		s.needs(50, "a reservation of pid")
	}
	for _, set := range document.Settings.BootstrapCommands {
		s.needs(22, "settings.bootstrap-commands")
		for _, command := range set.Commands {
			if set.Mode != "off" && len(command) >= 3 && slices.Equal(command[:3], []string{"apiclient", "ephemeral-storage", "bind"}) {
				s.LocalDisks = true
				if len(command) == 3 {
					s.needs(46, "ephemeral-storage bind without --dirs")
				}
			}
		}
	}
	return s.Cluster.setCA(k.ClusterCertificate)
}

// feature is something that Bottlerocket has had since the release 1.minor.
type feature struct {
	minor int
	name  string
}

func (s *Settings) needs(minor int, name string) {
	if minor > s.newestFeature.minor {
		s.newestFeature = feature{minor, name}
	}
}

var bottlerocketMinor = regexp.MustCompile(`^bottlerocket-.*-v1\.(\d+)\.`)

// BootsOn says why the image of that name is too old for these settings.
func (s Settings) BootsOn(imageName string) error {
	match := bottlerocketMinor.FindStringSubmatch(imageName)
	if match == nil {
		return nil
	}
	if minor, _ := strconv.Atoi(match[1]); minor < s.newestFeature.minor {
		return fmt.Errorf("the user data has %s, which Bottlerocket 1.%d does not know", s.newestFeature.name, minor)
	}
	return nil
}
