package provisioning

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/telemetry/metrics"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/model"
)

var claimsCreated = metrics.Counter("karpenter_nodeclaims_created_total",
	"Claims that the controller created, by cause.", "reason", "nodepool", "min_values_relaxed")

const (
	concurrentCreates = 32
	// createTimeout keeps one slow write from holding up every other decision.
	createTimeout = 30 * time.Second
	// maxNamePrefix keeps a claim's name short enough to be a label value.
	maxNamePrefix = 58
)

// Launch carries out a plan: it creates a claim for each new node, and records where each pod is
// expected. Call it inside Cluster.Decide. The claims are parallel to plan.NewNodes, with nil for each
// that was not created; the error then gives the causes.
func Launch(ctx context.Context, svc *services.Services, reason string, plan model.Plan) ([]*v1.NodeClaim, error) {
	claims := make([]*v1.NodeClaim, len(plan.NewNodes))
	failures := make([]error, len(plan.NewNodes))
	var creates errgroup.Group
	creates.SetLimit(concurrentCreates)
	var room *headroom
	for i, node := range plan.NewNodes {
		if room == nil {
			room = newHeadroom(svc.Cluster.Fleet())
		}
		if failures[i] = room.take(node); failures[i] != nil {
			continue
		}
		claim := assume(svc, node)
		creates.Go(func() error {
			claims[i], failures[i] = create(ctx, svc, reason, node, claim)
			return nil
		})
	}
	_ = creates.Wait()

	destinations := map[types.NamespacedName]string{}
	var nominated []string
	for _, placement := range placements(plan, claims) {
		destinations[client.ObjectKeyFromObject(placement.Pod)] = placement.Node
		if !model.Virtual(placement.Pod) {
			nominated = append(nominated, placement.Node)
		}
	}
	svc.Cluster.Expect(destinations)
	svc.Cluster.Nominate(nominationWindow(svc), nominated...)
	return claims, distinct(failures)
}

func nominationWindow(svc *services.Services) time.Duration {
	return 2 * max(svc.Settings.BatchMaxDuration, retryInterval)
}

// placements lists the pods that a plan placed on existing nodes and on the claims that were created.
func placements(plan model.Plan, claims []*v1.NodeClaim) []model.Placement {
	all := slices.Clone(plan.Placements)
	for i, claim := range claims {
		if claim == nil {
			continue
		}
		for _, pod := range plan.NewNodes[i].Pods {
			all = append(all, model.Placement{Pod: pod, Node: claim.Name})
		}
	}
	return all
}

// assume names the claim itself, so that it counts even if the reply to its creation is lost.
func assume(svc *services.Services, node *model.NewNode) *v1.NodeClaim {
	claim := node.NodeClaim()
	prefix := strings.TrimRight(node.Pool.Name[:min(len(node.Pool.Name), maxNamePrefix-1)], ".") + "-"
	for claim.Name == "" || svc.Cluster.Claim(claim.Name) != nil {
		claim.Name = prefix + rand.String(5)
	}
	claim.Finalizers = []string{v1.FinalizerTermination}
	if claim.Annotations == nil {
		claim.Annotations = map[string]string{}
	}
	maps.Copy(claim.Annotations, drift.PoolStamp(node.Pool))

	assumed := claim.DeepCopy()
	assumed.CreationTimestamp = metav1.NewTime(svc.Clock.Now())
	svc.Cluster.Assume(assumed)
	return claim
}

func create(ctx context.Context, svc *services.Services, reason string, node *model.NewNode, claim *v1.NodeClaim) (*v1.NodeClaim, error) {
	ctx, cancel := context.WithTimeout(ctx, createTimeout)
	defer cancel()
	if err := svc.Client.Create(ctx, claim); err != nil {
		if refused(err) {
			svc.Cluster.Retract(claim.Name)
		}
		// The name is random, and would make each repeat of the failure look new.
		cause := strings.ReplaceAll(err.Error(), claim.Name, node.Pool.Name+"-*")
		svc.Events.Warning(node.Pool, "FailedCreatingNodeClaim", "%s", cause)
		return nil, fmt.Errorf("creating a claim for pool %s: %s", node.Pool.Name, cause)
	}
	claimsCreated.WithLabelValues(reason, node.Pool.Name, strconv.FormatBool(node.MinValuesRelaxed)).Inc()
	log.FromContext(ctx).Info("created nodeclaim", "NodePool", klog.KObj(node.Pool), "NodeClaim", klog.KObj(claim),
		"requests", claim.Spec.Resources.Requests, "instance-types", instanceTypes(node))
	return claim, nil
}

// refused tells a write that certainly did not happen from one that may have.
func refused(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code < http.StatusInternalServerError
	}
	return utilnet.IsConnectionRefused(err)
}

func distinct(failures []error) error {
	seen := map[string]bool{}
	return errors.Join(slices.DeleteFunc(failures, func(err error) bool {
		if err == nil || seen[err.Error()] {
			return true
		}
		seen[err.Error()] = true
		return false
	})...)
}
