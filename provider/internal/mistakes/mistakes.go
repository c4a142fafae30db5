// Package mistakes finds values that Kubernetes accepts although nobody can have meant them. Whatever might be meant
// passes, such as an extended resource, or an instance type that is newer than the catalog.
package mistakes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/provider/internal/shape"
	"joiner.dev/joiner/provider/internal/spelling"
)

// Mistake is one such value.
type Mistake struct {
	// Attribute is the top-level attribute that holds it.
	Attribute string
	// Detail says where it is, what is wrong, and what to write.
	Detail string
}

// In returns the mistakes among the known values of a resource of the given type.
func In(resourceType string, resource tftypes.Value) []Mistake {
	var found []Mistake
	root := node{value: shape.Plain(resource), found: &found}
	checkJoinerKeys(root.child("labels"), "")
	checkJoinerKeys(root.child("annotations"), resourceType)
	switch resourceType {
	case "joiner_node_pool":
		template := root.child("template")
		checkResources(root.child("limits"), "Gi", "nodes")
		checkRequirements(template.child("requirements"))
		checkNodeLabels(template.child("labels"))
		checkNodeAnnotations(template.child("annotations"))
	case "joiner_node_class":
		checkKubelet(root.child("kubelet"))
		for _, mapping := range root.child("block_device_mappings").items() {
			checkBytes(mapping.child("ebs").child("volume_size"), "Gi")
		}
	case "joiner_node_overlay":
		checkRequirements(root.child("requirements"))
		checkResources(root.child("capacity"), "Gi")
	case "joiner_capacity_buffer":
		checkResources(root.child("limits"), "Gi")
		checkChoice(root.child("scalable_ref").child("kind"), "a kind that a buffer can follow", "Deployment", "StatefulSet", "ReplicaSet")
		checkChoice(root.child("scalable_ref").child("api_group"), "the group of those workloads", "apps", "")
	case "joiner_controller":
		checkResources(root.child("resources").child("requests"), "Mi")
		checkResources(root.child("resources").child("limits"), "Mi")
		checkNodeLabels(root.child("node_selector"))
		checkJoinerKeys(root.child("pod_labels"), "")
		checkJoinerKeys(root.child("pod_annotations"), "")
	}
	return found
}

// node is a value within a resource. One that is null or unknown has no text, items or entries.
type node struct {
	attribute, path string
	// key is the key of a map's entry.
	key   string
	value any
	found *[]Mistake
}

func (n node) child(name string) node {
	fields, _ := n.value.(map[string]any)
	if n.attribute == "" {
		return node{attribute: name, path: name, value: fields[name], found: n.found}
	}
	n.path, n.value = n.path+"."+name, fields[name]
	return n
}

func (n node) items() (items []node) {
	values, _ := n.value.([]any)
	for i, value := range values {
		items = append(items, node{n.attribute, fmt.Sprintf("%s[%d]", n.path, i), "", value, n.found})
	}
	return items
}

func (n node) entries() (entries []node) {
	values, _ := n.value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		entries = append(entries, node{n.attribute, fmt.Sprintf("%s[%q]", n.path, key), key, values[key], n.found})
	}
	return entries
}

func (n node) text() (text string, ok bool) {
	text, ok = n.value.(string)
	return text, ok
}

func (n node) report(format string, args ...any) {
	*n.found = append(*n.found, Mistake{n.attribute, n.path + ": " + fmt.Sprintf(format, args...)})
}

// synonyms are the right words for some that no spelling would lead to.
var synonyms = map[string]string{
	"x86_64": "amd64", "x86-64": "amd64", "x64": "amd64", "aarch64": "arm64", "graviton": "aws",
	"gpu": "nvidia.com/gpu", "gpus": "nvidia.com/gpu", "ram": "memory", "cores": "cpu", "disk": "ephemeral-storage",
}

func advice(word string, choices []string) string {
	if meant := synonyms[strings.ToLower(word)]; meant != "" && slices.Contains(choices, meant) {
		word = meant
	}
	return spelling.Advice(word, slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return choice == "" }))
}

func checkChoice(n node, what string, choices ...string) {
	if text, ok := n.text(); ok && !slices.Contains(choices, text) {
		n.report("%q is not %s. %s", text, what, advice(text, choices))
	}
}
