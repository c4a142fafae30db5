package takeover_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/api"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/test/reference"
)

var publishedCRDs = flag.Bool("published-crds", false, "install Karpenter's own CRDs, from the reference folder, in place of stand-ins")

// crds returns stand-ins for the release's CRDs, made from ours. They have what a takeover goes by: the kinds, the
// versions that are served and stored, the conversion webhook and the defaults.
func (r release) crds(t *testing.T) (crds []*install.Object) {
	if *publishedCRDs {
		return r.publishedCRDs(t)
	}
	for _, crd := range api.CRDs() {
		if crd.Spec.Versions[0].Name != "v1" && r != release114 {
			continue
		}
		dropRules(crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
		if r == release037 || r == release10 {
			addV1beta1(crd, r == release037)
		}
		object := &install.Object{Object: must(runtime.DefaultUnstructuredConverter.ToUnstructured(crd))}
		object.SetGroupVersionKind(crdKind)
		delete(object.Object, "status")
		crds = append(crds, object)
	}
	return crds
}

// dropRules makes a schema differ from ours, and accept objects that ours refuses.
func dropRules(schema *apiextensionsv1.JSONSchemaProps) {
	schema.Description, schema.Pattern, schema.XValidations = "", "", nil
	for name, property := range schema.Properties {
		dropRules(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil {
		dropRules(schema.Items.Schema)
	}
}

// v1beta1Defaults has, by kind, the part of the spec whose defaults a conversion must carry over.
var v1beta1Defaults = map[string]string{
	"NodePool": `disruption: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {},
		properties: {expireAfter: {type: string, default: 720h}, consolidationPolicy: {type: string, default: WhenUnderutilized}}}`,
	"EC2NodeClass": `metadataOptions: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {httpPutResponseHopLimit: 2}}`,
}

// addV1beta1 serves a version that accepts any field, and converts through a webhook that is not there.
func addV1beta1(crd *apiextensionsv1.CustomResourceDefinition, stored bool) {
	old := parse(`{kind: CustomResourceDefinition, spec: {
		conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: kube-system, name: karpenter}}}},
		versions: [{name: v1beta1, served: true, storage: %t, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {
			spec: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {%s}},
			status: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}]}}`, stored, v1beta1Defaults[crd.Spec.Names.Kind])
	var typed apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(old.Object, &typed); err != nil {
		panic(err)
	}
	crd.Spec.Versions[0].Storage = !stored
	crd.Spec.Versions, crd.Spec.Conversion = append(crd.Spec.Versions, typed.Spec.Versions...), typed.Spec.Conversion
}

func (r release) publishedCRDs(t *testing.T) (crds []*install.Object) {
	for _, file := range must(filepath.Glob(filepath.Join(reference.Path(t, "karpenter", "crds", "v"+r.version), "*.yaml"))) {
		crd := &install.Object{}
		if err := yaml.Unmarshal(must(os.ReadFile(file)), crd); err != nil {
			t.Fatal(err)
		}
		crds = append(crds, crd)
	}
	return crds
}

// strictestCRDs are Karpenter's own where the reference folder has them, so that their rules judge what Joiner wrote.
func (r release) strictestCRDs(t *testing.T) []*install.Object {
	if os.Getenv(reference.Variable) != "" {
		return r.publishedCRDs(t)
	}
	return r.crds(t)
}
