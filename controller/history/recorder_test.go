package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"joiner.dev/joiner/controller/autoscaler"
	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/history"
	"joiner.dev/joiner/test/controllertest"
)

// world has the node "a" of the pool "web", at a dollar an hour, which runs the pod shop/web-0.
type world struct {
	*controllertest.World
	t        *testing.T
	recorder *Recorder
	store    client.WithWatch
	// instance is EC2's answer for any id, or nil once that has gone.
	instance *ec2.Instance
	// beforeWrite may fail a write of the controller's.
	beforeWrite func(context.Context, client.Object) error
	// admin writes past beforeWrite.
	admin client.Client
}

func newWorld(t *testing.T) *world {
	w := &world{World: controllertest.New(t), t: t, store: fake.NewClientBuilder().Build(), instance: &ec2.Instance{State: "running"}}
	// The fake API server dates deletions by the real clock.
	w.Time.SetTime(time.Now())
	w.Types = []*model.InstanceType{controllertest.InstanceType("m5.large", 2, 8, 1)}
	w.Pool("web")
	w.Node("a", "web", func(claim *v1.NodeClaim, _ *corev1.Node) {
		claim.Labels[v1.LabelCapacityType] = v1.CapacityTypeOnDemand
	})
	w.Create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-0"}, Spec: corev1.PodSpec{NodeName: "a"}})

	serverOf := func(c client.WithWatch, object client.Object) client.WithWatch {
		if _, stored := object.(*corev1.ConfigMap); stored {
			return w.store
		}
		return c
	}
	w.admin, w.beforeWrite = w.Client, func(context.Context, client.Object) error { return nil }
	routed := interceptor.NewClient(w.Client.(client.WithWatch), interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			return serverOf(c, object).Get(ctx, key, object)
		},
		Apply: func(ctx context.Context, _ client.WithWatch, object runtime.ApplyConfiguration, options ...client.ApplyOption) error {
			return w.store.Apply(ctx, object, options...)
		},
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			if err := w.beforeWrite(ctx, object); err != nil {
				return err
			}
			return serverOf(c, object).Patch(ctx, object, patch)
		},
		Delete: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			if err := w.beforeWrite(ctx, nil); err != nil {
				return err
			}
			return c.Delete(ctx, object, options...)
		},
	})
	w.Client, w.Reader = routed, routed
	w.lead()
	return w
}

// lead starts a leader that remembers nothing.
func (w *world) lead() {
	w.Restart()
	w.recorder = NewRecorder(w.Services, w)
	w.History = w.recorder
}

func (w *world) Get(context.Context, string) (*ec2.Instance, error) {
	if w.instance == nil {
		return nil, &ec2.Error{Kind: ec2.NotFound, Err: errors.New("no such instance")}
	}
	return w.instance, nil
}

func (w *world) InstanceOf(ctx context.Context, _ *v1.NodeClaim) (*ec2.Instance, error) {
	return w.Get(ctx, "")
}

func (w *world) Terminate(ctx context.Context, id string) error {
	w.instance = nil
	_, err := w.Get(ctx, id)
	return err
}

func (w *world) round() { w.t.Helper(); w.Must(w.recorder.Round(w.t.Context())) }

var drifted = model.Because(model.CauseDrifted, "the image changed")

// remove takes "a" from wherever it has got to its end. With no cause, someone else has deleted it.
func (w *world) remove(cause model.Cause) error {
	run := func(next action.Action) error {
		return autoscaler.NewExecutor(w.Services, w).Run(w.t.Context(), action.Task{Actions: []action.Action{next}})
	}
	if w.Cluster.Claim("a") == nil {
		return nil
	}
	if err := run(action.DeleteClaim(w.Cluster.Claim("a"), "", cause)); err != nil {
		return err
	}
	if node := w.Cluster.Node("a"); node != nil {
		if err := run(action.Cordon{Node: node}); err != nil {
			return err
		}
	}
	for _, pod := range w.Cluster.PodsOn("a") {
		w.Must(w.admin.Delete(w.t.Context(), pod))
	}
	return run(action.Terminate{Node: model.Node{Name: "a", Claim: w.Cluster.Claim("a"), Node: w.Cluster.Node("a")}})
}

// requireEnd wants one record, of a node that has gone.
func (w *world) requireEnd(code model.CauseCode, text string, pods ...string) history.Record {
	w.t.Helper()
	report, err := history.Read(w.t.Context(), w.store, history.Query{})
	w.Must(err)
	if len(report.Nodes) != 1 || report.Nodes[0].End == nil || report.Nodes[0].GoneAt.IsZero() {
		w.t.Fatalf("the history has %+v", report.Nodes)
	}
	if end := report.Nodes[0].End; end.Code != code || !strings.Contains(end.Message, text) || !slices.Equal(end.Pods.Names, pods) {
		w.t.Fatalf("the end is %+v, want %s, %q and %v", end, code, text, pods)
	}
	return report.Nodes[0]
}

