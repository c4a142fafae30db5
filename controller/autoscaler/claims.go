package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/history"
)

var claimsCreated = metrics.Counter("karpenter_nodeclaims_created_total",
	"Claims that the controller created, by cause.", "reason", "nodepool", "min_values_relaxed")

// createTimeout keeps one slow write from holding up every other decision.
const createTimeout = 30 * time.Second

var errNotCreated = errors.New("creating a claim")

func (e *Executor) createClaims(ctx context.Context, a action.CreateClaims) error {
	detachedOn := map[eligibility.Workload]string{}
	for _, pod := range e.svc.Cluster.Pods() {
		if model.Detached(pod) && pod.DeletionTimestamp == nil {
			detachedOn[eligibility.WorkloadOf(pod)] = pod.Spec.NodeName
		}
	}
	return each(a.Claims, func(_ int, wanted action.NewClaim) error {
		ctx, cancel := context.WithTimeout(ctx, createTimeout)
		defer cancel()
		assumed, claim, pool := wanted.Claim.DeepCopy(), wanted.Claim.DeepCopy(), wanted.Plan.Pool
		cause, pods := history.LaunchCause(wanted.Plan, a.Replaces, detachedOn)
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, history.AnnotationLaunch, history.NewChange(e.svc.Clock.Now(), cause, pods).Note())
		assumed.CreationTimestamp = metav1.NewTime(e.svc.Clock.Now())
		e.svc.Cluster.Assume(assumed)
		if err := e.svc.Client.Create(ctx, claim); err != nil {
			if refused(err) {
				e.svc.Cluster.Retract(claim.Name)
			}
			// The name is random, and would make each repeat of the failure look new.
			cause := strings.ReplaceAll(err.Error(), claim.Name, pool.Name+"-*")
			e.svc.Events.Warning(pool, "FailedCreatingNodeClaim", "No node is launched, because its NodeClaim could not be created: %s", cause)
			return fmt.Errorf("%w for pool %s: %s", errNotCreated, pool.Name, cause)
		}
		claimsCreated.WithLabelValues(a.Reason, pool.Name, strconv.FormatBool(wanted.Plan.MinValuesRelaxed)).Inc()
		log.FromContext(ctx).Info("created nodeclaim", "NodePool", klog.KObj(pool), "NodeClaim", klog.KObj(claim),
			"requests", claim.Spec.Resources.Requests, "instance-types", instanceTypes(wanted.Plan))
		if a.Replaces != "" {
			e.svc.Events.Normal(claim, "DisruptionLaunching", "Launching to replace %s", a.Replaces)
		}
		return nil
	})
}

// refused tells a write that certainly did not happen from one that may have.
func refused(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code < http.StatusInternalServerError
	}
	return utilnet.IsConnectionRefused(err)
}

func (e *Executor) setDeadline(ctx context.Context, a action.SetDeadline) error {
	_, err := kube.Edit(ctx, e.svc, a.Claim, func(claim *v1.NodeClaim) {
		if current := model.AnnotatedTime(claim, a.Annotation); current.IsZero() || a.At.Before(current) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, a.Annotation, a.At.UTC().Format(time.RFC3339))
		}
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting %s on claim %s: %w", a.Annotation, a.Claim.Name, err)
	}
	return nil
}

func (e *Executor) setConditions(ctx context.Context, claim *v1.NodeClaim, conditions ...metav1.Condition) error {
	_, err := kube.EditStatus(ctx, e.svc, claim, func(claim *v1.NodeClaim) {
		for _, c := range conditions {
			condition.Set(claim, c.Type, c.Status, c.Reason, c.Message, e.svc.Clock.Now())
		}
	})
	if err != nil {
		return fmt.Errorf("writing the status of claim %s: %w", claim.Name, err)
	}
	return nil
}
