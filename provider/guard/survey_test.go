package guard

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
)

func TestTermsAreReadWhereOnlyV1beta1IsServed(t *testing.T) {
	resource := func(version string) schema.GroupVersionResource {
		return schema.GroupVersionResource{Group: install.NodeClass.Group, Version: version, Resource: "ec2nodeclasses"}
	}
	class := install.Named(resource("v1beta1").GroupVersion().WithKind("EC2NodeClass"), "", "old")
	class.Object["spec"] = map[string]any{"amiFamily": "AL2", "amiSelectorTerms": []any{map[string]any{"name": "golden-*"}}}
	client := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(),
		map[schema.GroupVersionResource]string{resource("v1"): "EC2NodeClassList", resource("v1beta1"): "EC2NodeClassList"}, class)
	client.PrependReactor("list", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.GetResource().Version == "v1", nil, apierrors.NewNotFound(action.GetResource().GroupResource(), "")
	})
	classes, err := liveClasses(t.Context(), &install.Cluster{Dynamic: client})
	if got := describeTerms(classes["old"].Spec.AMISelectorTerms); err != nil || got != "golden-*" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAClassIsHeldAgainstItsFormerTerms(t *testing.T) {
	clients := infra.NewClients(awssimtest.Start(t, awssim.Config{}, awssim.Cluster{Name: "blue"}).Config)
	type terms = map[string][]awsv1.AMISelectorTerm
	doomed, sound := terms{"web": {{Alias: "al2023@v20251103"}}}, terms{"web": {{Alias: "al2023@latest"}}}
	for name, c := range map[string]struct {
		live     terms
		request  Request
		repaired bool
	}{
		"at plan":                {doomed, Request{Terms: sound}, true},
		"after the class's turn": {sound, Request{Terms: sound, FormerTerms: doomed}, true},
		"removed":                {doomed, Request{Terms: terms{"web": nil}}, true},
		"untouched":              {sound, Request{Terms: sound, FormerTerms: sound}, false},
		"spoilt":                 {sound, Request{Terms: doomed}, false},
	} {
		s := calm(pin(34), func(s *Situation) { s.Live, s.Classes = minor(34), nil })
		live := map[string]awsv1.EC2NodeClass{"web": {Spec: awsv1.EC2NodeClassSpec{AMISelectorTerms: c.live["web"]}}}
		s.resolveImages(t.Context(), clients, live, c.request)
		class := s.Classes[0]
		repaired := class.Former != nil && class.Former.problem(s.Live, minor(35)) != "" && class.problem(s.Live, minor(35)) == ""
		if repaired != c.repaired || len(s.Unchecked) > 0 {
			t.Errorf("%s: got %+v, %v", name, class, s.Unchecked)
		}
	}
}
