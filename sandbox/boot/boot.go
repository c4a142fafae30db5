// Package boot reads an instance's user data as its operating system would, and works out the Node
// that its kubelet would register. It shares no code with what writes the user data.
package boot

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
)

// OS is a way of turning user data into a running kubelet.
type OS string

// The systems that EKS publishes images for.
const (
	AL2023       OS = "AL2023"
	AL2          OS = "AL2"
	Bottlerocket OS = "Bottlerocket"
	Windows      OS = "Windows"
)

// Settings are what user data asks of an instance.
type Settings struct {
	OS      OS
	Cluster Cluster
	Kubelet Kubelet
	// LocalDisks puts the kubelet's storage on the instance store.
	LocalDisks bool
	// PodsExpression is nodeadm's maxPodsExpression.
	PodsExpression string

	newestFeature feature
}

// Cluster is how an instance finds and trusts its cluster.
type Cluster struct {
	Name        string
	Endpoint    string
	CAPEM       []byte
	ServiceCIDR string
}

// Parse reads user data as an image of the given family does. An empty family is a user's own image,
// which is taken to understand whichever form it is given.
func Parse(family string, data []byte) (Settings, error) {
	data, err := decompress(data)
	if err != nil {
		return Settings{}, err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return Settings{}, errors.New("the user data is empty")
	}
	settings := Settings{OS: systemOf(family, data)}
	switch settings.OS {
	case AL2023:
		err = settings.readNodeConfigs(data)
	case AL2:
		err = settings.readBootstrapScript(data)
	case Bottlerocket:
		err = settings.readTOML(data)
	case Windows:
		err = settings.readPowerShell(data)
	default:
		err = errors.New("the sandbox knows no such system")
	}
	if err == nil {
		err = settings.Kubelet.validate()
	}
	if err != nil {
		return Settings{}, fmt.Errorf("%s user data: %w", settings.OS, err)
	}
	return settings, nil
}

func systemOf(family string, data []byte) OS {
	switch {
	case strings.HasPrefix(family, string(Windows)):
		return Windows
	case family != "":
		return OS(family)
	case bytes.Contains(data, []byte("<powershell>")):
		return Windows
	case bytes.Contains(data, []byte(nodeConfigGroup)):
		return AL2023
	case bytes.Contains(data, []byte(bootstrapScript)):
		return AL2
	default:
		return Bottlerocket
	}
}

// Reaches says why these settings would not lead to the given cluster.
// The AL2 and Windows scripts ask EKS for an endpoint and a CA that they were not given.
func (s Settings) Reaches(cluster Cluster) error {
	got := s.Cluster
	if got.Name != cluster.Name {
		return fmt.Errorf("the user data names cluster %q, not %q", got.Name, cluster.Name)
	}
	if (s.OS == AL2 || s.OS == Windows) && (got.Endpoint == "" || len(got.CAPEM) == 0) {
		return nil
	}
	switch {
	case strings.TrimSuffix(got.Endpoint, "/") != cluster.Endpoint:
		return fmt.Errorf("the user data names endpoint %q, not %q", got.Endpoint, cluster.Endpoint)
	case !bytes.Contains(got.CAPEM, bytes.TrimSpace(cluster.CAPEM)):
		return errors.New("the user data lacks the cluster's certificate authority")
	case s.OS == AL2023 && got.ServiceCIDR != cluster.ServiceCIDR:
		return fmt.Errorf("the user data names service range %q, not %q", got.ServiceCIDR, cluster.ServiceCIDR)
	}
	return nil
}

func (c *Cluster) setCA(encoded string) (err error) {
	if c.CAPEM, err = base64.StdEncoding.DecodeString(encoded); err != nil {
		return fmt.Errorf("the certificate authority is not base64: %w", err)
	}
	return nil
}

func decompress(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return data, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}
