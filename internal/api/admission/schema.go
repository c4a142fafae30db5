package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"joiner.dev/joiner/internal/api"
)

// rules are one kind's compiled schema.
type rules struct {
	structure *schema.Structural
	values    validation.SchemaValidator
	cel       func() *cel.Validator
}

type servedKind struct {
	apiVersion string
	rules      func() (*rules, error)
}

var servedKinds = sync.OnceValue(func() map[string]servedKind {
	kinds := map[string]servedKind{}
	for _, crd := range api.CRDs() {
		version := crd.Spec.Versions[0]
		kinds[crd.Spec.Names.Kind] = servedKind{
			apiVersion: crd.Spec.Group + "/" + version.Name,
			rules:      sync.OnceValues(func() (*rules, error) { return compile(version.Schema.OpenAPIV3Schema) }),
		}
	}
	return kinds
})

func compile(external *apiextensionsv1.JSONSchemaProps) (*rules, error) {
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(external, &props, nil); err != nil {
		return nil, err
	}
	structure, err := schema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	values, _, err := validation.NewSchemaValidator(&props)
	if err != nil {
		return nil, err
	}
	return &rules{
		structure: structure,
		values:    values,
		cel:       sync.OnceValue(func() *cel.Validator { return cel.NewValidator(structure, true, celconfig.PerCallLimit) }),
	}, nil
}

func rulesFor(object map[string]any) (*rules, *field.Error) {
	kind, _ := object["kind"].(string)
	served, ok := servedKinds()[kind]
	if !ok {
		return nil, field.NotSupported(field.NewPath("kind"), kind, slices.Sorted(maps.Keys(servedKinds())))
	}
	if apiVersion, _ := object["apiVersion"].(string); apiVersion != served.apiVersion {
		return nil, field.NotSupported(field.NewPath("apiVersion"), apiVersion, []string{served.apiVersion})
	}
	compiled, err := served.rules()
	if err != nil {
		return nil, field.InternalError(field.NewPath("kind"), fmt.Errorf("compiling the schema of %s: %w", kind, err))
	}
	return compiled, nil
}

func (r *rules) applyDefaults(object map[string]any) {
	defaulting.PruneNonNullableNullsWithoutDefaults(object, r.structure)
	defaulting.Default(object, r.structure)
}

// admitBySchema gives the verdict of an API server that is asked for strict field validation.
func admitBySchema(object, old map[string]any) field.ErrorList {
	r, fault := rulesFor(object)
	if fault != nil {
		return field.ErrorList{fault}
	}
	delete(object, "status")
	errs := validateMetadata(object)
	for _, path := range pruning.PruneWithOptions(object, r.structure, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
		errs = append(errs, unknownField(path))
	}
	r.applyDefaults(object)
	for _, err := range validation.ValidateCustomResource(nil, object, r.values) {
		err.Detail = strings.TrimPrefix(err.Detail, err.Field+" in body ")
		explainPattern(err)
		errs = append(errs, err)
	}
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, r.structure, object)...)
	if len(errs) > 0 {
		// The CEL rules assume a well-formed object; on another they only repeat its faults, obscurely.
		return errs
	}
	var previous any
	if old != nil {
		old = runtime.DeepCopyJSON(old)
		r.applyDefaults(old)
		previous = old
	}
	errs, _ = r.cel().Validate(context.Background(), nil, r.structure, object, previous, celconfig.RuntimeCELCostBudget)
	return errs
}

func validateMetadata(object map[string]any) field.ErrorList {
	path := field.NewPath("metadata")
	meta, found, unknown, err := objectmeta.GetObjectMetaWithOptions(object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	if !found {
		return field.ErrorList{field.Required(path.Child("name"), "")}
	}
	// Clients supply a missing namespace, and the server drops that of a cluster-wide object.
	written := &metav1.ObjectMeta{Name: meta.Name, GenerateName: meta.GenerateName, Labels: meta.Labels, Annotations: meta.Annotations}
	if written.Name == "" && written.GenerateName != "" {
		written.Name = written.GenerateName + "x"
	}
	errs := metavalidation.ValidateObjectMeta(written, false, metavalidation.NameIsDNSSubdomain, path)
	for _, path := range unknown {
		errs = append(errs, unknownField(path))
	}
	return errs
}

func unknownField(path string) *field.Error {
	return &field.Error{Type: field.ErrorTypeForbidden, Field: path, Detail: "unknown field; check its spelling and indentation"}
}
