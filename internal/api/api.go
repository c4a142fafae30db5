// Package api gathers the kinds that Joiner serves, and their CustomResourceDefinitions.
package api

//go:generate controller-gen object crd paths=./v1 paths=./awsv1 paths=./v1alpha1 paths=./bufferv1beta1 output:crd:dir=crds
//go:generate go run ./internal/refine crds

import (
	"embed"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/bufferv1beta1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/api/v1alpha1"
)

//go:embed crds/*.yaml
var crdFiles embed.FS

// AddToScheme registers all five kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	builder := runtime.NewSchemeBuilder(v1.AddToScheme, awsv1.AddToScheme, v1alpha1.AddToScheme, bufferv1beta1.AddToScheme)
	return builder.AddToScheme(scheme)
}

// CRDs returns the definitions of all five kinds. Each call parses them anew, so callers may change them.
func CRDs() []*apiextensionsv1.CustomResourceDefinition {
	entries, err := crdFiles.ReadDir("crds")
	if err != nil {
		panic(fmt.Errorf("listing the embedded CRDs: %w", err))
	}
	crds := make([]*apiextensionsv1.CustomResourceDefinition, len(entries))
	for i, entry := range entries {
		text, err := crdFiles.ReadFile("crds/" + entry.Name())
		if err == nil {
			err = yaml.UnmarshalStrict(text, &crds[i])
		}
		if err != nil {
			panic(fmt.Errorf("reading the embedded CRD %s: %w", entry.Name(), err))
		}
	}
	return crds
}
