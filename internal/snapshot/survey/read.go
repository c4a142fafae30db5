package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/bufferv1beta1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/api/v1alpha1"
	"joiner.dev/joiner/internal/deployment"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/buffer"
	"joiner.dev/joiner/internal/settings"
	"joiner.dev/joiner/internal/snapshot"
)

const (
	pageSize    = 500
	nameLabel   = deployment.NameLabel
	eventSource = "karpenter"
)

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(clientgoscheme.AddToScheme(scheme), api.AddToScheme(scheme))
}

// Connect returns a client of the cluster that knows Kubernetes's kinds and Joiner's.
func Connect(config *rest.Config) (client.Client, error) {
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	// Each kind's pages come one after another, which is limit enough.
	config.QPS, config.RateLimiter = -1, nil
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, rest.NoWarnings{}
	return client.New(config, client.Options{Scheme: scheme})
}

// Read surveys the cluster. One that lacks the CRDs has no pools. Overlays, buffers, devices and the controller's settings may
// be unreadable, which Gaps then says; anything else that cannot be listed is an error.
func Read(ctx context.Context, reader client.Reader) (*Survey, error) {
	s := &Survey{Now: time.Now(), Settings: settings.Default()}
	var buffers []*bufferv1beta1.CapacityBuffer
	var controllers []*appsv1.Deployment
	var err error
	lists := []struct {
		resource string
		optional bool
		read     func(context.Context, client.Reader) error
	}{
		{"nodepools", false, paged[v1.NodePoolList](&s.Pools)},
		{"ec2nodeclasses", false, paged[awsv1.EC2NodeClassList](&s.Classes)},
		{"nodeclaims", false, paged[v1.NodeClaimList](&s.Claims)},
		{"nodes", false, paged[corev1.NodeList](&s.Nodes)},
		{"pods", false, paged[corev1.PodList](&s.Pods)},
		{"daemonsets", false, paged[appsv1.DaemonSetList](&s.DaemonSets)},
		{"namespaces", false, paged[corev1.NamespaceList](&s.Namespaces)},
		{"persistentvolumeclaims", false, paged[corev1.PersistentVolumeClaimList](&s.VolumeClaims)},
		{"persistentvolumes", false, paged[corev1.PersistentVolumeList](&s.Volumes)},
		{"storageclasses", false, paged[storagev1.StorageClassList](&s.StorageClasses)},
		{"csinodes", false, paged[storagev1.CSINodeList](&s.CSINodes)},
		{"poddisruptionbudgets", false, paged[policyv1.PodDisruptionBudgetList](&s.Budgets)},
		{"deviceclasses", true, paged[resourcev1.DeviceClassList](&s.DeviceClasses)},
		{"resourceclaims", true, paged[resourcev1.ResourceClaimList](&s.ResourceClaims)},
		{"resourceclaimtemplates", true, paged[resourcev1.ResourceClaimTemplateList](&s.ResourceClaimTemplates)},
		{"resourceslices", true, paged[resourcev1.ResourceSliceList](&s.ResourceSlices)},
		{"nodeoverlays", true, paged[v1alpha1.NodeOverlayList](&s.Overlays)},
		{"capacitybuffers", true, paged[bufferv1beta1.CapacityBufferList](&buffers)},
		{"deployments", true, func(ctx context.Context, reader client.Reader) (err error) {
			if controllers, err = listControllers(ctx, reader); err != nil {
				return err
			}
			return paged[appsv1.DeploymentList](&s.Deployments)(ctx, reader)
		}},
	}
	failures := make([]error, len(lists))
	var group errgroup.Group
	for i, list := range lists {
		group.Go(func() error {
			if failures[i] = list.read(ctx, reader); failures[i] == nil || apierrors.IsForbidden(failures[i]) || unserved(failures[i]) {
				return nil
			}
			return fmt.Errorf("listing %s: %w", list.resource, failures[i])
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var forbidden []string
	for i, list := range lists {
		switch {
		case failures[i] == nil:
		case unserved(failures[i]):
			if !list.optional {
				s.Gaps = append(s.Gaps, fmt.Sprintf("The cluster serves no %s in version v1.", list.resource))
			}
		case list.optional:
			s.Gaps = append(s.Gaps, fmt.Sprintf("You may not list %s, so the defaults stand in for what they would say.", list.resource))
		default:
			forbidden, err = append(forbidden, list.resource), failures[i]
		}
	}
	if len(forbidden) > 0 {
		return nil, fmt.Errorf("this needs permission to list, in all namespaces, %v: %w", forbidden, err)
	}
	s.readControllers(controllers)
	s.Scoring = engine.StoredSurroundings(s.Pools).Scoring
	s.readMarket(ctx, reader)
	for _, b := range buffers {
		if err := s.readBuffer(ctx, reader, b); err != nil {
			s.Gaps = append(s.Gaps, fmt.Sprintf("CapacityBuffer %s/%s is left out: %v.", b.Namespace, b.Name, err))
		}
	}
	return s, ctx.Err()
}

func unserved(err error) bool { return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) }

// paged lists a kind into items. Each page is trimmed as it arrives, so a large cluster is never held whole.
func paged[List any, Item client.Object, ListPointer interface {
	*List
	client.ObjectList
}](items *[]Item, options ...client.ListOption) func(context.Context, client.Reader) error {
	return func(ctx context.Context, reader client.Reader) error {
		for next := ""; ; {
			page := ListPointer(new(List))
			if err := reader.List(ctx, page, slices.Concat(options, []client.ListOption{client.Limit(pageSize), client.Continue(next)})...); err != nil {
				return err
			}
			err := meta.EachListItem(page, func(object runtime.Object) error {
				*items = append(*items, object.(Item))
				_, err := snapshot.TrimForeign(object)
				return err
			})
			if next = page.GetContinue(); next == "" || err != nil {
				return err
			}
		}
	}
}

// ReadEvents adds the autoscaler's events, or a gap.
func (s *Survey) ReadEvents(ctx context.Context, reader client.Reader) {
	if err := paged[corev1.EventList](&s.Events, client.MatchingFields{"source": eventSource})(ctx, reader); err != nil {
		s.Gaps = append(s.Gaps, fmt.Sprintf("The controller's events are left out: %v.", err))
	}
}

func (s *Survey) readBuffer(ctx context.Context, reader client.Reader, b *bufferv1beta1.CapacityBuffer) error {
	kind, name, err := buffer.Reference(b)
	if err != nil || b.DeletionTimestamp != nil {
		return err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(kind))
	if kind == buffer.KindPodTemplate {
		object.SetAPIVersion("v1")
	}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: b.Namespace, Name: name}, object); err != nil {
		return err
	}
	var fields struct {
		Template *corev1.PodTemplateSpec `json:"template"`
		Spec     appsv1.ReplicaSetSpec   `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &fields); err != nil {
		return err
	}
	shape := buffer.Shape{Template: fields.Template}
	if shape.Template == nil {
		shape = buffer.Shape{Template: &fields.Spec.Template, Replicas: ptr.Deref(fields.Spec.Replicas, 1)}
	}
	pods, err := buffer.Pods(b, shape)
	s.Buffered = append(s.Buffered, pods...)
	return err
}
