package convert

import (
	"cmp"
	"slices"
	"strings"

	"joiner.dev/joiner/internal/convert/internal/tree"
	"joiner.dev/joiner/internal/settings"
)

// helmValues returns the values of Karpenter's chart that a document holds, or nil. They may stand under the key
// karpenter, as they do for a chart that depends on it.
func helmValues(o *object) *tree.Node {
	if o.was != (typeName{}) {
		return nil
	}
	if nested := o.node.Get("karpenter"); nested.Is(tree.Map) {
		return nested
	}
	own := o.node.Get("settings")
	if cmp.Or(own.Get("clusterName"), own.Get("aws"), own.Get("interruptionQueue"), own.Get("featureGates")) != nil {
		return o.node
	}
	// A file that leaves the settings to --set has only keys of the chart.
	known := func(e *tree.Entry) bool {
		return podValues[e.Key] != "" || slices.Contains(chartOnly, e.Key) || slices.Contains([]string{"controller", "settings", "logLevel", "serviceAccount", "serviceMonitor"}, e.Key)
	}
	if cmp.Or(own, o.node.Get("controller")).Is(tree.Map) && !slices.ContainsFunc(o.node.Entries, func(e *tree.Entry) bool { return !known(e) }) {
		return o.node
	}
	return nil
}

// OnlyHelmValues reports whether the input is values of Karpenter's chart and nothing else.
func (v *Converted) OnlyHelmValues() bool {
	objects := v.conversion.objects
	return len(objects) > 0 && !slices.ContainsFunc(objects, func(o *object) bool { return helmValues(o) == nil })
}

// podValues are the chart's values that the module's controller takes as they are, with its name for each.
var podValues = map[string]string{
	"replicas": "replicas", "imagePullPolicy": "image_pull_policy", "nodeSelector": "node_selector", "priorityClassName": "priority_class_name",
	"dnsPolicy": "dns_policy", "hostNetwork": "host_network", "additionalLabels": "labels", "podLabels": "pod_labels", "podAnnotations": "pod_annotations",
	"affinity": "affinity", "topologySpreadConstraints": "topology_spread_constraints", "tolerations": "tolerations", "imagePullSecrets": "image_pull_secrets",
}

// chartOnly are values about how the chart installs Karpenter, which the module decides for itself.
var chartOnly = []string{
	"nameOverride", "fullnameOverride", "revisionHistoryLimit", "strategy", "podDisruptionBudget", "podSecurityContext", "webhook", "postInstallHook", "logConfig",
	"image", "containerName", "securityContext", "enabled", "create", "name",
}

// moduleArguments collects the module's arguments from values files. As with Helm, a later file wins.
type moduleArguments struct {
	*hclWriter
	// from is the document at hand.
	from *object
	root *tree.Node
}

// set gives the argument at a path a value, and merges mappings.
func (m *moduleArguments) set(value any, path ...string) {
	node, last := m.root, path[len(path)-1]
	for _, key := range path[:len(path)-1] {
		if !node.Get(key).Is(tree.Map) {
			node.Set(key, tree.MapOf())
		}
		node = node.Get(key)
	}
	switch value := tree.From(value, nil); {
	case value.Null():
		node.Drop(last)
	case value.Is(tree.Map) && node.Get(last).Is(tree.Map):
		for _, entry := range value.Entries {
			m.set(entry.Value, append(slices.Clone(path), entry.Key)...)
		}
	default:
		node.Set(last, withoutNulls(value.Clone()))
	}
}

// withoutNulls drops the keys of nested mappings that are null, which is how Helm is told to unset one.
func withoutNulls(node *tree.Node) *tree.Node {
	if node.Is(tree.Map) {
		for _, entry := range slices.Clone(node.Entries) {
			if withoutNulls(entry.Value).Null() {
				node.Drop(entry.Key)
			}
		}
	}
	return node
}

func isUnset(node *tree.Node) bool { return node.Empty() || node.Value == "" }

func (m *moduleArguments) leaveOut(entry *tree.Entry) {
	switch {
	case isUnset(entry.Value):
	case slices.Contains(chartOnly, entry.Key):
		m.note(m.from, entry.Value, "left out, since the module decides this for its own controller")
	default:
		m.warn(m.from, entry.Value, "left out, since the module has no such argument")
	}
}

func (m *moduleArguments) read(values *tree.Node) {
	for _, entry := range values.Entries {
		switch key, value := entry.Key, entry.Value; {
		case key == "settings":
			m.readSettings(m.optional(m.from, values, key))
		case key == "controller":
			m.readController(m.optional(m.from, values, key))
		case key == "serviceAccount":
			m.readServiceAccount(m.optional(m.from, values, key))
		case key == "serviceMonitor":
			m.readServiceMonitor(m.optional(m.from, values, key))
		case strings.HasPrefix(key, "log") && key != "logConfig":
			m.setting(key, value)
		case podValues[key] == "":
			m.leaveOut(entry)
		// An empty list removes the chart's default, and so does it the module's.
		case isUnset(value) && (!value.Is(tree.List) || key != "tolerations" && key != "topologySpreadConstraints"):
		case key == "tolerations" || key == "imagePullSecrets":
			items := []any{}
			for _, item := range value.All() {
				copied := item.Value.Clone()
				if seconds := copied.Entry("tolerationSeconds"); seconds != nil {
					seconds.Rename("toleration_seconds")
				}
				items = append(items, cmp.Or(copied.Get("name"), copied))
			}
			m.set(items, "controller", podValues[key])
		default:
			m.set(value, "controller", podValues[key])
		}
	}
}

