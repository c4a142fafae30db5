package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
)

// Parse returns the objects in one YAML or JSON text. Errors call the text name.
func Parse(name string, text []byte) ([]Document, error) {
	text, err := ToUTF8(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	p := &parser{name: name}
	if values, ok := SplitJSON(text); ok {
		err = p.parseJSON(values)
	} else {
		err = p.parseYAML(text)
	}
	return p.documents, err
}

type parser struct {
	name string
	// count is the number of documents begun. Empty ones are not numbered.
	count     int
	documents []Document
}

func (p *parser) next(line int) string {
	p.count++
	return fmt.Sprintf("%s:%d: document %d", p.name, line, p.count)
}

// JSONValue is one top-level value of a JSON text, and the line where it starts.
type JSONValue struct {
	Text json.RawMessage
	Line int
}

// SplitJSON recognises a sequence of JSON values, which is not YAML unless there is only one.
func SplitJSON(text []byte) ([]JSONValue, bool) {
	if start := bytes.TrimSpace(text); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return nil, false
	}
	var values []JSONValue
	line, counted := 1, 0
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(value)
		line += bytes.Count(text[counted:start], []byte("\n"))
		counted = start
		values = append(values, JSONValue{value, line})
	}
}

func (p *parser) parseJSON(values []JSONValue) error {
	for _, value := range values {
		if err := p.add(p.next(value.Line), value.Text, header{}); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) parseYAML(text []byte) error {
	converter := newConverter(text)
	return p.eachTree(text, func(source string, root *yaml.Node) error {
		encoded, err := converter.toJSON(root)
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		return p.add(source, encoded, header{})
	})
}

// Trees returns the syntax trees of the documents in a UTF-8 YAML text, objects or not. It refuses the
// YAML that Parse refuses, so keys are scalars and aliases are safe to expand.
func Trees(name string, text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	converter := newConverter(text)
	err := (&parser{name: name}).eachTree(text, func(source string, root *yaml.Node) error {
		if _, err := converter.convert(root, 0); err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		roots = append(roots, root)
		return nil
	})
	return roots, err
}

func (p *parser) eachTree(text []byte, visit func(source string, root *yaml.Node) error) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: document %d: not valid YAML: %s%s", p.name, p.count+1, strings.TrimPrefix(err.Error(), "yaml: "), syntaxHint(text))
		}
		if len(root.Content) == 0 || root.Content[0].ShortTag() == "!!null" {
			continue
		}
		if err := visit(p.next(root.Content[0].Line), root.Content[0]); err != nil {
			return err
		}
	}
}

func syntaxHint(text []byte) string {
	switch {
	case bytes.Contains(text, []byte("\n\t")):
		return "; indent with spaces, not tabs"
	case bytes.Contains(text, []byte("\u00A0")):
		return "; the text has no-break spaces, as when copied from a web page, so replace them with plain ones"
	case bytes.HasPrefix(text, []byte("```")):
		return "; remove the Markdown fence (```) around the YAML"
	case bytes.Contains(text, []byte("{{")):
		return "; " + renderFirst
	}
	return ""
}

const renderFirst = "if this is a template, render it first, as with helm template"

type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name         string `json:"name"`
		GenerateName string `json:"generateName"`
		Namespace    string `json:"namespace"`
	} `json:"metadata"`
}

// add records an object, or the items of a list. The items of a typed list, such as the API server's
// PodList, may leave their type implied.
func (p *parser) add(source string, text []byte, implied header) error {
	if text[0] == '[' {
		return p.addItems(source, text, header{})
	}
	if text[0] != '{' {
		return fmt.Errorf("%s: expected a Kubernetes object with apiVersion and kind, but found %.40s", source, text)
	}
	head := implied
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(text, &head); err != nil {
		return fmt.Errorf("%s: %w", source, explain(text, &head, false, err))
	}
	switch {
	case head.Kind == "":
		return fmt.Errorf("%s: kind: missing; every Kubernetes object needs apiVersion and kind", source)
	case head.APIVersion == "":
		return fmt.Errorf("%s: apiVersion: missing; every Kubernetes object needs apiVersion and kind", source)
	}
	if itemKind, isList := strings.CutSuffix(head.Kind, "List"); isList {
		var list struct {
			Items json.RawMessage `json:"items"`
		}
		if err := strictjson.UnmarshalCaseSensitivePreserveInts(text, &list); err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		if itemKind == "" {
			return p.addItems(source, list.Items, header{})
		} else if list.Items != nil {
			return p.addItems(source, list.Items, header{APIVersion: head.APIVersion, Kind: itemKind})
		}
	}
	name := head.Metadata.Name
	if name == "" {
		name = strings.TrimRight(head.Metadata.GenerateName, "-.")
	}
	p.documents = append(p.documents, Document{
		Source: source, APIVersion: head.APIVersion, Kind: head.Kind, Namespace: head.Metadata.Namespace, Name: name, JSON: text,
	})
	return nil
}

func (p *parser) addItems(source string, text []byte, implied header) error {
	var items []json.RawMessage
	if err := json.Unmarshal(text, &items); err != nil {
		return fmt.Errorf("%s: items: a List needs a sequence of objects here", source)
	}
	for i, item := range items {
		if string(item) == "null" {
			continue
		}
		if err := p.add(fmt.Sprintf("%s, items[%d]", source, i), item, implied); err != nil {
			return err
		}
	}
	return nil
}
