package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/manifest"
	"joiner.dev/joiner/test/reference"
)

// imageless are the examples whose images the sandbox's cluster cannot have, with the reason that their class must give.
var imageless = map[string]string{"al2-custom-ami": "AMINotFound", "custom-family": "AMINotFound", "windows-2025": "UnsupportedAlias"}

func TestEveryExampleOfKarpenter(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(reference.Path(t, "karpenter", "examples", "v1"), "*.yaml"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found no examples: %v", err)
	}
	c := shared(t)
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".yaml")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := c.scenario(t)
			class, pools := s.applyExample(file)
			if reason := imageless[name]; reason != "" && (name != "windows-2025" || c.Version < "1.35") {
				s.awaitClass(class, awsv1.ConditionAMIsReady, "False", reason)
				return
			}
			if strings.HasPrefix(name, "min-values") {
				// These pin a release that the sandbox does not have.
				s.awaitClass(class, awsv1.ConditionAMIsReady, "False", "AMINotFound")
				s.patch(class, `{"spec":{"amiSelectorTerms":[{"alias":"al2023@latest"}]}}`)
			}
			s.awaitClass(class, v1.ConditionReady, "True", "")
			for i, pool := range pools {
				s.deploy(fmt.Sprint("app", i), 1, "1", "1Gi", func(pod *corev1.PodSpec) {
					pod.NodeSelector[v1.LabelNodePool] = pool
					// Other tests break other families.
					pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
						NodeSelectorTerms: []corev1.NodeSelectorTerm{nodeTerm(v1.LabelInstanceFamily, corev1.NodeSelectorOpIn, "c5", "c6a", "m5", "m6a", "r5", "r6a", "r5d", "c6g")},
					}}}
				})
			}
			if class.Spec.Family() != awsv1.AMIFamilyCustom {
				s.awaitRunning(len(pools))
				return
			}
			// This example's script is a placeholder that names another cluster, so its node cannot join.
			eventually(t, "an instance with the user's text untouched", func() error {
				for _, instance := range c.AWS.Instances() {
					if instance.Tags[v1.LabelNodePool] == pools[0] && string(instance.UserData) == *class.Spec.UserData {
						return nil
					}
				}
				return fmt.Errorf("pool %s has none", pools[0])
			})
		})
	}
}

// applyExample creates a file's objects. It changes their names, and keeps the pools to the scenario's pods.
func (s *scenario) applyExample(file string) (class *awsv1.EC2NodeClass, pools []string) {
	s.t.Helper()
	text, err := os.ReadFile(file)
	must(s.t, err)
	// One example has a version in its class's group, which Karpenter's CRD refuses as ours does.
	mended := strings.NewReplacer("${CLUSTER_NAME}", s.Name, "group: karpenter.k8s.aws/v1", "group: karpenter.k8s.aws").Replace(string(text))
	documents, err := manifest.Parse(file, []byte(mended))
	must(s.t, err)
	class = &awsv1.EC2NodeClass{}
	class.Name = s.name
	for _, document := range documents {
		object := &unstructured.Unstructured{}
		must(s.t, object.UnmarshalJSON(document.JSON))
		object.SetLabels(s.own())
		if object.SetName(s.name); document.Kind == "NodePool" {
			object.SetName(fmt.Sprint(s.name, "-", len(pools)))
			pools = append(pools, object.GetName())
			set := func(value any, path ...string) {
				must(s.t, unstructured.SetNestedField(object.Object, value, append([]string{"spec", "template"}, path...)...))
			}
			set(s.name, "metadata", "labels", scenarioKey)
			set(s.name, "spec", "nodeClassRef", "name")
			set([]any{map[string]any{"key": scenarioKey, "value": s.name, "effect": "NoSchedule"}}, "spec", "taints")
		}
		must(s.t, s.kube.Create(s.t.Context(), object, strictly))
	}
	return class, pools
}