func (m *moduleArguments) readSettings(values *tree.Node) {
	for _, entry := range values.All() {
		switch entry.Key {
		case "aws":
			m.readSettings(m.optional(m.from, values, entry.Key))
		case "featureGates", "awsFeatureGates":
			for _, gate := range m.optional(m.from, values, entry.Key).All() {
				m.gate(gate.Key, gate.Value)
			}
		default:
			m.setting(entry.Key, entry.Value)
		}
	}
}

// textOf spells a value as the chart would in an environment variable.
func textOf(node *tree.Node) string {
	if node.Is(tree.List) {
		var items []string
		for _, item := range node.Entries {
			items = append(items, textOf(item.Value))
		}
		return strings.Join(items, ",")
	}
	if text, isNumber := numberText(node); isNumber {
		return text
	}
	return cmp.Or(map[any]string{true: "true", false: "false"}[node.Value], node.Text())
}

// variableOf returns the controller's variable for a name in any style, such as RESERVED_ENIS for reservedENIs.
func variableOf(name string) string {
	bare := strings.NewReplacer("_", "").Replace
	for _, variable := range settings.Names() {
		if strings.EqualFold(bare(variable), bare(name)) {
			return variable
		}
	}
	return ""
}

func (m *moduleArguments) setting(name string, value *tree.Node) {
	variable, text := variableOf(strings.Replace(name, "interruptionQueueName", "interruptionQueue", 1)), textOf(value)
	switch {
	case isUnset(value):
	case variable == "":
		m.warn(m.from, value, "left out, since the controller has no such setting")
	case variable == "CLUSTER_NAME":
		m.set(value, "cluster_name")
	case variable == "INTERRUPTION_QUEUE":
		m.note(m.from, value, "left out, since the module makes a queue of its own")
	case variable == "CLUSTER_ENDPOINT" || variable == "CLUSTER_CA_BUNDLE":
		m.note(m.from, value, "left out, since the controller finds this itself")
	case variable == "FEATURE_GATES":
		for pair := range strings.SplitSeq(text, ",") {
			gate, state, _ := strings.Cut(pair, "=")
			m.gate(strings.TrimSpace(gate), tree.From(strings.TrimSpace(state), value.Origin))
		}
	case hasPlaceholder(value) || m.accepts(value, variable, text):
		m.set(tree.From(text, value.Origin), "controller", "settings", strings.ToLower(variable))
	}
}

func (m *moduleArguments) accepts(at *tree.Node, variable, text string) bool {
	err := settings.Check(map[string]string{variable: text})
	if err != nil {
		m.warn(m.from, at, "left out: %v", err)
	}
	return err == nil
}

func (m *moduleArguments) gate(name string, value *tree.Node) {
	if name == "" || isUnset(value) {
		return
	}
	name, state := strings.ToUpper(name[:1])+strings.TrimSuffix(name[1:], "Enabled"), textOf(value)
	if m.accepts(value, "FEATURE_GATES", name+"="+state) {
		m.set(strings.EqualFold(state, "true"), "controller", "feature_gates", name)
	}
}

func (m *moduleArguments) readController(values *tree.Node) {
	for _, entry := range values.All() {
		switch port := entry.Value.Get("port"); {
		case entry.Key == "resources" && !isUnset(entry.Value):
			m.set(entry.Value, "controller", "resources")
		case entry.Key == "env":
			for _, item := range entry.Value.All() {
				m.variable(item.Value)
			}
		case port != nil:
			m.setting(entry.Key+"Port", port)
		case entry.Key == "logLevel":
			m.setting(entry.Key, entry.Value)
		default:
			m.leaveOut(entry)
		}
	}
}

func (m *moduleArguments) variable(item *tree.Node) {
	name, value, secret := item.Get("name").Text(), item.Get("value"), item.Get("valueFrom", "secretKeyRef")
	switch {
	case name == "":
		m.refuse(m.from, item, "expected a variable with a name")
	case secret != nil:
		m.set(map[string]any{"name": secret.Get("name").Text(), "key": secret.Get("key").Text()}, "controller", "secret_env", name)
	case value == nil:
		m.warn(m.from, item, "left out, since the module takes only values and keys of Secrets")
	case variableOf(name) == name:
		m.setting(name, value)
	default:
		m.set(tree.From(textOf(value), value.Origin), "controller", "env", name)
	}
}

func (m *moduleArguments) readServiceAccount(values *tree.Node) {
	for _, entry := range values.All() {
		if entry.Key != "annotations" {
			m.leaveOut(entry)
		}
	}
	for _, annotation := range values.Get("annotations").All() {
		if annotation.Key != "eks.amazonaws.com/role-arn" {
			m.leaveOut(annotation)
			continue
		}
		m.set("irsa", "controller", "identity")
		m.note(m.from, annotation.Value, "the module makes a role of its own, which its controller also gets through IRSA")
	}
}

func (m *moduleArguments) readServiceMonitor(values *tree.Node) {
	if enabled := values.Get("enabled"); enabled != nil && textOf(enabled) != "true" {
		m.root.Get("controller").Drop("service_monitor")
		return
	} else if enabled == nil && m.root.Get("controller", "service_monitor") == nil {
		return
	}
	m.set(tree.MapOf(), "controller", "service_monitor")
	for _, entry := range values.All() {
		switch {
		case entry.Key == "enabled" || isUnset(entry.Value):
		case entry.Key == "additionalLabels":
			m.set(entry.Value, "controller", "service_monitor", "labels")
		case entry.Key == "endpointConfig":
			for _, option := range entry.Value.All() {
				if option.Key == "interval" {
					m.set(option.Value, "controller", "service_monitor", "interval")
				} else {
					m.leaveOut(option)
				}
			}
		default:
			m.leaveOut(entry)
		}
	}
}
