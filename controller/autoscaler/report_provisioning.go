package autoscaler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/provisioning"
	"joiner.dev/joiner/internal/engine/solver"
)

var (
	schedulingDuration = metrics.Histogram("karpenter_scheduler_scheduling_duration_seconds", "Time taken to plan nodes for pending pods.", "controller")
	queueDepth         = metrics.Gauge("karpenter_scheduler_queue_depth", "Pods in the plan that is being made now.", "controller")
	unschedulablePods  = metrics.Gauge("karpenter_scheduler_unschedulable_pods_count", "Pods for which the last plan found no place.", "controller")
	pausedPods         = metrics.Gauge("joiner_scheduler_paused_pods", "Pods that get no more nodes for now, because those launched for them did not help.")
	plannedNodes       = metrics.Gauge("joiner_scheduler_planned_nodes", "New nodes in the last plan. Observe mode does not launch them.")
	plannedCost        = metrics.Gauge("joiner_scheduler_planned_hourly_cost", "Dollars an hour that the new nodes of the last plan cost.")
)

func (r *reporter) provisioning(ctx context.Context, snapshot *model.Snapshot, report *provisioning.Report, took time.Duration) {
	if report.Solved {
		schedulingDuration.WithLabelValues(provisioner).Observe(took.Seconds())
	}
	if report.Err != nil {
		log.FromContext(ctx).Error(report.Err, "could not launch every node of the plan")
	}
	r.byWorkload(ctx, report.Misfits, "NominationFailed", "pod did not run where it was planned", "The planned node was not used by")
	r.unschedulable(ctx, report.Stuck)
	r.planned(ctx, snapshot, report.Plan, report.BackedOff, took)
}

func (r *reporter) planned(ctx context.Context, snapshot *model.Snapshot, plan model.Plan, paused []model.Unschedulable, took time.Duration) {
	left := slices.DeleteFunc(slices.Concat(plan.Unschedulable, paused), func(pod model.Unschedulable) bool {
		return model.Virtual(pod.Pod) || pod.Reason.Code == model.ReasonOptedOut
	})
	unschedulablePods.WithLabelValues(provisioner).Set(float64(len(left)))
	pausedPods.WithLabelValues().Set(float64(len(paused)))
	plannedNodes.WithLabelValues().Set(float64(len(plan.NewNodes)))
	plannedCost.WithLabelValues().Set(plan.HourlyCost())
	r.unschedulable(ctx, left)
	if len(left) > 0 {
		r.emptyPools(snapshot)
	}

	var pods []*corev1.Pod
	for _, node := range plan.NewNodes {
		pods = append(pods, node.Pods...)
	}
	names := sample(pods, func(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name })
	summary := fmt.Sprint(names, len(plan.NewNodes))
	repeat := r.svc.Settings.Observe && summary == r.observed
	r.observed = summary
	if len(pods) == 0 || repeat {
		return
	}
	logger := log.FromContext(ctx)
	logger.Info("found provisionable pod(s)", "Pods", names, "duration", took.String())
	logger.Info("computed new nodeclaim(s) to fit pod(s)", "nodeclaims", len(plan.NewNodes), "pods", len(pods), "hourly-cost", fmt.Sprintf("%.4f", plan.HourlyCost()))
	if r.svc.Settings.Observe {
		for _, node := range plan.NewNodes {
			logger.Info("would create nodeclaim", "NodePool", klog.KObj(node.Pool), "requests", node.Requests, "instance-types", instanceTypes(node))
		}
	}
}

// emptyPools points out the pools that could launch nothing for any pod.
func (r *reporter) emptyPools(snapshot *model.Snapshot) {
	for _, pool := range snapshot.Pools {
		if pool.Unusable != "" || pool.NodePool.IsStatic() {
			continue
		}
		if !solver.HasOptions(&pool) {
			r.svc.Events.Publish(model.Event{
				Object: pool.NodePool, Warning: true, Reason: "NoCompatibleInstanceTypes", Every: time.Minute,
				Message: "No available instance type meets the pool's requirements; widen them, or the zones of its node class's subnets",
			})
		}
	}
}

func (r *reporter) unschedulable(ctx context.Context, pods []model.Unschedulable) {
	r.byWorkload(ctx, pods, "FailedScheduling", "could not schedule pod", "No node can be launched for")
}

// byWorkload speaks once for all the pods of a workload that have the same kind of trouble.
func (r *reporter) byWorkload(ctx context.Context, pods []model.Unschedulable, reason, logged, lead string) {
	type group struct {
		workload eligibility.Workload
		code     model.ReasonCode
	}
	counts := map[group]int{}
	for _, pod := range pods {
		counts[group{eligibility.WorkloadOf(pod.Pod), pod.Reason.Code}]++
	}
	for _, pod := range pods {
		key := group{eligibility.WorkloadOf(pod.Pod), pod.Reason.Code}
		count := counts[key]
		if count == 0 || model.Virtual(pod.Pod) {
			continue
		}
		delete(counts, key)
		subject := "this pod"
		if count > 1 {
			subject = fmt.Sprintf("this pod and %d more of %s", count-1, key.workload)
		}
		// The UID makes the event move to another pod once this one is gone.
		event := model.Event{
			Object: pod.Pod, Warning: true, Reason: reason, Message: fmt.Sprintf("%s %s: %s", lead, subject, pod.Reason.Message),
			Key: fmt.Sprint(pod.Pod.UID, key.code), Every: 5 * time.Minute,
		}
		if r.svc.Events.Publish(event) {
			log.FromContext(ctx).Info(logged, "Pod", klog.KObj(pod.Pod), "pods", count, "reason", string(key.code), "error", pod.Reason.Message)
		}
	}
}

// nominated tells pods of a new destination. In a burst it tells only some, but one of each workload
// if it can, so that a large workload does not use up the events of a small one.
func (r *reporter) nominated(placements []model.Placement) {
	const maxWorkloads = 100
	told := sets.New[eligibility.Workload]()
	for _, placement := range placements {
		if model.Virtual(placement.Pod) {
			continue
		}
		claim := r.svc.Cluster.Claim(placement.Node)
		if claim == nil && r.svc.Cluster.Node(placement.Node) == nil {
			continue // Its creation was refused.
		}
		if workload := eligibility.WorkloadOf(placement.Pod); !told.Has(workload) && told.Len() < maxWorkloads {
			told.Insert(workload)
		} else if !r.nominations.AllowN(r.svc.Clock.Now(), 1) {
			continue
		}
		destination := "node/" + placement.Node
		if claim != nil {
			destination = "nodeclaim/" + claim.Name
			if claim.Status.NodeName != "" {
				destination += ", node/" + claim.Status.NodeName
			}
		}
		r.svc.Events.Normal(placement.Pod, "Nominated", "The pod is expected on %s", destination)
	}
}

func instanceTypes(node *model.NewNode) string {
	return sample(node.Options, func(option model.Option) string { return option.InstanceType.Name })
}

// sample names the first few items and counts the rest.
func sample[T any](items []T, name func(T) string) string {
	const shown = 5
	var names []string
	for _, item := range items[:min(len(items), shown)] {
		names = append(names, name(item))
	}
	if len(items) > shown {
		return fmt.Sprintf("%s and %d other(s)", strings.Join(names, ", "), len(items)-shown)
	}
	return strings.Join(names, ", ")
}
