package disruption

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/test/machinetest"
)

// Each change is made at the API server after the node was tainted, and the cache never hears of it.
func TestTheLastLookReadsTheAPIServer(t *testing.T) {
	type objects struct {
		*machinetest.Env
		pool  *v1.NodePool
		other *v1.NodeClaim
		node  *corev1.Node
	}
	daemon := func(annotations map[string]string) *corev1.Pod {
		return &corev1.Pod{Spec: corev1.PodSpec{NodeName: "a"}, ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: "agent", Annotations: annotations, OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: "agent"}},
		}}
	}
	protection := map[string]string{v1.AnnotationDoNotDisrupt: "true"}
	for name, test := range map[string]struct {
		change        func(objects)
		goes, tainted bool
		told          string
	}{
		"nothing":       {change: func(objects) {}, goes: true, tainted: true, told: "DisruptionTerminating"},
		"protected pod": {change: func(o objects) { o.Create(daemon(protection)) }, told: "pod default/agent is annotated"},
		"protected node": {change: func(o objects) {
			o.Exists(o.node)
			o.node.Annotations = protection
			o.Must(o.Client.Update(o.Ctx, o.node))
		}, told: "the node is annotated"},
		"PDB": {change: func(o objects) {
			o.Create(daemon(nil), &policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "all"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			})
		}, tainted: true, told: "PodDisruptionBudget default/all"},
		"budget closed": {change: func(o objects) {
			o.pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "0"}}
			o.Must(o.Client.Update(o.Ctx, o.pool))
		}, told: "allows no node to go"},
		"budget used by another": {change: func(o objects) { o.Must(o.Client.Delete(o.Ctx, o.other)) }, tainted: true, told: "allows 1 at a time"},
	} {
		t.Run(name, func(t *testing.T) {
			o := objects{Env: machinetest.New(t), pool: &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "web"}}}
			o.pool.Spec.Template.Spec.NodeClassRef = v1.EC2NodeClassRef("default")
			o.Create(o.pool)
			var claim *v1.NodeClaim
			claim, o.node = o.Machine("a", "web")
			o.other, _ = o.Machine("b", "web", func(_ *v1.NodeClaim, node *corev1.Node) { node.Annotations = protection })
			o.Sync()
			d := &driver{world: realWorld(o.Env), memory: newMemory(o.Time.Now()), report: reporter{events: o.Events}}
			_, err := d.round(o.Ctx)
			o.Must(err)

			test.change(o)
			o.Time.Step(taintWait)
			_, err = d.round(o.Ctx)
			o.Must(err)
			o.Exists(o.node)
			goes, tainted := o.Deleted(claim), machine.HasTaint(o.node, v1.DisruptedTaint())
			if goes != test.goes || tainted != test.tainted || tainted != condition.IsTrue(claim, v1.ConditionDisruptionReason) || !strings.Contains(o.Told(), test.told) {
				t.Errorf("deleted: %t, tainted: %t, conditions: %v\n%s", goes, tainted, claim.Status.Conditions, o.Told())
			}
		})
	}
}

func realWorld(env *machinetest.Env) *kubernetes {
	return &kubernetes{svc: env.Services, shiftedZones: func() []string { return nil }}
}

func TestTheTaintOfADrainIsNeverLifted(t *testing.T) {
	env := machinetest.New(t)
	claim, node := env.Machine("a", "web", func(_ *v1.NodeClaim, node *corev1.Node) { machine.SetTaint(node, v1.DisruptedTaint(), true) })
	cached := &model.Node{Name: "a", Claim: claim.DeepCopy(), Node: node.DeepCopy()}
	env.Must(env.Client.Delete(env.Ctx, claim))
	env.Must(realWorld(env).release(env.Ctx, []*model.Node{cached}))
	if env.Exists(node); !machine.HasTaint(node, v1.DisruptedTaint()) {
		t.Error("the node of a deleted claim was opened to pods again")
	}
}