func (w *world) forceAway(claim *v1.NodeClaim) {
	claim = claim.DeepCopy()
	claim.Finalizers = nil
	w.Must(errors.Join(w.admin.Update(w.t.Context(), claim), w.admin.Delete(w.t.Context(), claim)))
}

func TestACrashAtAnyWriteLosesNoCauseAndNoPod(t *testing.T) {
	for _, byHand := range []bool{false, true} {
		for crashAt, crashed := 1, true; crashed; crashAt++ {
			w, writes := newWorld(t), 0
			cause := drifted
			if byHand {
				cause = model.Because(model.CauseClaimDeleted, "something other than Joiner")
				w.Delete(w.Cluster.Claim("a").DeepCopy())
			}
			w.beforeWrite = func(context.Context, client.Object) error {
				if writes++; writes == crashAt {
					panic("crash")
				}
				return nil
			}
			crashed = crashes(func() { w.Must(w.removeInOneGoroutine(cause)) })
			w.lead()
			w.Must(w.remove(cause))
			if record := w.requireEnd(cause.Code, cause.Message, "shop/web-0"); record.HourlyCost == nil || *record.HourlyCost != 1 || record.InstanceID != "i-a" {
				t.Fatalf("after a crash at write %d the record is %+v", crashAt, record)
			}
			if !crashed && crashAt < 7 {
				t.Fatalf("there were only %d writes", writes)
			}
		}
	}
}

// removeInOneGoroutine makes the deletion itself, since the executor's goroutines would not pass a panic on.
func (w *world) removeInOneGoroutine(cause model.Cause) error {
	return errors.Join(kube.DeleteClaim(w.t.Context(), w.Services, w.Cluster.Claim("a"), "", cause, true), w.remove(cause))
}

func crashes(run func()) (crashed bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != "crash" {
			panic(cause)
		} else {
			crashed = cause != nil
		}
	}()
	run()
	return false
}

func TestAHistoryThatHangsHoldsUpOneRemovalBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.round()
		working := w.beforeWrite
		w.beforeWrite = func(ctx context.Context, object client.Object) error {
			if _, stored := object.(*corev1.ConfigMap); stored {
				<-ctx.Done()
			}
			return ctx.Err()
		}
		began, claim := time.Now(), w.Cluster.Claim("a")
		w.Must(w.remove(drifted))
		w.recorder.Releasing(t.Context(), model.Node{Claim: claim})
		if waited := time.Since(began); waited != patience || w.Cluster.Claim("a") != nil {
			t.Errorf("after %s the claim is %v", waited, w.Cluster.Claim("a"))
		}
		w.beforeWrite = working
		w.round()
		w.requireEnd(model.CauseDrifted, "", "shop/web-0")
	})
}

func TestAClaimThatRefusesItsNoteGoesWithItsCause(t *testing.T) {
	w := newWorld(t)
	w.beforeWrite = func(_ context.Context, object client.Object) error {
		if object != nil && object.GetAnnotations()[history.AnnotationEnd] != "" {
			return errors.New("denied by a policy")
		}
		return nil
	}
	w.Must(w.remove(drifted))
	w.requireEnd(model.CauseDrifted, "", "shop/web-0")
}

func TestADeletionKeepsItsCauseWhileTheCacheIsBehind(t *testing.T) {
	w := newWorld(t)
	w.Lagging = true
	w.Must(kube.DeleteClaim(t.Context(), w.Services, w.Cluster.Claim("a"), "", drifted, false))
	w.round()
	w.Sync()
	w.Must(w.remove(drifted))
	w.requireEnd(model.CauseDrifted, "", "shop/web-0")
}

func TestADeletionThatDidNotHappenExplainsNoLaterOne(t *testing.T) {
	for name, attempt := range map[string]func(*world){
		"refused": func(w *world) {
			stale := w.Cluster.Claim("a")
			w.Must(kube.Annotate(t.Context(), w.Services, stale, "launched", "meanwhile"))
			if err := kube.DeleteClaim(t.Context(), w.Services, stale, "", drifted, true); err == nil {
				t.Error("a claim that had changed was deleted")
			}
		},
		"cut off long ago": func(w *world) {
			w.Time.SetTime(time.Now().Add(-2 * noteLifetime))
			w.recorder.Deleting(t.Context(), w.Cluster.Claim("a"), drifted)
			w.lead()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			attempt(w)
			w.Delete(w.Cluster.Claim("a").DeepCopy())
			w.Must(w.remove(model.Cause{}))
			w.requireEnd(model.CauseClaimDeleted, "", "shop/web-0")
		})
	}
}

