package autoscaler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/snapshot"
)

var justRegistered, _ = labels.Parse(v1.LabelRegistered + "=true,!" + v1.LabelInitialized)

// reread returns a snapshot in which what bears on removing the named nodes comes from the API server. Those that could
// be read are Live in it. It is nil if none could.
func reread(ctx context.Context, svc *services.Services, names []string) (*model.Snapshot, error) {
	objects := svc.Cluster.Objects()
	var nodes []*model.Node
	pools, draining := sets.New[string](), false
	for _, name := range sets.List(sets.New(names...)) {
		node := &model.Node{Name: name, Claim: svc.Cluster.Claim(name), Node: svc.Cluster.Node(name)}
		if node.Claim != nil {
			node.Node = svc.Cluster.NodeOf(node.Claim)
		}
		if !node.Deleted() {
			pools.Insert(eligibility.PoolName(node))
		} else if eligibility.Ready(node.Node) {
			draining = true
		}
		nodes = append(nodes, node)
	}
	if err := rereadProtections(ctx, svc, &objects, pools); err != nil {
		return nil, err
	}

	var balancers []model.LoadBalancer
	if draining {
		var err error
		if balancers, err = readLoadBalancers(ctx, svc.Reader); err != nil {
			return nil, err
		}
	}

	// Pods come last, to leave the least time between reading them and acting.
	live := make([]*model.Node, len(nodes))
	err := each(nodes, func(i int, node *model.Node) (err error) {
		live[i], err = rereadNode(ctx, svc, node)
		return err
	})
	read, staleNodes := sets.New[string](), sets.New[string]()
	var fresh snapshot.Objects
	for i, node := range live {
		if node == nil {
			continue
		}
		read.Insert(node.Name)
		if cached := nodes[i].Node; cached != nil {
			staleNodes.Insert(cached.Name)
		}
		if node.Claim != nil {
			fresh.Claims = append(fresh.Claims, node.Claim)
		}
		if node.Node != nil {
			staleNodes.Insert(node.Node.Name)
			fresh.Nodes, fresh.Pods = append(fresh.Nodes, node.Node), append(fresh.Pods, node.Pods...)
		}
	}
	if len(read) == 0 {
		return nil, err
	}
	freshPods := sets.New[types.UID]()
	for _, pod := range fresh.Pods {
		freshPods.Insert(pod.UID)
	}
	objects.Claims = append(slices.DeleteFunc(objects.Claims, func(claim *v1.NodeClaim) bool { return read.Has(claim.Name) }), fresh.Claims...)
	objects.Nodes = append(slices.DeleteFunc(objects.Nodes, func(node *corev1.Node) bool { return staleNodes.Has(node.Name) }), fresh.Nodes...)
	objects.Pods = append(slices.DeleteFunc(objects.Pods, func(pod *corev1.Pod) bool { return staleNodes.Has(pod.Spec.NodeName) || freshPods.Has(pod.UID) }), fresh.Pods...)
	built := svc.Cluster.Build(objects)
	built.LoadBalancers = balancers
	for i := range built.Nodes {
		built.Nodes[i].Live = read.Has(built.Nodes[i].Name)
	}
	return built, err
}

