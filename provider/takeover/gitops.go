package takeover

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// gitOps is a tool that puts back what it applied, and deletes what it no longer has.
type gitOps struct {
	name string
	// marks are labels or annotations by which it tracks objects.
	marks []string
	// shield is the annotation that keeps it from deleting one.
	shield [2]string
}

var gitOpsTools = []gitOps{
	{"Argo CD", []string{"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"}, [2]string{"argocd.argoproj.io/sync-options", "Prune=false,Delete=false"}},
	{"Flux", []string{"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"}, [2]string{"kustomize.toolkit.fluxcd.io/prune", "disabled"}},
}

func (g gitOps) tracks(o metav1.Object) bool {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(o.GetLabels())), maps.Keys(o.GetAnnotations()))
	return slices.ContainsFunc(g.marks, func(mark string) bool { return slices.Contains(keys, mark) })
}

// shieldFromGitOps does not wait for a mark: Argo CD can be set to track by any label.
func shieldFromGitOps(o metav1.Object) {
	for _, tool := range gitOpsTools {
		annotate(o, tool.shield[0], tool.shield[1])
	}
}
