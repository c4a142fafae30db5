package convert

import (
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"joiner.dev/joiner/internal/api/admission"
	"joiner.dev/joiner/internal/convert/internal/tree"
)

// placeholder matches what envsubst, Flux, Terraform's templatefile, kustomize, Helm or Jinja would fill in.
var placeholder = regexp.MustCompile(`\$\{[^}]*\}|\$\(\w+\)|\$[A-Za-z_]\w*|\{\{.*?\}\}`)

func hasPlaceholder(node *tree.Node) bool { return placeholder.MatchString(node.Text()) }

// validate refuses an object that the v1 API would. If lenient, a value with a placeholder is taken to be right.
func (c *conversion) validate(o *object, lenient bool) {
	lenient = lenient && !c.live
	plain := o.node.Plain()
	if lenient {
		plain = withStandIns(plain)
	}
	for _, fault := range admission.Admit(plain.(map[string]any)) {
		at, rest := locate(o.node, fault.Field)
		message := fault.ErrorBody()
		switch unknown := fault.Type == field.ErrorTypeForbidden && strings.HasPrefix(fault.Detail, "unknown field"); {
		case unknown:
			message = fault.Detail
		case hasPlaceholder(at) && lenient:
			continue
		case hasPlaceholder(at):
			message = "Terraform would take " + strconv.Quote(at.Text()) + " as it is, and refuse it; fill in the placeholder first"
		case fault.Type == field.ErrorTypeRequired && fault.Detail == "":
			message = "missing"
		case at.Kind != tree.Scalar && fault.Detail != "":
			message = fault.Detail
		}
		if rest != "" {
			c.refuseField(o, at, rest, "%s", message)
		} else {
			c.refuse(o, at, "%s", message)
		}
	}
}

// withStandIns fills placeholders with a text that is valid in names, labels, numbers and quantities.
func withStandIns(value any) any {
	switch value := value.(type) {
	case string:
		return placeholder.ReplaceAllString(value, "1")
	case []any:
		for i, item := range value {
			value[i] = withStandIns(item)
		}
	case map[string]any:
		filled := make(map[string]any, len(value))
		for key, item := range value {
			filled[placeholder.ReplaceAllString(key, "1")] = withStandIns(item)
		}
		return filled
	}
	return value
}

// locate follows a path such as "spec.taints[0].key" as far as it goes, and returns the rest. Keys may have dots.
func locate(node *tree.Node, path string) (*tree.Node, string) {
	for rest := "." + path; ; {
		var next *tree.Node
		shortest := rest
		for i, entry := range node.Entries {
			steps := []string{"." + entry.Key, "[" + entry.Key + "]"}
			if node.Kind == tree.List {
				steps = []string{"[" + strconv.Itoa(i) + "]"}
			}
			for _, step := range steps {
				after, ok := strings.CutPrefix(rest, step)
				if ok && len(after) < len(shortest) && (after == "" || after[0] == '.' || after[0] == '[') {
					next, shortest = entry.Value, after
				}
			}
		}
		if next == nil {
			return node, strings.TrimPrefix(rest, ".")
		}
		node, rest = next, shortest
	}
}
