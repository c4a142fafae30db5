package provider

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
	corev1 "k8s.io/api/core/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/infra"
	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/provider/internal/shape"
)

// controllerConfig holds the known attributes of joiner_controller. It is read from a record: the attributes as JSON.
// The record is also kept in the cluster, where import and rollback find it.
type controllerConfig struct {
	ClusterName      string   `json:"cluster_name"`
	ImageRepository  string   `json:"image_repository"`
	Version          string   `json:"version"`
	ImageDigest      string   `json:"image_digest"`
	ImagePullPolicy  string   `json:"image_pull_policy"`
	ImagePullSecrets []string `json:"image_pull_secrets"`
	CRDsVersion      string   `json:"crds_version"`
	AllowFindings    []string `json:"allow_findings"`
	ResolvedVersion  string   `json:"resolved_version"`

	Namespace         string            `json:"namespace"`
	ServiceAccount    string            `json:"service_account"`
	Identity          string            `json:"identity"`
	RoleARN           string            `json:"role_arn"`
	InterruptionQueue string            `json:"interruption_queue"`
	PriceTable        string            `json:"price_table"`
	Settings          map[string]string `json:"settings"`
	FeatureGates      map[string]bool   `json:"feature_gates"`
	Env               map[string]string `json:"env"`
	Takeover          bool              `json:"takeover"`
	Mode              string            `json:"mode"`
	Monitor           *install.Monitor  `json:"service_monitor"`

	Replicas     int32                       `json:"replicas"`
	Resources    corev1.ResourceRequirements `json:"resources"`
	NodeSelector map[string]string           `json:"node_selector"`
	Tolerations  []struct {
		corev1.Toleration
		Seconds *int64 `json:"toleration_seconds"`
	} `json:"tolerations"`
	Affinity       string            `json:"affinity"`
	Spread         string            `json:"topology_spread_constraints"`
	PriorityClass  string            `json:"priority_class_name"`
	DNSPolicy      string            `json:"dns_policy"`
	HostNetwork    bool              `json:"host_network"`
	Labels         map[string]string `json:"labels"`
	PodLabels      map[string]string `json:"pod_labels"`
	PodAnnotations map[string]string `json:"pod_annotations"`

	record string
}

func controllerConfigOf(attributes tftypes.Value) (controllerConfig, error) {
	fields, _ := shape.Plain(attributes).(map[string]any)
	for _, name := range []string{"id", "drift", "timeouts"} {
		delete(fields, name)
	}
	record, err := json.Marshal(fields)
	if err != nil {
		return controllerConfig{}, err
	}
	return parseControllerRecord(string(record))
}

func parseControllerRecord(record string) (controllerConfig, error) {
	config := controllerConfig{record: record}
	if err := json.Unmarshal([]byte(record), &config); err != nil {
		return config, fmt.Errorf("reading the controller's configuration: %w", err)
	}
	return config, nil
}

func (c controllerConfig) observes() bool { return c.Mode == install.ModeObserve }

func (c controllerConfig) image(version string) string {
	return strings.TrimSuffix(c.ImageRepository+":"+version+"@"+c.ImageDigest, "@")
}

func (c controllerConfig) controller(region string) (install.Controller, error) {
	controller := install.Controller{
		Namespace: c.Namespace, ServiceAccount: c.ServiceAccount,
		Version: c.ResolvedVersion, Image: c.image(c.ResolvedVersion), ImagePullPolicy: c.ImagePullPolicy, ImagePullSecrets: c.ImagePullSecrets,
		Replicas: c.Replicas, Resources: c.Resources, Env: map[string]string{"AWS_REGION": region},
		NodeSelector: c.NodeSelector, PriorityClass: c.PriorityClass, DNSPolicy: c.DNSPolicy, HostNetwork: c.HostNetwork,
		Labels: c.Labels, PodLabels: c.PodLabels, PodAnnotations: c.PodAnnotations, Monitor: c.Monitor,
		Record: c.record,
	}
	if c.Identity == infra.IRSA {
		controller.IRSARole = c.RoleARN
	}
	maps.Copy(controller.Env, c.Env)
	maps.Copy(controller.Env, c.settingVariables())
	for name, value := range map[string]string{"CLUSTER_NAME": c.ClusterName, "INTERRUPTION_QUEUE": c.InterruptionQueue, "PRICE_TABLE": c.PriceTable, "FEATURE_GATES": c.gates()} {
		if value != "" {
			controller.Env[name] = value
		}
	}
	if c.observes() {
		// Observers share no lease, so a second would report everything twice.
		controller.Env["MODE"], controller.Replicas = c.Mode, min(c.Replicas, 1)
	}
	if c.Tolerations != nil {
		controller.Tolerations = []corev1.Toleration{}
	}
	for _, toleration := range c.Tolerations {
		toleration.TolerationSeconds = toleration.Seconds
		controller.Tolerations = append(controller.Tolerations, toleration.Toleration)
	}
	var errAffinity, errSpread error
	controller.Affinity, errAffinity = parseAffinity(c.Affinity)
	controller.Spread, errSpread = parseSpread(c.Spread)
	return controller, errors.Join(errAffinity, errSpread)
}

func (c controllerConfig) settingVariables() map[string]string {
	variables := map[string]string{}
	for key, value := range c.Settings {
		if value = strings.TrimSpace(value); value != "" {
			variables[strings.ToUpper(key)] = value
		}
	}
	return variables
}

func (c controllerConfig) gates() string {
	var gates []string
	for _, name := range slices.Sorted(maps.Keys(c.FeatureGates)) {
		gates = append(gates, fmt.Sprintf("%s=%t", name, c.FeatureGates[name]))
	}
	return strings.Join(gates, ",")
}

var (
	parseAffinity = parseFragment[*corev1.Affinity]
	parseSpread   = parseFragment[[]corev1.TopologySpreadConstraint]
)

// parseFragment reads part of a pod's spec, refusing unknown fields. Empty text is nil.
func parseFragment[T any](text string) (fragment T, err error) {
	converted, err := yaml.YAMLToJSONStrict([]byte(text))
	if err != nil {
		return fragment, err
	}
	unknown, err := strictjson.UnmarshalStrict(converted, &fragment)
	return fragment, errors.Join(append(unknown, err)...)
}