func TestEC2SaysWhyTheNodeOfADeadInstanceWasDeleted(t *testing.T) {
	for reason, want := range map[string]model.CauseCode{
		"Client.UserInitiatedShutdown: User initiated shutdown":     model.CauseInstanceTerminated,
		"Server.SpotInstanceTermination: Spot instance termination": model.CauseSpotInterrupted,
		"": model.CauseNodeDeleted,
	} {
		w := newWorld(t)
		node := w.Cluster.Node("a").DeepCopy()
		node.Status.Conditions[0].Status = corev1.ConditionUnknown
		w.Must(w.Client.Status().Update(t.Context(), node))
		if reason != "" {
			w.instance = &ec2.Instance{State: "terminated", StateReason: reason}
		}
		w.Must(w.remove(model.Because(model.CauseNodeDeleted, "deleted")))
		w.requireEnd(want, reason, "shop/web-0")
	}
}

func TestAnEndWithoutANoteIsReadFromTheObjects(t *testing.T) {
	for want, edit := range map[model.CauseCode]func(*v1.NodeClaim){
		model.CauseClaimDeleted: func(claim *v1.NodeClaim) {
			claim.OwnerReferences = []metav1.OwnerReference{{Kind: "NodePool", Name: "web"}}
		},
		model.CausePoolRemoved: func(claim *v1.NodeClaim) {
			claim.OwnerReferences = []metav1.OwnerReference{{Kind: "NodePool", Name: "gone"}}
		},
		model.CauseUnrecorded: func(claim *v1.NodeClaim) { condition.SetTrue(claim, v1.ConditionDisruptionReason, time.Now()) },
	} {
		w := newWorld(t)
		claim := w.Cluster.Claim("a").DeepCopy()
		claim.DeletionTimestamp = new(metav1.Now())
		edit(claim)
		if end := w.recorder.describeClaim(claim).End; end.Code != want {
			t.Errorf("got %+v, want %s", end, want)
		}
	}
}

func TestAnInstanceThatDiesWhileBootingFailedToRegister(t *testing.T) {
	w := newWorld(t)
	claim := w.Cluster.Claim("a").DeepCopy()
	condition.Remove(claim, v1.ConditionRegistered)
	w.Must(w.Client.Status().Update(t.Context(), claim))
	w.instance = &ec2.Instance{State: "terminated", StateReason: "Client.InvalidKMSKey.InvalidState"}
	w.Must(w.remove(model.Because(model.CauseInstanceTerminated, "a notice")))
	w.requireEnd(model.CauseRegistrationFailed, "InvalidKMSKey", "shop/web-0")
}

func TestAClaimThatIsForcedAwayStillEnds(t *testing.T) {
	for _, watched := range []bool{true, false} {
		w := newWorld(t)
		w.round()
		if !watched {
			w.lead()
		}
		w.forceAway(w.Cluster.Claim("a"))
		w.round()
		w.requireEnd(model.CauseClaimLost, "finalizer")
		if len(w.recorder.known) > 0 {
			t.Errorf("the recorder still holds %v", w.recorder.known)
		}
	}
}

func TestAnInstanceWithoutAClaimIsGoneWhenEC2SaysSo(t *testing.T) {
	w := newWorld(t)
	w.forceAway(w.Cluster.Claim("a"))
	w.recorder.Draining(t.Context(), w.Cluster.Node("a"))
	w.lead()
	w.round()
	if open, err := history.Unfinished(t.Context(), w.store); err != nil || len(open) != 1 {
		t.Fatalf("while it runs, unfinished are %v, %v", open, err)
	}
	w.instance = nil
	w.round()
	w.requireEnd(model.CauseUnclaimed, "", "shop/web-0")
}

func TestUnplannedNodesAmendASaving(t *testing.T) {
	for _, afterRelease := range []bool{false, true} {
		w := newWorld(t)
		claims := []*v1.NodeClaim{w.Cluster.Claim("a")}
		cause := model.Cause{Code: model.CauseUnderutilized, Message: "cheaper", Move: &model.MoveSummary{ID: "m", Saving: &model.Saving{Realized: new(1.0)}}}
		w.Must(kube.DeleteClaim(t.Context(), w.Services, claims[0], "", cause, false))
		if afterRelease {
			w.Must(w.remove(cause))
		}
		w.recorder.Landed(claims, &model.MoveSummary{ID: "m", Unplanned: []string{"b"}, Saving: &model.Saving{Realized: new(0.25)}})
		w.Must(w.remove(cause))
		w.round()
		if move := w.requireEnd(model.CauseUnderutilized, "cheaper", "shop/web-0").End.Move; *move.Saving.Realized != 0.25 {
			t.Errorf("the move saved %v", *move.Saving.Realized)
		}
	}
}

func TestAClusterAtRestIsNotWrittenAgain(t *testing.T) {
	w := newWorld(t)
	w.Node("unpriced", "gone")
	w.round()
	w.beforeWrite = func(_ context.Context, object client.Object) error { return fmt.Errorf("%T was written", object) }
	w.round()
	w.lead()
	w.round()
}
