package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	corev1 "k8s.io/api/core/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/controller/settings"
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/provider/internal/shape"
)

const (
	identityPod  = "pod_identity"
	identityIRSA = "irsa"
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
	if c.Identity == identityIRSA {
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

// settingsWithAttributes are set through the attribute that has their name in lower case.
var settingsWithAttributes = []string{"CLUSTER_NAME", "FEATURE_GATES", "INTERRUPTION_QUEUE", "MODE", "PRICE_TABLE"}

func settingKeys() []string {
	var keys []string
	for _, name := range settings.Names() {
		if !slices.Contains(settingsWithAttributes, name) {
			keys = append(keys, strings.ToLower(name))
		}
	}
	return keys
}

func (*controllerResource) ValidateConfig(_ context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	config, err := controllerConfigOf(req.Config.Raw)
	if err != nil {
		// Only a malformed quantity does this, and its own validator reports it.
		return
	}
	refuse := func(at path.Path, format string, args ...any) {
		resp.Diagnostics.AddAttributeError(at, "Invalid controller configuration", fmt.Sprintf(format, args...))
	}
	if config.Identity == identityIRSA && rawAttribute(req.Config.Raw, "role_arn").IsNull() {
		refuse(path.Root("role_arn"), `With identity = "irsa", set role_arn to the role that the service account assumes.`)
	}
	if config.Takeover && config.observes() {
		refuse(path.Root("takeover"), `An observer launches no nodes, so it cannot take Karpenter's place. Remove takeover, or set mode = "active".`)
	}
	if request, _ := compat.ParseRequest(config.Version); request.Constraint != nil && config.ImageDigest != "" {
		refuse(path.Root("image_digest"), "A digest fixes one image, so the constraint %q could never move it. Set version to that image's release.", config.Version)
	}
	for name, request := range config.Resources.Requests {
		if limit, ok := config.Resources.Limits[name]; ok && request.Cmp(limit) > 0 {
			refuse(path.Root("resources"), "The %s request, %s, is above its limit, %s.", name, &request, &limit)
		}
	}

	variables := config.settingVariables()
	for key := range config.Settings {
		if key != strings.ToLower(key) {
			refuse(path.Root("settings").AtMapKey(key), "Write this setting as %s.", strings.ToLower(key))
		} else if slices.Contains(settingsWithAttributes, strings.ToUpper(key)) {
			refuse(path.Root("settings").AtMapKey(key), "Use the %s attribute instead.", key)
		}
	}
	for name, value := range config.Env {
		switch _, twice := variables[name]; {
		case slices.Contains(settingsWithAttributes, name):
			refuse(path.Root("env").AtMapKey(name), "Use the %s attribute instead.", strings.ToLower(name))
		case twice:
			refuse(path.Root("env").AtMapKey(name), "%s is also in settings. Keep one of the two.", name)
		case slices.Contains(settings.Names(), name):
			variables[name] = value
		}
	}
	// Some settings are checked against each other, so they wait until all are known.
	if rawAttribute(req.Config.Raw, "settings").IsFullyKnown() && rawAttribute(req.Config.Raw, "env").IsFullyKnown() {
		if err := settings.Check(variables); err != nil {
			refuse(path.Root("settings"), "%v", err)
		}
	}
	if err := settings.Check(map[string]string{"FEATURE_GATES": config.gates()}); err != nil {
		refuse(path.Root("feature_gates"), "%v", err)
	}
}
