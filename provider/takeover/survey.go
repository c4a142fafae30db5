package takeover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/compat"
	cloud "joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// survey is one reading of Karpenter's installation.
type survey struct {
	cluster string
	// id is empty until a takeover has begun.
	id          string
	crds        crds
	controllers []karpenter
	// alpha is what is left of the alpha API.
	alpha     []*object
	instances []instance
	// records is nil if recordsErr is set. An identity that only plans may not read Secrets.
	records    records
	recordsErr error

	// stored are the objects as they are, and next as they will be. Both are empty if unreadable is set.
	stored     fleet
	next       conversion
	unreadable error
	// images holds what Joiner would select for each class, where AWS answered.
	images map[string][]awsv1.AMI
	// unchecked explains what could not be looked up.
	unchecked []string
}

// fleet holds the objects of our kinds and the Nodes that belong to pools, each sorted by name.
type fleet map[schema.GroupVersionKind][]*object

var nodeKind = corev1.SchemeGroupVersion.WithKind("Node")

func (t *Takeover) survey(ctx context.Context) (*survey, error) {
	s := &survey{cluster: t.cluster.Name}
	var err error
	if s.crds, err = t.foreignCRDs(ctx); err != nil {
		return nil, err
	}
	if s.controllers, _, err = t.controllers(ctx); err != nil || !s.pending() {
		return s, err
	}
	for _, crd := range s.crds {
		s.id = cmp.Or(s.id, crd.GetAnnotations()[idAnnotation])
	}
	if s.alpha, err = t.alphaObjects(ctx); err != nil {
		return nil, err
	}
	if s.instances, err = t.instances(ctx); err != nil {
		return nil, err
	}
	if s.records, s.recordsErr = t.readRecords(ctx); s.recordsErr != nil {
		s.unchecked = append(s.unchecked, fmt.Sprintf("More Helm releases may list the CRDs than are named here; the apply looks again (%v).", s.recordsErr))
	}
	err = persist(ctx, func() (err error) {
		if s.stored, err = t.read(ctx, s); errors.Is(err, errUnreadable) {
			s.unreadable, err = err, nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s.next = s.convert(s.stored)
	return s, t.resolveImages(ctx, s)
}

var errUnreadable = errors.New("cannot be listed")

// needsBridge recognises objects that the API server has and cannot convert: their webhook is out of reach, or their
// version was dropped from the CRD.
func needsBridge(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "conversion webhook") || strings.Contains(err.Error(), "invalid group/version"))
}

// pending is true until Karpenter is stopped and every CRD is ours.
func (s *survey) pending() bool {
	return len(s.crds) > 0 || slices.ContainsFunc(s.controllers, func(controller karpenter) bool { return !controller.Stopped })
}

// lacks reports whether the cluster has no CRD for a kind.
func (s *survey) lacks(kind schema.GroupVersionKind) bool {
	_, read := s.stored[kind]
	return !read
}

// crossing is true if the objects have to go over the bridge.
func (s *survey) crossing() bool {
	return s.crds.legacy() || s.unreadable != nil || len(s.next.changed(s.stored, install.NodeClass, install.NodeClaim, install.NodePool)) > 0
}

// version is that of the oldest controller, or nil if none tells.
func (s *survey) version() (oldest *compat.Version) {
	for _, controller := range s.controllers {
		if version, err := compat.ParseVersion(controller.Version); err == nil && (oldest == nil || version.LessThan(oldest)) {
			oldest = version
		}
	}
	return oldest
}

// before reports whether Karpenter is older than a release. Without a version it goes by the CRDs.
func (s *survey) before(major, minor int) bool {
	if version := s.version(); version != nil {
		return slices.Compare(version.Segments()[:2], []int{major, minor}) < 0
	}
	return s.crds.legacy()
}

// read returns the objects in the form in which they are stored, as far as the CRDs let that be seen.
func (t *Takeover) read(ctx context.Context, s *survey) (fleet, error) {
	found := fleet{}
	for _, kind := range install.Kinds() {
		definition, err := t.crd(ctx, kind)
		if err != nil {
			return nil, err
		}
		if definition == nil {
			continue
		}
		for _, version := range definition.readableAt() {
			if found[kind], err = list(ctx, t.served(kind, version), ""); !needsBridge(err) {
				break
			}
		}
		switch {
		case needsBridge(err) && definition.bridged():
			return nil, fmt.Errorf("%w for the API server to serve %s: %w", errWaiting, definition.GetName(), err)
		case needsBridge(err):
			return nil, fmt.Errorf("%s %w: %w", definition.GetName(), errUnreadable, err)
		case err != nil:
			return nil, fmt.Errorf("listing %s: %w", definition.GetName(), err)
		}
		if definition.bridged() {
			for _, o := range found[kind] {
				o.SetGroupVersionKind(kind.GroupKind().WithVersion(s.versionOf(o)))
			}
		}
	}
	var err error
	if found[nodeKind], err = list(ctx, t.cluster.Dynamic.Resource(nodeResource), v1.LabelNodePool); err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	return found, nil
}

// versionOf goes by an object's fields, because the bridge does not tell at which version it is stored.
func (s *survey) versionOf(o *object) string {
	var beta bool
	switch o.GetKind() {
	case install.NodePool.Kind:
		beta = has(o, "spec.disruption.expireAfter") || !has(o, "spec.template.spec.expireAfter") && !has(o, "spec.template.spec.nodeClassRef.group")
	case install.NodeClaim.Kind:
		beta = !has(o, "spec.expireAfter") && !has(o, "spec.nodeClassRef.group")
	default:
		terms, family := at[[]any](o, "spec.amiSelectorTerms"), at[string](o, "spec.amiFamily")
		aliased := slices.ContainsFunc(terms, func(term any) bool { return has(&object{Object: map[string]any{"term": term}}, "term.alias") })
		// What is neither plainly the one nor the other means the same in both.
		beta = len(terms) == 0 || family == "Ubuntu" || s.before(1, 0) && family != "" && !aliased && !has(o, "spec.kubelet")
	}
	if beta {
		return betaVersion
	}
	return v1.GroupVersion.Version
}

// alphaObjects ignores alpha CRDs that are empty: Karpenter's own migration leaves them behind.
func (t *Takeover) alphaObjects(ctx context.Context) ([]*object, error) {
	var found []*object
	for _, resource := range []schema.GroupVersionResource{
		{Group: v1.Group, Version: "v1alpha5", Resource: "provisioners"},
		{Group: v1.Group, Version: "v1alpha5", Resource: "machines"},
		{Group: install.NodeClass.Group, Version: "v1alpha1", Resource: "awsnodetemplates"},
	} {
		definition, err := get(ctx, t.cluster.Dynamic.Resource(crdResource), resource.GroupResource().String())
		if err != nil {
			return nil, err
		}
		if definition == nil {
			continue
		}
		objects, err := list(ctx, t.cluster.Dynamic.Resource(resource), "")
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", definition.GetName(), err)
		}
		found = append(found, objects...)
	}
	return found, nil
}

func (t *Takeover) resolveImages(ctx context.Context, s *survey) error {
	s.images = map[string][]awsv1.AMI{}
	for _, o := range s.next.objects[install.NodeClass] {
		class, err := typed[awsv1.EC2NodeClass](o)
		if err != nil || s.next.faulty[install.Title(o)] {
			continue
		}
		images, err := cloud.ResolveImages(ctx, t.aws.Config, &class.Spec, t.cluster.Version, class.Status.AMIs...)
		if err != nil {
			s.unchecked = append(s.unchecked, fmt.Sprintf("The images of %s could not be looked up, so a node may drift that is not listed: %s.", install.Title(o), infra.Explain(err)))
		} else {
			s.images[class.Name] = images
		}
	}
	return ctx.Err()
}

// owners returns the objects whose marks say what installed Karpenter.
func (s *survey) owners() []metav1.Object {
	var objects []metav1.Object
	for _, controller := range s.controllers {
		objects = append(objects, controller.deployment)
	}
	for _, crd := range s.crds {
		objects = append(objects, crd.object)
	}
	return objects
}
