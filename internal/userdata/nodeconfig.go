package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"strings"

	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

const (
	nodeConfigVersion = "node.eks.aws/v1alpha1"
	// mostUnpackedBytes bounds what a compressed part may grow to.
	mostUnpackedBytes = 1 << 20
)

// ownNodeConfig is a NodeConfig of the user's. nodeadm passes over a field that it does not know, and stops at one of
// the wrong type, so fields that Joiner has no use for are here for their types.
type ownNodeConfig struct {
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
			Config          string         `json:"config"`
			BaseRuntimeSpec map[string]any `json:"baseRuntimeSpec"`
		} `json:"containerd"`
		FeatureGates map[string]bool `json:"featureGates"`
		Instance     struct {
			Environment  map[string]map[string]string `json:"environment"`
			LocalStorage map[string]any               `json:"localStorage"`
			Network      map[string]any               `json:"network"`
		} `json:"instance"`
		Kubelet struct {
			Config            map[string]any `json:"config"`
			Flags             []string       `json:"flags"`
			MaxPodsExpression string         `json:"maxPodsExpression"`
		} `json:"kubelet"`
	} `json:"spec"`
}

// CheckForNodeadm finds a part of the user's text at which nodeadm would stop, so that no node would join.
func CheckForNodeadm(text string) error {
	parts, err := userParts(text, classifyForNodeadm)
	if err == nil {
		_, err = ownNodeConfigs(parts)
	}
	return err
}

// ownNodeConfigs returns the NodeConfigs that can be read, and the faults of the other parts.
func ownNodeConfigs(parts []part) (configs []ownNodeConfig, faults error) {
	for i, p := range parts {
		header := p.header.Get("Content-Type")
		mediaType, _, err := mime.ParseMediaType(header)
		if err != nil && header != "" {
			faults = errors.Join(faults, fmt.Errorf("userData: nodeadm cannot read the Content-Type of part %d: %w", i+1, err))
		} else if mediaType == nodeConfig {
			if config, err := decodeNodeConfig(p); err != nil {
				faults = errors.Join(faults, fmt.Errorf("userData: nodeadm cannot read the NodeConfig in part %d: %w", i+1, err))
			} else {
				configs = append(configs, config)
			}
		}
	}
	return configs, faults
}

// decodeNodeConfig leaves out the parsers' own errors, which may quote a secret.
func decodeNodeConfig(p part) (config ownNodeConfig, err error) {
	text, err := unpack(p)
	if err != nil {
		return config, errors.New("its encoding or compression is damaged")
	}
	if text, err = yaml.YAMLToJSON(text); err != nil {
		return config, errors.New("it is neither YAML nor JSON; check its indentation and quotes")
	}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(text, &config); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return config, fmt.Errorf("%s cannot be a YAML %s; see nodeadm's API reference for its type", wrong.Field, strings.Fields(wrong.Value)[0])
		}
		return config, errors.New("it must be a mapping, in which a certificateAuthority is base64")
	}
	if config.APIVersion != nodeConfigVersion || config.Kind != "NodeConfig" {
		return config, fmt.Errorf("it needs the lines %q and %q", "apiVersion: "+nodeConfigVersion, "kind: NodeConfig")
	}
	return config, nil
}

// unpack undoes base64 and gzip whatever the headers say, as nodeadm does.
func unpack(p part) (text []byte, err error) {
	text = []byte(p.body)
	if strings.EqualFold(p.header.Get("Content-Transfer-Encoding"), "quoted-printable") {
		if text, err = io.ReadAll(quotedprintable.NewReader(bytes.NewReader(text))); err != nil {
			return nil, err
		}
	}
	if decoded, err := base64.StdEncoding.AppendDecode(nil, text); err == nil {
		text = decoded
	}
	if !bytes.HasPrefix(text, []byte{0x1f, 0x8b}) {
		return text, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, mostUnpackedBytes))
}