// rereadProtections reads the pools and classes. If some nodes of the named pools are not deleted yet, it also reads the
// PodDisruptionBudgets, the volumes, and the deletions that the cache has yet to show, a previous leader's among them.
func rereadProtections(ctx context.Context, svc *services.Services, objects *snapshot.Objects, pools sets.Set[string]) error {
	var nodePools v1.NodePoolList
	var classes awsv1.EC2NodeClassList
	if err := errors.Join(svc.Reader.List(ctx, &nodePools), svc.Reader.List(ctx, &classes)); err != nil {
		return fmt.Errorf("listing pools and classes: %w", err)
	}
	objects.Pools, objects.Classes = kube.Pointers(nodePools.Items), kube.Pointers(classes.Items)
	if len(pools) == 0 {
		return nil
	}
	var budgets policyv1.PodDisruptionBudgetList
	var volumes corev1.PersistentVolumeList
	if err := errors.Join(svc.Reader.List(ctx, &budgets), svc.Reader.List(ctx, &volumes)); err != nil {
		return fmt.Errorf("listing PodDisruptionBudgets and PersistentVolumes: %w", err)
	}
	objects.Budgets, objects.Volumes = kube.Pointers(budgets.Items), kube.Pointers(volumes.Items)
	deleted := map[string]*metav1.Time{}
	for pool := range pools {
		var claims metav1.PartialObjectMetadataList
		claims.SetGroupVersionKind(v1.GroupVersion.WithKind("NodeClaimList"))
		if err := svc.Reader.List(ctx, &claims, client.MatchingLabels{v1.LabelNodePool: pool}); err != nil {
			return fmt.Errorf("listing the claims of pool %s: %w", pool, err)
		}
		for _, claim := range claims.Items {
			deleted[claim.Name] = claim.DeletionTimestamp
		}
	}
	for i, claim := range objects.Claims {
		if at := deleted[claim.Name]; at != nil && claim.DeletionTimestamp == nil {
			objects.Claims[i] = claim.DeepCopy()
			objects.Claims[i].DeletionTimestamp = at
		}
	}
	return nil
}

// rereadNode returns nil for a node that has gone, which the cache will soon show.
func rereadNode(ctx context.Context, svc *services.Services, cached *model.Node) (*model.Node, error) {
	live := &model.Node{Name: cached.Name}
	var nodeName, providerID string
	if cached.Node != nil {
		nodeName, providerID = cached.Node.Name, cached.Node.Spec.ProviderID
	}
	if cached.Claim != nil {
		live.Claim = &v1.NodeClaim{}
		if err := svc.Reader.Get(ctx, client.ObjectKey{Name: cached.Name}, live.Claim); err != nil {
			return nil, err
		}
		nodeName, providerID = cmp.Or(live.Claim.Status.NodeName, nodeName), live.Claim.Status.ProviderID
		if providerID == "" {
			return live, nil
		}
	}
	// A Node is labelled as initialized only after its claim has its name, so few can match.
	var filter client.ListOption = client.MatchingLabelsSelector{Selector: justRegistered}
	if nodeName != "" {
		filter = client.MatchingFields{metav1.ObjectNameField: nodeName}
	}
	var nodes corev1.NodeList
	if err := svc.Reader.List(ctx, &nodes, filter); err != nil {
		return nil, fmt.Errorf("looking for the Node of %s: %w", cached.Name, err)
	}
	i := slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return node.Spec.ProviderID == providerID })
	switch {
	case i < 0 && live.Claim == nil:
		return nil, nil
	case i < 0:
		return live, nil
	}
	live.Node = &nodes.Items[i]
	pods, err := kube.LivePods(ctx, svc, live.Node.Name)
	if live.Pods = pods; err != nil {
		return nil, err
	}
	return live, nil
}

// readLoadBalancers lists what it needs from the API server's cache. It is too rarely needed to be worth a watch.
func readLoadBalancers(ctx context.Context, reader client.Reader) ([]model.LoadBalancer, error) {
	cached := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	var all corev1.ServiceList
	if err := reader.List(ctx, &all, cached); err != nil {
		return nil, fmt.Errorf("listing Services: %w", err)
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(schema.GroupVersionKind{Group: "elbv2.k8s.aws", Version: "v1beta1", Kind: "TargetGroupBindingList"})
	err := reader.List(ctx, &list, cached)
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		err = nil
	}
	bindings := make([]snapshot.TargetGroupBinding, len(list.Items))
	for i, item := range list.Items {
		err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &bindings[i]))
	}
	if err != nil {
		return nil, fmt.Errorf("listing TargetGroupBindings: %w", err)
	}
	return snapshot.LoadBalancers(kube.Pointers(all.Items), bindings), nil
}
