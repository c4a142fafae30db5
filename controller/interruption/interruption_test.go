package interruption

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"joiner.dev/joiner/controller/autoscaler"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/repair"
	"joiner.dev/joiner/test/controllertest"
)

type rig struct {
	*controllertest.World
	ctx context.Context
	responder

	mu       sync.Mutex
	messages []ec2.Message
	checks   []ec2.StatusCheck
	avoided  []string
}

func newRig(t *testing.T) *rig {
	r := &rig{World: controllertest.New(t), ctx: t.Context()}
	r.responder = responder{svc: r.Services, cloud: r, executor: autoscaler.NewExecutor(r.Services, nil)}
	return r
}

func (r *rig) ReceiveMessages(context.Context) ([]ec2.Message, error) {
	return slices.Clone(r.messages), nil
}
func (r *rig) StatusChecks(context.Context) ([]ec2.StatusCheck, error) { return r.checks, nil }
func (r *rig) ShiftedZones() []string                                  { return nil }
func (r *rig) AvoidSpot(instanceType, zone string)                     { r.ReservationFull(instanceType + " " + zone) }

func (r *rig) ReservationFull(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.avoided = append(r.avoided, id)
}

func (r *rig) DeleteMessage(_ context.Context, message ec2.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages = slices.DeleteFunc(r.messages, func(other ec2.Message) bool { return other.Body == message.Body })
	return nil
}

func (r *rig) deliver(bodies ...string) error {
	for _, body := range bodies {
		r.messages = append(r.messages, ec2.Message{Body: body})
	}
	return (&queue{responder: r.responder}).round(r.ctx)
}

func TestALocalVolumeYieldsOnlyToEC2TakingTheInstance(t *testing.T) {
	for what, removed := range map[repair.Kind]bool{repair.ScheduledChange: false, repair.Rebalance: false, repair.SpotInterrupted: true, repair.Terminated: true} {
		r := newRig(t)
		r.Settings.DrainOnRebalance = true
		claim, _ := r.Node("node", "pool")
		r.Lagging = true
		r.Create(controllertest.LocalVolume("node"))
		r.Must(r.respond(r.ctx, claim, repair.Notice{Kind: what, At: r.Time.Now()}))
		if r.Deleted(claim) != removed {
			t.Errorf("%s: removed is %t", what, !removed)
		}
	}
}

func TestTheEventOfARemovalSaysWhetherProtectedPodsAreKilled(t *testing.T) {
	for what, ending := range map[repair.Kind]string{
		repair.SpotInterrupted: "kills any pod that has not left, protected or not",
		repair.SystemStatus:    "deleted at once, even those that do-not-disrupt or a PodDisruptionBudget protects",
		repair.ScheduledChange: "Draining and terminating the node: scheduled_change",
	} {
		r := newRig(t)
		claim, _ := r.Node("node", "pool")
		r.Must(r.respond(r.ctx, claim, repair.Notice{Kind: what, At: r.Time.Now()}))
		if events := r.Published("TerminatingOnInterruption"); len(events) == 0 || !strings.HasSuffix(events[0], ending) {
			t.Errorf("%s: the events are %q, and should end in %q", what, events, ending)
		}
	}
}

func TestBadMessagesAffectNoOthers(t *testing.T) {
	r := newRig(t)
	hit, _ := r.Node("hit", "pool")
	spared, _ := r.Node("spared", "pool")
	r.Must(r.deliver("{", spotWarning("i-foreign"), spotWarning("i-hit"), stateOf("i-spared", "running")))
	if !r.Deleted(hit) || r.Deleted(spared) || len(r.messages) > 0 || !slices.Equal(r.avoided, []string{"m5.large zone-a"}) {
		t.Errorf("deleted: %t and %t; left in the queue: %v; avoided: %v", r.Deleted(hit), r.Deleted(spared), r.messages, r.avoided)
	}
}

func TestRepeatedAndReorderedNoticesNeverPutTheDeadlineOff(t *testing.T) {
	r := newRig(t)
	claim, _ := r.Node("a", "pool")
	issued := r.Time.Now().Add(-time.Minute)
	warningAt := func(at time.Time) string {
		return strings.Replace(spotWarning("i-a"), "2026-01-05T11:59:50Z", at.UTC().Format(time.RFC3339), 1)
	}
	for _, body := range []string{warningAt(issued.Add(30 * time.Second)), warningAt(issued), warningAt(issued.Add(time.Hour)), stateOf("i-a", "pending")} {
		r.Must(r.deliver(body))
	}
	if r.Exists(claim); !model.AnnotatedTime(claim, model.AnnotationReclaimTime).Equal(issued.Add(2 * time.Minute)) {
		t.Errorf("the instance is expected to go at %s, after a notice at %s", claim.Annotations[model.AnnotationReclaimTime], issued)
	}
}

func TestAMessageStaysQueuedUntilItIsActedOn(t *testing.T) {
	r := newRig(t)
	claim, _ := r.Node("a", "pool")
	working, down := r.Client, errors.New("the API server is down")
	r.Client = interceptor.NewClient(working.(client.WithWatch), interceptor.Funcs{
		Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error { return down },
	})
	if err := r.deliver(stateOf("i-a", "stopped")); !errors.Is(err, down) || len(r.messages) != 1 {
		t.Fatalf("got %v, with %d messages left", err, len(r.messages))
	}
	r.Client = working
	if r.Must(r.deliver()); !r.Deleted(claim) || len(r.messages) > 0 {
		t.Error("the message was not acted on when it came back")
	}
}

func TestANoticeWaitsForItsClaimToRecordTheInstance(t *testing.T) {
	r := newRig(t)
	r.Time.SetTime(time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC))
	launching := func(name string, age time.Duration) *v1.NodeClaim {
		claim, _ := r.Node(name, "pool", func(claim *v1.NodeClaim, _ *corev1.Node) {
			claim.CreationTimestamp, claim.Status = metav1.NewTime(r.Time.Now().Add(-age)), v1.NodeClaimStatus{}
		})
		return claim
	}
	claim := launching("a", time.Minute)
	launching("younger-than-the-notices", 0)
	r.Must(r.deliver(spotWarning("i-a"), spotWarning("i-foreign")))

	claim.Status.ProviderID = "aws:///" + controllertest.Zone + "/i-a"
	r.Must(r.Client.Status().Update(r.ctx, claim))
	if r.Must(r.deliver()); !r.Deleted(claim) || len(r.messages) > 0 {
		t.Errorf("deleted: %t; left in the queue: %v", r.Deleted(claim), r.messages)
	}
}

func TestRebalancingDrainsOnlyWhenAsked(t *testing.T) {
	for _, drain := range []bool{false, true} {
		r := newRig(t)
		r.Settings.DrainOnRebalance = drain
		claim, _ := r.Node("a", "pool")
		r.Must(r.deliver(ec2Event("EC2 Instance Rebalance Recommendation", `{"instance-id":"i-a"}`)))
		if r.Deleted(claim) != drain {
			t.Errorf("with the setting %t the claim is deleted: %t", drain, r.Deleted(claim))
		}
		r.RequireEvent("SpotRebalanceRecommendation", "raised risk")
	}
}
