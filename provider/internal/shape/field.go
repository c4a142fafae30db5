// Package shape maps between a Kubernetes object and the attributes of a Terraform resource. The map is derived from
// the CRD's schema, so no field of the API can be missing from the provider.
package shape

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type kind int

const (
	kindString kind = iota
	kindBool
	kindInteger
	kindStrings
	kindMap
	kindObject
	kindObjects
)

// field is one Terraform attribute.
type field struct {
	name string
	// path leads from the JSON of the enclosing attribute to this one's. It is longer than one key where levels are flattened.
	path        []string
	kind        kind
	fields      []*field
	description string
	choices     []string
	required    bool
	// atomic means that whoever writes the value owns all of it.
	atomic  bool
	meaning Meaning
	// serverDefault is what the API server fills in, and fallback is what we send, for an attribute that is not set.
	serverDefault, fallback any
}

// Options adjust the map. Their keys are JSON paths without list indexes, such as "spec.disruption.budgets.duration".
type Options struct {
	// Flatten lists the objects whose fields take their place.
	Flatten []string
	// References turn an object into one attribute that holds its name.
	References map[string]Reference
	// Meanings mark the strings, and maps of strings, that have several spellings.
	Meanings map[string]Meaning
	// Fallbacks make optional a field that the API requires.
	Fallbacks map[string]any
}

// Reference is the attribute that stands for a reference to another object.
type Reference struct{ Attribute, Description string }

// Shape is the map for one kind.
type Shape struct {
	root *field
	// names has the attribute for each JSON key that is spelt differently.
	names map[string]string
}

// New derives the shape of a kind from its schema. Its attributes are labels, annotations and the fields of spec.
func New(schema *apiextensionsv1.JSONSchemaProps, options Options) (*Shape, error) {
	b := builder{Options: options, names: map[string]string{}}
	b.Flatten = append(slices.Clone(options.Flatten), "spec")
	fields, err := b.field("", "spec", schema.Properties["spec"], true)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"labels", "annotations"} {
		fields = append(fields, &field{
			name: name, path: []string{"metadata", name}, kind: kindMap,
			description: "The object's own " + name + ". They are not put on nodes, and those that others add are left alone.",
		})
	}
	return &Shape{root: &field{kind: kindObject, fields: fields}, names: b.names}, nil
}

type builder struct {
	Options
	names map[string]string
}

func (b builder) children(at string, schema apiextensionsv1.JSONSchemaProps) ([]*field, error) {
	var all []*field
	for _, key := range slices.Sorted(maps.Keys(schema.Properties)) {
		fields, err := b.field(at+".", key, schema.Properties[key], slices.Contains(schema.Required, key))
		if err != nil {
			return nil, err
		}
		all = append(all, fields...)
	}
	return all, nil
}

// field returns the attributes for one property: several, if it is flattened.
func (b builder) field(prefix, key string, schema apiextensionsv1.JSONSchemaProps, required bool) ([]*field, error) {
	at := prefix + key
	if reference, ok := b.References[at]; ok {
		b.names[key] = reference.Attribute
		return []*field{{name: reference.Attribute, path: []string{key, "name"}, description: reference.Description, required: required}}, nil
	}
	if slices.Contains(b.Flatten, at) {
		fields, err := b.children(at, schema)
		for _, f := range fields {
			f.path = append([]string{key}, f.path...)
		}
		return fields, err
	}
	f := &field{
		name: snakeCase(key), path: []string{key}, description: schema.Description, required: required,
		meaning: b.Meanings[at], fallback: b.Fallbacks[at],
		atomic: schema.Type == "array" || schema.XMapType != nil && *schema.XMapType == "atomic",
	}
	if f.name != key {
		b.names[key] = f.name
	}
	if schema.Default != nil {
		if err := json.Unmarshal(schema.Default.Raw, &f.serverDefault); err != nil {
			return nil, fmt.Errorf("the default of %s: %w", at, err)
		}
	}
	element := schema
	if schema.Items != nil {
		element = *schema.Items.Schema
	}
	for _, choice := range element.Enum {
		f.choices = append(f.choices, strings.Trim(string(choice.Raw), `"`))
	}
	var err error
	switch {
	case schema.Type == "string":
		f.kind = kindString
	case schema.Type == "boolean":
		f.kind = kindBool
	case schema.Type == "integer":
		f.kind = kindInteger
	case schema.Type == "array" && element.Type == "string":
		f.kind = kindStrings
	case schema.Type == "array" && len(element.Properties) > 0:
		f.kind = kindObjects
		f.fields, err = b.children(at, element)
	case len(schema.Properties) > 0:
		f.kind = kindObject
		f.fields, err = b.children(at, schema)
	case schema.AdditionalProperties != nil && (schema.AdditionalProperties.Schema.Type == "string" || schema.AdditionalProperties.Schema.XIntOrString):
		f.kind = kindMap
	default:
		err = fmt.Errorf("%s has a schema that no attribute can hold", at)
	}
	return []*field{f}, err
}

var (
	wordEnd    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	acronymEnd = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
	camelCase  = regexp.MustCompile(`\b[a-z]+[A-Z]\w*`)
)

func snakeCase(key string) string {
	key = strings.ReplaceAll(key, "IPv6", "Ipv6")
	return strings.ToLower(acronymEnd.ReplaceAllString(wordEnd.ReplaceAllString(key, "${1}_$2"), "${1}_$2"))
}

// Reword replaces the API's field names in a text by the attributes' names.
func (s *Shape) Reword(text string) string {
	return camelCase.ReplaceAllStringFunc(text, func(word string) string { return cmp.Or(s.names[word], word) })
}
