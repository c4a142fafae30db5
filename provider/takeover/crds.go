package takeover

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"joiner.dev/joiner/provider/install"
)

// Objects stored as v1beta1 cross to v1 over a bridge: a form of their CRD that has no webhook and no schema, so that
// the API server hands out and stores each object exactly as it is.
//
// API servers learn of a changed CRD one by one, and one that lags would prune an object to the old schema or store it
// at the old version. So each stage of the bridge has a version name of its own, and all reads and writes use that
// name: a server that answers to it has the stage.
const (
	betaVersion = "v1beta1"
	// The open bridge still serves v1beta1. The garbage collector looks up an owner at the version in the reference,
	// and would delete the Node or claim whose owner it cannot find.
	openVersion   = "takeover-open"
	closedVersion = "takeover-closed"
)

// crd is the definition of one of our kinds.
type crd struct {
	*object
	kind schema.GroupVersionKind
}

type crds []*crd

// crd returns nil if there is no definition.
func (t *Takeover) crd(ctx context.Context, kind schema.GroupVersionKind) (*crd, error) {
	found, err := get(ctx, t.cluster.Dynamic.Resource(crdResource), install.CRDName(kind))
	if err != nil {
		return nil, fmt.Errorf("reading CRD %s: %w", install.CRDName(kind), err)
	}
	if found == nil {
		return nil, nil
	}
	return &crd{found, kind}, nil
}

func (t *Takeover) foreignCRDs(ctx context.Context) (crds, error) {
	var found crds
	for _, kind := range install.Kinds() {
		definition, err := t.crd(ctx, kind)
		if err != nil {
			return nil, err
		}
		// Karpenter's CRDs can be applied over ours, which leaves our mark on them.
		if definition != nil && (!install.IsOurCRD(definition.object) || definition.legacy() || len(releasesOf(definition)) > 0) {
			found = append(found, definition)
		}
	}
	return found, nil
}

// core is true of the kinds that had a v1beta1 before their v1.
func (c *crd) core() bool { return c.kind.Version == "v1" }

// versions returns the names of the versions that have a flag set, or of all for "".
func (c *crd) versions(flag string) []string {
	var names []string
	for _, item := range at[[]any](c.object, "spec.versions") {
		if version, _ := item.(map[string]any); flag == "" || version[flag] == true {
			names = append(names, fmt.Sprint(version["name"]))
		}
	}
	return names
}

func (c *crd) has(version string) bool { return slices.Contains(c.versions(""), version) }

func (c *crd) storedVersions() []string {
	versions, _, _ := unstructured.NestedStringSlice(c.Object, "status", "storedVersions")
	return versions
}

func (c *crd) bridged() bool { return c.stage() != "" }

func (c *crd) legacy() bool { return c.core() && (c.has(betaVersion) || c.bridged()) }

func (all crds) legacy() bool { return slices.ContainsFunc(all, (*crd).legacy) }

// stage returns the version that only the CRD's present stage of the bridge has, or "".
func (c *crd) stage() string {
	for _, stage := range []string{openVersion, closedVersion} {
		if c.has(stage) {
			return stage
		}
	}
	return ""
}

// readableAt lists the versions to try. An object needs no webhook at the version that it is stored in.
func (c *crd) readableAt() []string {
	if c.bridged() {
		return []string{c.stage()}
	}
	if at[string](c.object, "spec.conversion.strategy") != "Webhook" {
		return c.versions("storage")
	}
	return slices.Compact(append(c.versions("storage"), c.versions("served")...))
}

// editCRDs writes each of Karpenter's CRDs that edit changes.
func (t *Takeover) editCRDs(ctx context.Context, edit func(*crd) (changed bool), subresource ...string) error {
	found, err := t.foreignCRDs(ctx)
	if err != nil {
		return err
	}
	for _, definition := range found {
		if !edit(definition) {
			continue
		}
		if _, err := t.cluster.Dynamic.Resource(crdResource).Update(ctx, definition.object, writing, subresource...); err != nil {
			return fmt.Errorf("changing CRD %s: %w", definition.GetName(), err)
		}
	}
	return nil
}

func (t *Takeover) markCRDs(ctx context.Context, s *survey) error {
	return t.editCRDs(ctx, func(c *crd) bool {
		marked := c.GetAnnotations()[idAnnotation] == s.id
		annotate(c, idAnnotation, s.id)
		return !marked
	})
}

func (t *Takeover) openBridge(ctx context.Context, s *survey) error {
	if !s.crossing() {
		return nil
	}
	return t.editCRDs(ctx, func(c *crd) bool {
		if !c.core() || c.bridged() {
			return false
		}
		c.bridge(openVersion)
		return true
	})
}

func (t *Takeover) closeBridge(ctx context.Context, _ *survey) error {
	return t.editCRDs(ctx, func(c *crd) bool {
		if !c.has(openVersion) {
			return false
		}
		c.bridge(closedVersion)
		return true
	})
}

func (c *crd) bridge(stage string) {
	version := func(name string, served bool) any {
		return map[string]any{
			"name": name, "served": served, "storage": name == c.kind.Version,
			"schema": map[string]any{"openAPIV3Schema": map[string]any{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
		}
	}
	// v1beta1 is there even if the CRD had dropped it, for the objects that were left behind then.
	versions := []any{version(c.kind.Version, true), version(stage, true), version(betaVersion, stage == openVersion)}
	spec := at[map[string]any](c.object, "spec")
	spec["versions"], spec["conversion"] = versions, map[string]any{"strategy": "None"}
}

func (t *Takeover) trimStoredVersions(ctx context.Context, _ *survey) error {
	return t.editCRDs(ctx, func(c *crd) bool {
		if !c.has(closedVersion) || slices.Equal(c.storedVersions(), []string{c.kind.Version}) {
			return false
		}
		at[map[string]any](c.object, "status")["storedVersions"] = []any{c.kind.Version}
		return true
	}, "status")
}

// replaceCRDs updates rather than applies, so that nothing of Karpenter's spec can stay.
func (t *Takeover) replaceCRDs(ctx context.Context, _ *survey) error {
	wanted, err := install.CRDs()
	if err != nil {
		return err
	}
	ours := byName(wanted)
	return t.editCRDs(ctx, func(c *crd) bool {
		replacement := ours[c.GetName()]
		shieldFromGitOps(c)
		dropHelmMarks(c)
		labels, annotations := with(c.GetLabels(), managedBy, install.FieldManager), c.GetAnnotations()
		for _, key := range []string{idAnnotation, corev1.LastAppliedConfigAnnotation, "controller-gen.kubebuilder.io/version"} {
			delete(annotations, key)
		}
		// Helm reads this from the live object when an upgrade drops a manifest.
		annotations["helm.sh/resource-policy"] = "keep"
		maps.Copy(labels, replacement.GetLabels())
		maps.Copy(annotations, replacement.GetAnnotations())
		c.SetLabels(labels)
		c.SetAnnotations(annotations)
		forgetManagers(c.object)
		c.Object["spec"] = replacement.Object["spec"]
		return true
	})
}
