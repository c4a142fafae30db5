package nodeclaim

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/provisioning"
)

func TestClaimBecomesReadyStepByStep(t *testing.T) {
	w := newWorld(t)
	w.newClaim(func(claim *v1.NodeClaim) {
		claim.Spec.StartupTaints = []corev1.Taint{startupTaint}
		claim.Spec.Resources.Requests = corev1.ResourceList{v1.ResourceNVIDIAGPU: resource.MustParse("1")}
		claim.Spec.Requirements = []v1.Requirement{{Key: "tier", Operator: corev1.NodeSelectorOpIn, Values: []string{"gold"}}}
	})
	claim := w.pass(0)
	w.requireReason(claim, v1.ConditionRegistered, v1.ReasonNodeNotFound)
	if claim.Labels["team"] != "red" || claim.Labels["tier"] != "gold" || claim.Labels[v1.LabelNodeClass] != "default" || len(claim.Finalizers) != 1 || claim.Status.ImageID != "ami-1" {
		t.Errorf("after the launch the claim is %v", claim)
	}

	readiness := corev1.Taint{Key: "readiness.k8s.io/network", Effect: corev1.TaintEffectNoSchedule}
	w.join("i-0", notReady, func(node *corev1.Node) { model.SetTaint(node, readiness, true) })
	w.requireReason(w.pass(0), v1.ConditionInitialized, "NodeNotReady")
	node := w.Cluster.Node("i-0")
	if model.HasTaint(node, v1.UnregisteredTaint()) || !model.HasTaint(node, poolTaint) || node.Labels["team"] != "red" || node.Annotations[ec2.AnnotationLaunch] != "" {
		t.Errorf("after registration the node is %v", node)
	}
	for _, step := range []struct {
		change func(*corev1.Node)
		reason string
	}{
		{func(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionTrue }, "StartupTaintsExist"},
		{func(node *corev1.Node) { model.SetTaint(node, startupTaint, false) }, "KnownEphemeralTaintsExist"},
		{func(node *corev1.Node) { model.SetTaint(node, readiness, false) }, "ResourceNotRegistered"},
		{func(node *corev1.Node) { node.Status.Allocatable[v1.ResourceNVIDIAGPU] = resource.MustParse("1") }, v1.ConditionInitialized},
		{notReady, v1.ConditionInitialized},
	} {
		w.editNode("i-0", step.change)
		w.requireReason(w.pass(0), v1.ConditionInitialized, step.reason)
	}
	if claim := w.pass(0); !condition.IsTrue(claim, v1.ConditionReady) || w.launches != 1 {
		t.Errorf("after %d launches the conditions are %v", w.launches, claim.Status.Conditions)
	}
}

func TestStaleCacheLaunchesNothingTwice(t *testing.T) {
	w := newWorld(t)
	w.newClaim(func(claim *v1.NodeClaim) {
		claim.Finalizers, claim.Labels[v1.LabelNodeClass] = []string{v1.FinalizerTermination}, "default"
	})
	w.Lagging = true
	w.pass(0)
	w.pass(time.Minute)
	w.reconciler = &reconciler{svc: w.Services, cloud: w}
	w.pass(time.Minute)
	if w.launches != 1 {
		t.Errorf("there were %d launches", w.launches)
	}
}

func TestOddNodes(t *testing.T) {
	launched := func(t *testing.T) *world {
		w := newWorld(t)
		w.partitioned = strings.HasSuffix(t.Name(), "partition")
		w.newClaim(func(claim *v1.NodeClaim) {
			claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}
		})
		w.pass(0)
		return w
	}
	t.Run("without the taint", func(t *testing.T) {
		w := launched(t)
		w.join("i-0", func(node *corev1.Node) { node.Spec.Taints = nil })
		w.requireReason(w.pass(0), v1.ConditionReady, v1.ConditionReady)
		w.RequireEvent("UnregisteredTaintMissing", "i-0")
	})
	t.Run("that keeps its own taints", func(t *testing.T) {
		w := launched(t)
		w.join("i-0", func(node *corev1.Node) { node.Labels = map[string]string{v1.LabelDoNotSyncTaints: "true"} })
		if w.pass(0); len(w.Cluster.Node("i-0").Spec.Taints) > 0 {
			t.Errorf("the taints are %v", w.Cluster.Node("i-0").Spec.Taints)
		}
	})
	t.Run("twins", func(t *testing.T) {
		w := launched(t)
		w.join("i-0")
		w.join("i-0", func(node *corev1.Node) { node.Name = "twin" })
		w.requireReason(w.pass(0), v1.ConditionRegistered, "MultipleNodesFound")
	})
	t.Run("smaller than predicted", func(t *testing.T) {
		w := launched(t)
		w.join("i-0", func(node *corev1.Node) { node.Status.Capacity[corev1.ResourceMemory] = resource.MustParse("14Gi") })
		w.requireReason(w.pass(0), v1.ConditionConsistentStateFound, "ConsistencyCheckFailed")
		w.RequireEvent("FailedConsistencyCheck", "expected 16Gi of memory")
	})
	t.Run("in a partition", func(t *testing.T) {
		w := launched(t)
		w.join("i-0")
		w.requireReason(w.pass(0), v1.ConditionRegistered, "RegistrationHookPending")
		w.instances["i-0"].Partition = 2
		if w.pass(lookInterval); w.Cluster.Node("i-0").Labels[v1.LabelPlacementGroupPartition] != "2" {
			t.Errorf("the labels are %v", w.Cluster.Node("i-0").Labels)
		}
	})
}

