package interruption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/repair"
	"joiner.dev/joiner/test/machinetest"
)

type rig struct {
	*machinetest.Env
	responder

	mu       sync.Mutex
	messages []ec2.Message
	checks   []ec2.StatusCheck
	avoided  []string
	shifted  []string
}

func newRig(t *testing.T) *rig {
	r := &rig{Env: machinetest.New(t)}
	r.responder = responder{svc: r.Services, cloud: r}
	return r
}

func (r *rig) ReceiveMessages(context.Context) ([]ec2.Message, error) {
	return slices.Clone(r.messages), nil
}
func (r *rig) StatusChecks(context.Context) ([]ec2.StatusCheck, error) { return r.checks, nil }
func (r *rig) ShiftedZones() []string                                  { return r.shifted }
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
	r.Sync()
	return (&queue{responder: r.responder}).round(r.Ctx)
}

func TestALocalVolumeYieldsOnlyToEC2TakingTheInstance(t *testing.T) {
	for what, removed := range map[kind]bool{repair.ScheduledChange: false, repair.Rebalance: false, repair.SpotInterrupted: true, repair.Terminated: true} {
		r := newRig(t)
		r.Settings.DrainOnRebalance = true
		claim, _ := r.Machine("node", "pool")
		r.Create(machinetest.LocalVolume("node"))
		r.Sync()
		r.Must(r.respond(r.Ctx, claim, what, r.Time.Now()))
		if r.Deleted(claim) != removed {
			t.Errorf("%s: removed is %t:\n%s", what, !removed, r.Told())
		}
	}
}

func TestBadMessagesAffectNoOthers(t *testing.T) {
	r := newRig(t)
	hit, _ := r.Machine("hit", "pool")
	spared, _ := r.Machine("spared", "pool")
	r.Must(r.deliver("{", spotWarning("i-foreign"), spotWarning("i-hit"), stateOf("i-spared", "running")))
	if !r.Deleted(hit) || r.Deleted(spared) || len(r.messages) > 0 || !slices.Equal(r.avoided, []string{"m5.large zone-a"}) {
		t.Errorf("deleted: %t and %t; left in the queue: %v; avoided: %v", r.Deleted(hit), r.Deleted(spared), r.messages, r.avoided)
	}
}

func TestRepeatedAndReorderedNoticesNeverPutTheDeadlineOff(t *testing.T) {
	r := newRig(t)
	claim, _ := r.Machine("a", "pool")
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
	claim, _ := r.Machine("a", "pool")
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
		claim, _ := r.Machine(name, "pool", func(claim *v1.NodeClaim, _ *corev1.Node) {
			claim.CreationTimestamp, claim.Status = metav1.NewTime(r.Time.Now().Add(-age)), v1.NodeClaimStatus{}
		})
		return claim
	}
	claim := launching("a", time.Minute)
	launching("younger-than-the-notices", 0)
	r.Must(r.deliver(spotWarning("i-a"), spotWarning("i-foreign")))

	claim.Status.ProviderID = "aws:///" + machinetest.Zone + "/i-a"
	r.Must(r.Client.Status().Update(r.Ctx, claim))
	if r.Must(r.deliver()); !r.Deleted(claim) || len(r.messages) > 0 {
		t.Errorf("deleted: %t; left in the queue: %v", r.Deleted(claim), r.messages)
	}
}

func TestRebalancingDrainsOnlyWhenAsked(t *testing.T) {
	for _, drain := range []bool{false, true} {
		r := newRig(t)
		r.Settings.DrainOnRebalance = drain
		claim, _ := r.Machine("a", "pool")
		r.Must(r.deliver(ec2Event("EC2 Instance Rebalance Recommendation", `{"instance-id":"i-a"}`)))
		if r.Deleted(claim) != drain || !strings.Contains(r.Told(), "SpotRebalanceRecommendation") {
			t.Errorf("with the setting %t the claim is deleted: %t\n%s", drain, r.Deleted(claim), r.Told())
		}
	}
}

