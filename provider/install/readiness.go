package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Readiness is the controller's verdict on a class, pool, overlay or buffer.
type Readiness struct {
	Ready bool
	// Rejected means that the object's own settings are at fault, so waiting will not help.
	Rejected bool
	// Reason says why it is not ready.
	Reason string

	// patience is how long the verdict must stand before it is believed. It is zero while there is no verdict.
	patience time.Duration
}

// ReadinessOf reads an object's conditions, ignoring those about an earlier spec.
func ReadinessOf(object *Object) Readiness {
	summary := "Ready"
	if object.GroupVersionKind() == CapacityBuffer {
		summary = "ReadyForProvisioning"
	}
	var verdict Readiness
	var failed, pending []string
	for _, condition := range conditionsOf(object) {
		if condition.ObservedGeneration != 0 && condition.ObservedGeneration < object.GetGeneration() {
			continue
		}
		text := strings.TrimSuffix(fmt.Sprintf("%s is %s (%s): %s", condition.Type, condition.Status, condition.Reason, condition.Message), ": ")
		rule, blocking := blockingConditions[condition.Type]
		switch {
		case condition.Type == summary && condition.Status == metav1.ConditionTrue:
			return Readiness{Ready: true}
		case blocking && condition.Status == metav1.ConditionFalse:
			failed = append(failed, text)
			verdict.Rejected = verdict.Rejected || rule.rejects
			patience := rule.patience
			if condition.Type == "ValidationSucceeded" && object.GroupVersionKind() == NodeClass {
				patience = iamPatience
			}
			if verdict.patience == 0 || patience < verdict.patience {
				verdict.patience = patience
			}
		case blocking && condition.Status == metav1.ConditionUnknown:
			pending = append(pending, text)
		}
	}
	if len(failed) == 0 {
		failed = pending
	}
	verdict.Reason = cmp.Or(strings.Join(failed, "\n"), "the controller has not looked at it yet")
	return verdict
}

const (
	// iamPatience covers a role, policy or instance profile that was made a moment ago.
	iamPatience = 90 * time.Second
	// briefPatience covers an object or a tag that the same apply is creating.
	briefPatience = 10 * time.Second
)

// blockingConditions are those that keep an object from being ready.
var blockingConditions = map[string]struct {
	rejects  bool
	patience time.Duration
}{
	"SubnetsReady":              {true, briefPatience},
	"SecurityGroupsReady":       {true, briefPatience},
	"AMIsReady":                 {true, briefPatience},
	"CapacityReservationsReady": {true, briefPatience},
	"PlacementGroupReady":       {true, briefPatience},
	"InstanceProfileReady":      {true, iamPatience},
	"ValidationSucceeded":       {true, time.Second},
	"NodeClassReady":            {false, briefPatience},
	"ReadyForProvisioning":      {false, briefPatience},
}

func conditionsOf(object *Object) []metav1.Condition {
	var status struct {
		Conditions []metav1.Condition `json:"conditions"`
	}
	fields, _, _ := unstructured.NestedMap(object.Object, "status")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status) != nil {
		return nil
	}
	return status.Conditions
}

// AwaitReady waits for the controller's verdict. The object exists whatever happens here, so a wait that cannot be
// finished is a reason and not an error.
func (c *Cluster) AwaitReady(ctx context.Context, object *Object) Readiness {
	var verdict Readiness
	started := time.Now()
	since := started
	err := c.await(ctx, func() (string, error) {
		live, err := c.Get(ctx, object)
		if err != nil || live == nil {
			return "", cmp.Or(err, errors.New("it was deleted"))
		}
		if verdict = ReadinessOf(live); verdict.Ready {
			return "", nil
		}
		if verdict.patience == 0 {
			since = time.Now()
		}
		if verdict.patience > 0 && time.Since(since) >= verdict.patience {
			return "", nil
		}
		if len(conditionsOf(live)) == 0 && time.Since(started) > time.Minute {
			return "", errors.New("the controller has not looked at it; check the controller's log, its mode and its feature gates")
		}
		running, err := c.controllerRunning(ctx)
		if err == nil && !running {
			err = errors.New("no controller is running, so it has not been checked")
		}
		return "the controller: " + verdict.Reason, err
	})
	if err != nil && (!verdict.Rejected || !errors.Is(err, errTimeout)) {
		return Readiness{Reason: err.Error()}
	}
	return verdict
}

func hasCondition(object *Object, kind string) bool {
	return slices.ContainsFunc(conditionsOf(object), func(c metav1.Condition) bool { return c.Type == kind && c.Status == metav1.ConditionTrue })
}
