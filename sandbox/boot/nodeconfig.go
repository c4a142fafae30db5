package boot

import (
	"cmp"
	"fmt"
	"strings"

	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

const nodeConfigGroup = "node.eks.aws"

type nodeConfig struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Cluster struct {
			Name                 string `json:"name"`
			APIServerEndpoint    string `json:"apiServerEndpoint"`
			CertificateAuthority []byte `json:"certificateAuthority"`
			CIDR                 string `json:"cidr"`
		} `json:"cluster"`
		Instance struct {
			LocalStorage struct {
				Strategy string `json:"strategy"`
			} `json:"localStorage"`
		} `json:"instance"`
		Kubelet struct {
			Config *Kubelet `json:"config"`
			Flags  []string `json:"flags"`
		} `json:"kubelet"`
	} `json:"spec"`
}

// readNodeConfigs does as nodeadm does: later documents override earlier ones, and flags add up.
func (s *Settings) readNodeConfigs(data []byte) error {
	parts, err := splitMIME(data)
	if err != nil {
		return err
	}
	var flags []string
	var strategy string
	found := 0
	for _, part := range parts {
		if part.mediaType != "application/"+nodeConfigGroup && (part.mediaType != "" || len(parts) > 1) {
			continue
		}
		found++
		var config nodeConfig
		config.Spec.Kubelet.Config = &s.Kubelet
		document, err := yaml.YAMLToJSON(part.body)
		if err == nil {
			err = json.UnmarshalCaseSensitivePreserveInts(document, &config)
		}
		if err != nil {
			return fmt.Errorf("NodeConfig %d: %w", found, err)
		}
		if config.APIVersion != nodeConfigGroup+"/v1alpha1" || config.Kind != "NodeConfig" {
			return fmt.Errorf("NodeConfig %d has apiVersion %q and kind %q", found, config.APIVersion, config.Kind)
		}
		cluster := config.Spec.Cluster
		s.Cluster.Name = cmp.Or(cluster.Name, s.Cluster.Name)
		s.Cluster.Endpoint = cmp.Or(cluster.APIServerEndpoint, s.Cluster.Endpoint)
		s.Cluster.ServiceCIDR = cmp.Or(cluster.CIDR, s.Cluster.ServiceCIDR)
		if len(cluster.CertificateAuthority) > 0 {
			s.Cluster.CAPEM = cluster.CertificateAuthority
		}
		strategy = cmp.Or(config.Spec.Instance.LocalStorage.Strategy, strategy)
		flags = append(flags, config.Spec.Kubelet.Flags...)
	}
	if found == 0 {
		return fmt.Errorf("no part has the type application/%s", nodeConfigGroup)
	}
	s.LocalDisks = strategy == "RAID0"
	return s.Kubelet.applyFlags(strings.Join(flags, " "))
}