func TestUnhealthyMachines(t *testing.T) {
	type trouble struct {
		condition corev1.NodeConditionType
		status    corev1.ConditionStatus
		check     kind
		age       time.Duration
	}
	dead := trouble{condition: corev1.NodeReady, status: corev1.ConditionUnknown, age: 30 * time.Minute}
	failing := trouble{check: repair.InstanceStatus, age: 2 * time.Minute}
	localVolume := func(r *rig) { r.Create(machinetest.LocalVolume("n0")) } // The cache does not show it yet.
	younger := func(t trouble) trouble { t.age -= time.Second; return t }
	for name, test := range map[string]struct {
		// troubles are those of the first machines of a pool of six, of which two may be unhealthy.
		troubles []trouble
		prepare  func(*rig)
		removed  int
		gentle   bool
		told     string
	}{
		"silent kubelet":      {troubles: []trouble{dead, younger(dead)}, removed: 1, told: "Ready has been Unknown"},
		"accelerator":         {troubles: []trouble{{condition: "AcceleratedHardwareReady", status: corev1.ConditionFalse, age: 10 * time.Minute}}, removed: 1},
		"silent agent":        {troubles: []trouble{{condition: "KernelReady", status: corev1.ConditionUnknown, age: time.Hour}}},
		"healthy condition":   {troubles: []trouble{{condition: corev1.NodeDiskPressure, status: corev1.ConditionFalse, age: time.Hour}}},
		"status check":        {troubles: []trouble{failing, younger(failing)}, removed: 1, told: "instance status check"},
		"scheduled event":     {troubles: []trouble{{check: repair.EventStatus}, {check: repair.EventStatus}, {check: repair.EventStatus}}, removed: 3, gentle: true},
		"too many nodes":      {troubles: []trouble{dead, younger(dead), younger(dead)}, told: "3 of the 6 nodes of pool web"},
		"too many checks":     {troubles: []trouble{failing, failing, failing}, told: "NodeRepairBlocked"},
		"both count together": {troubles: []trouble{failing, failing, dead}, told: "NodeRepairBlocked"},
		"repair turned off":   {troubles: []trouble{failing, dead}, prepare: func(r *rig) { r.Settings.Gates.NodeRepair = false }, removed: 1},
		"zonal shift":         {troubles: []trouble{dead}, prepare: func(r *rig) { r.shifted = []string{machinetest.Zone} }, told: "shifted away"},
		"volume, repair":      {troubles: []trouble{dead}, prepare: localVolume, told: "holds the local volume data"},
		"volume, check":       {troubles: []trouble{failing}, prepare: localVolume, told: "holds the local volume data"},
		"volume, event":       {troubles: []trouble{{check: repair.EventStatus}}, prepare: localVolume, told: "holds the local volume data"},
		"recovered unseen": {troubles: []trouble{dead}, prepare: func(r *rig) {
			node := r.Cluster.Node("n0").DeepCopy()
			node.Status.Conditions[0].Status = corev1.ConditionTrue
			r.Must(r.Client.Status().Update(r.Ctx, node))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var claims []*v1.NodeClaim
			for i, trouble := range slices.Concat(test.troubles, make([]trouble, 6-len(test.troubles))) {
				name, since := fmt.Sprint("n", i), r.Time.Now().Add(-trouble.age)
				claim, _ := r.Machine(name, "web", func(_ *v1.NodeClaim, node *corev1.Node) {
					node.Status.Conditions[0] = corev1.NodeCondition{Type: trouble.condition, Status: trouble.status, LastTransitionTime: metav1.NewTime(since)}
				})
				if claims = append(claims, claim); trouble.check != "" {
					r.checks = append(r.checks, ec2.StatusCheck{InstanceID: "i-" + name, Category: string(trouble.check), Since: since})
				}
				r.Machine("other"+name, "other")
			}
			r.checks = append(r.checks, ec2.StatusCheck{InstanceID: "i-foreign", Category: string(repair.SystemStatus)})
			if r.Sync(); test.prepare != nil {
				test.prepare(r)
			}
			r.Must((&doctor{responder: r.responder}).round(r.Ctx))
			for i, claim := range claims {
				removed := r.Deleted(claim)
				forced := model.AnnotatedTime(claim, v1.AnnotationTerminationTimestamp).Equal(r.Time.Now())
				if removed != (i < test.removed) || forced != (removed && !test.gentle) {
					t.Errorf("%s is removed: %t, by force: %t", claim.Name, removed, forced)
				}
			}
			if !strings.Contains(r.Told(), test.told) {
				t.Errorf("the events lack %q:\n%s", test.told, r.Told())
			}
		})
	}
}