func TestLaunchFailures(t *testing.T) {
	t.Run("no capacity", func(t *testing.T) {
		w := newWorld(t)
		w.launchErr = &ec2.Error{Kind: ec2.Capacity, Err: errors.New("sold out")}
		w.newClaim()
		w.requireDeleted(w.pass(0), true, "at once")
		w.RequireEvent("InsufficientCapacityError", "web: sold out")
	})
	t.Run("no class", func(t *testing.T) {
		w := newWorld(t)
		w.newClaim(func(claim *v1.NodeClaim) { claim.Spec.NodeClassRef.Name = "absent" })
		w.requireDeleted(w.pass(0), true, "at once")
		w.RequireEvent("NodeClassNotReady", "absent does not exist")
	})
	t.Run("another provider's class", func(t *testing.T) {
		w := newWorld(t)
		w.newClaim(func(claim *v1.NodeClaim) { claim.Spec.NodeClassRef.Kind = "Other" })
		if claim := w.pass(time.Hour); claim.ResourceVersion != "1" {
			t.Errorf("the claim was touched: %v", claim)
		}
	})
	t.Run("refused", func(t *testing.T) {
		w := newWorld(t)
		w.launchErr = &ec2.Error{Kind: ec2.Configuration, Reason: "Unauthorized", Err: errors.New("denied")}
		w.newClaim()
		for range 5*time.Minute/time.Second - 1 {
			w.requireDeleted(w.pass(time.Second), false, "before the timeout")
		}
		w.requireReason(w.pass(0), v1.ConditionLaunched, "Unauthorized")
		if w.launches < 8 || w.launches > 14 || !w.pool().Deprioritized {
			t.Errorf("there were %d attempts in five minutes, and deprioritized is %t", w.launches, w.pool().Deprioritized)
		}
		w.requireDeleted(w.pass(time.Second), true, "at the timeout")
	})
}

func TestRegisteredClaimWithoutANodeOfItsProviderID(t *testing.T) {
	for name, test := range map[string]struct {
		providerID, node string
		deleted          bool
	}{
		"goes if the id names no instance": {"other:///zone-a/i-0", "missing", true},
		"stays while its Node exists":      {"other:///zone-a/i-0", "i-0", false},
		"waits for a running instance":     {"aws:///zone-a/i-1", "missing", false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.newClaim()
			w.pass(0)
			w.join("i-0")
			claim := w.pass(0).DeepCopy()
			w.addInstance()
			claim.Status.ProviderID, claim.Status.NodeName = test.providerID, test.node
			w.Must(w.Client.Status().Update(t.Context(), claim))
			w.requireDeleted(w.pass(lookInterval), test.deleted, "after the next look")
		})
	}
}

func TestInstanceThatNeverJoins(t *testing.T) {
	booting := func(t *testing.T) *world {
		w := newWorld(t)
		w.newClaim()
		w.pass(0)
		return w
	}
	die := func(w *world, reason string) {
		w.instances["i-0"].State, w.instances["i-0"].StateReason = "terminated", reason
	}
	paused := func(w *world) string { return w.pool().Unusable }

	t.Run("is not gone for being unlisted", func(t *testing.T) {
		w := booting(t)
		w.getErr = &ec2.Error{Kind: ec2.Transient, Err: errors.New("may be too new")}
		w.requireDeleted(w.pass(provisioning.RegistrationTimeout-lookInterval), false, "before the timeout")
		w.requireDeleted(w.pass(lookInterval), true, "at the timeout")
		w.RequireEvent("RegistrationFailed", "access entry")
	})
	t.Run("registers even if the controller was away", func(t *testing.T) {
		w := booting(t)
		w.join("i-0")
		w.requireDeleted(w.pass(time.Hour), false, "with its node there")
	})
	for name, notice := range map[string]bool{"pauses its pool": false, "pauses its pool when a notice comes first": true} {
		t.Run(name, func(t *testing.T) {
			w := booting(t)
			die(w, "Client.InvalidKMSKey.InvalidState: the key is disabled")
			if notice {
				w.Must(w.Client.Delete(t.Context(), w.Cluster.Claim("web-1").DeepCopy()))
			}
			w.requireDeleted(w.pass(lookInterval), true, "after the next look")
			if w.pass(0); !strings.Contains(paused(w), "the key is disabled") || w.bootFailures != 1 {
				t.Errorf("after %d reports the pool says %q", w.bootFailures, paused(w))
			}
		})
	}
	t.Run("pauses its class when that may be the cause", func(t *testing.T) {
		w := booting(t)
		die(w, "Client.InternalError: Client error on launch")
		w.classFault = "check the key"
		w.pass(lookInterval)
		if reason := w.Cluster.Memory().ClassBackoff(w.Cluster.Class("default"), w.Time.Now()); !strings.Contains(reason, w.classFault) {
			t.Errorf("the class says %q", reason)
		}
	})
	t.Run("pauses nothing when EC2 took it", func(t *testing.T) {
		w := booting(t)
		die(w, "Server.SpotInstanceTermination: no capacity")
		if w.requireDeleted(w.pass(lookInterval), true, "after the next look"); paused(w) != "" {
			t.Errorf("the pool says %q", paused(w))
		}
	})
}

func TestRegisteredClaimLosesItsInstance(t *testing.T) {
	w := newWorld(t)
	w.newClaim()
	w.pass(0)
	w.join("i-0")
	w.pass(0)
	instance := w.instances["i-0"]
	delete(w.instances, "i-0")
	w.requireDeleted(w.pass(time.Hour), false, "while its node is Ready")

	w.instances["i-0"] = instance
	w.editNode("i-0", notReady)
	w.requireDeleted(w.pass(time.Hour), false, "while its instance runs")
	instance.State = "shutting-down"
	w.requireDeleted(w.pass(lookInterval), true, "with neither")
}
