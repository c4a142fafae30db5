package boot

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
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
		Containerd struct {
			Config string `json:"config"`
		} `json:"containerd"`
		FeatureGates map[string]bool `json:"featureGates"`
		Instance     struct {
			LocalStorage struct {
				Strategy string `json:"strategy"`
			} `json:"localStorage"`
		} `json:"instance"`
		Kubelet struct {
			Config            *Kubelet `json:"config"`
			Flags             []string `json:"flags"`
			MaxPodsExpression string   `json:"maxPodsExpression"`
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
		if part.typeFault != nil {
			return fmt.Errorf("a part's Content-Type: %w", part.typeFault)
		}
		if part.mediaType != "application/"+nodeConfigGroup && (part.mediaType != "" || len(parts) > 1) {
			continue
		}
		found++
		var config nodeConfig
		config.Spec.Kubelet.Config = &s.Kubelet
		// nodeadm tries base64 on a part whatever its headers say.
		document, err := base64.StdEncoding.AppendDecode(nil, part.body)
		if err != nil {
			document = part.body
		}
		if document, err = decompress(document); err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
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
		s.PodsExpression = cmp.Or(config.Spec.Kubelet.MaxPodsExpression, s.PodsExpression)
		flags = append(flags, config.Spec.Kubelet.Flags...)
	}
	if found == 0 {
		return fmt.Errorf("no part has the type application/%s", nodeConfigGroup)
	}
	s.LocalDisks = strategy == "RAID0"
	return s.Kubelet.applyFlags(strings.Join(flags, " "))
}

// nodeadmPods is the pod limit that nodeadm works out. It keeps the standard one if its expression fails.
func (s Settings) nodeadmPods(interfaces, addresses, standard int) int {
	if s.PodsExpression == "" {
		return standard
	}
	env, err := cel.NewEnv(cel.Variable("default_enis", cel.IntType), cel.Variable("ips_per_eni", cel.IntType), cel.Variable("max_pods", cel.IntType))
	if err != nil {
		return standard
	}
	checked, issues := env.Compile(s.PodsExpression)
	if issues.Err() != nil {
		return standard
	}
	program, err := env.Program(checked)
	if err != nil {
		return standard
	}
	result, _, err := program.Eval(map[string]any{"default_enis": interfaces, "ips_per_eni": addresses, "max_pods": standard})
	if err != nil {
		return standard
	}
	if pods, _ := result.Value().(int64); pods > 0 {
		return int(pods)
	}
	return standard
}
