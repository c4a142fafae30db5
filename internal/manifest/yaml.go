package manifest

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"

	"go.yaml.in/yaml/v3"
)

// These bound what aliases can expand a small file to.
const (
	maxAliasedNodes = 2_000_000
	maxAliasDepth   = 100
)

// converter turns YAML into a JSON tree with the values that kubectl would find in it. Unlike kubectl
// it refuses a key that is given two different values, since one of them would be lost.
type converter struct {
	aliasRoom int
	// items is the document's top-level list, if it has one that no alias can refer to.
	items *yaml.Node
}

func newConverter(text []byte) *converter { return &converter{aliasRoom: maxAliasedNodes + len(text)} }

// toJSON converts a document, and may use it up.
func (c *converter) toJSON(document *yaml.Node) ([]byte, error) {
	c.items = nil
	for i := 0; document.Kind == yaml.MappingNode && document.Anchor == "" && i < len(document.Content); i += 2 {
		if value := document.Content[i+1]; document.Content[i].Value == "items" && value.Anchor == "" {
			c.items = value
		}
	}
	tree, err := c.convert(document, 0)
	if err != nil {
		return nil, err
	}
	return json.Marshal(tree)
}

func (c *converter) convert(node *yaml.Node, aliasDepth int) (any, error) {
	if aliasDepth > 0 {
		if c.aliasRoom--; c.aliasRoom < 0 || aliasDepth > maxAliasDepth {
			return nil, fmt.Errorf("line %d: aliases expand to too much; write the values out", node.Line)
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.convert(node.Alias, aliasDepth+1)
	case yaml.MappingNode:
		return c.mapping(node, aliasDepth)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, child := range node.Content {
			var err error
			if items[i], err = c.convert(child, aliasDepth); err != nil {
				return nil, err
			}
			if node == c.items {
				// The dump of a large cluster is one document, whose trees are many times the size of its text.
				text, err := json.Marshal(items[i])
				if err != nil {
					return nil, err
				}
				items[i], node.Content[i] = json.RawMessage(text), nil
			}
		}
		return items, nil
	}
	return Scalar(node)
}

func (c *converter) mapping(node *yaml.Node, aliasDepth int) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	var merged []any
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: a key must be plain text; %s", key.Line, renderFirst)
		}
		value, err := c.convert(node.Content[i+1], aliasDepth)
		if err != nil {
			return nil, err
		}
		if key.ShortTag() == "!!merge" {
			if several, ok := value.([]any); ok {
				merged = append(merged, several...)
			} else {
				merged = append(merged, value)
			}
			continue
		}
		if earlier, repeated := fields[key.Value]; repeated && !reflect.DeepEqual(earlier, value) {
			return nil, fmt.Errorf("line %d: %s is given twice; remove one, or put --- between two objects", key.Line, key.Value)
		}
		fields[key.Value] = value
	}
	for _, source := range merged {
		inherited, ok := source.(map[string]any)
		if !ok {
			return nil, fmt.Errorf("line %d: << can merge only mappings", node.Line)
		}
		for key, value := range inherited {
			if _, set := fields[key]; !set {
				fields[key] = value
			}
		}
	}
	return fields, nil
}

// Scalar returns the value that kubectl would find in a scalar node.
func Scalar(node *yaml.Node) (any, error) {
	if node.Style == 0 {
		// Kubernetes reads YAML 1.1, which has more words for true and false.
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	if tag := node.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		return node.Value, nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, fmt.Errorf("line %d: %w", node.Line, err)
	}
	if number, ok := value.(float64); ok && (math.IsInf(number, 0) || math.IsNaN(number)) {
		return nil, fmt.Errorf("line %d: %s is not a finite number", node.Line, node.Value)
	}
	return value, nil
}
