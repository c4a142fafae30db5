package eligibility

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// fixture is a day-old node with one pod, which nothing keeps.
type fixture struct {
	pool    *v1.NodePool
	node    model.Node
	pod     *corev1.Pod
	pdbs    []*policyv1.PodDisruptionBudget
	volumes map[string]*corev1.PersistentVolume
}

func newFixture() *fixture {
	born := metav1.NewTime(noon.Add(-24 * time.Hour))
	f := &fixture{pool: poolWith(nil)}
	f.pod = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "cart-1", CreationTimestamp: born, Labels: map[string]string{"app": "cart", "tier": "web"}},
		Status:     corev1.PodStatus{StartTime: &born, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	f.pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "cart", Controller: new(true)}}
	f.node = model.Node{
		Name:  "web-1",
		Claim: &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: born, Labels: map[string]string{v1.LabelNodePool: "web"}}},
		Node:  &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}},
		Pods:  []*corev1.Pod{f.pod},
	}
	condition.SetTrue(f.node.Claim, v1.ConditionInitialized, born.Time)
	return f
}

func (f *fixture) rules() *Rules {
	return New(&model.Snapshot{Pools: []model.Pool{{NodePool: f.pool}}, Nodes: []model.Node{f.node}, Storage: model.Storage{Volumes: f.volumes}}, f.pdbs, noon)
}

func (f *fixture) protect(value string) {
	f.pod.Annotations = map[string]string{v1.AnnotationDoNotDisrupt: value}
}

func (f *fixture) pdb(allowed int32, labels map[string]string) *policyv1.PodDisruptionBudget {
	pdb := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("pdb", len(f.pdbs))}}
	pdb.Spec.Selector, pdb.Status.DisruptionsAllowed = &metav1.LabelSelector{MatchLabels: labels}, allowed
	f.pdbs = append(f.pdbs, pdb)
	return pdb
}

func (f *fixture) revisions(kind, label string, newest time.Time) {
	other := f.pod.DeepCopy()
	other.CreationTimestamp.Time = newest
	for i, pod := range []*corev1.Pod{f.pod, other} {
		pod.Labels[label] = fmt.Sprint("rev", i)
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "cart", Controller: new(true)}}
		if kind == "ReplicaSet" {
			pod.OwnerReferences[0].Name += "-" + pod.Labels[label]
		}
	}
	f.node.Pods = append(f.node.Pods, other)
}

func TestWhatKeepsANode(t *testing.T) {
	cart := map[string]string{"app": "cart"}
	const dnd, pdb, off = ReasonDoNotDisrupt, ReasonPDB, ReasonConsolidationOff
	type codes = [3]model.ReasonCode
	all := func(code model.ReasonCode) codes { return codes{code, code, code} }
	for name, test := range map[string]struct {
		edit func(*fixture)
		// want is the blocker of Underutilized, Drifted and Expiring.
		want codes
	}{
		"nothing":            {func(*fixture) {}, codes{}},
		"no claim":           {func(f *fixture) { f.node.Claim = nil }, all(ReasonUnmanaged)},
		"booting":            {func(f *fixture) { f.node.Claim.Status.Conditions = nil }, all(ReasonNotInitialized)},
		"leaving":            {func(f *fixture) { f.node.Removing = true }, all(ReasonRemoving)},
		"static pool":        {func(f *fixture) { f.pool.Spec.Replicas = new(int64(1)) }, codes{off}},
		"never":              {func(f *fixture) { f.pool.Spec.Disruption.ConsolidateAfter = v1.Never }, codes{off}},
		"only when empty":    {func(f *fixture) { f.pool.Spec.Disruption.ConsolidationPolicy = v1.ConsolidationPolicyWhenEmpty }, codes{off}},
		"timer":              {func(f *fixture) { f.pool.Spec.Disruption.ConsolidateAfter = "25h" }, codes{ReasonRecentPods}},
		"timer run out":      {func(f *fixture) { f.pool.Spec.Disruption.ConsolidateAfter = "24h" }, codes{}},
		"node annotated":     {func(f *fixture) { f.node.Node.Annotations = map[string]string{v1.AnnotationDoNotDisrupt: "true"} }, all(dnd)},
		"node with duration": {func(f *fixture) { f.node.Node.Annotations = map[string]string{v1.AnnotationDoNotDisrupt: "99h"} }, codes{}},
		"pod annotated":      {func(f *fixture) { f.protect("true") }, all(dnd)},
		"period running":     {func(f *fixture) { f.protect("25h") }, all(dnd)},
		"period over":        {func(f *fixture) { f.protect("24h") }, codes{}},
		"period not begun":   {func(f *fixture) { f.protect("1s"); f.pod.Status.StartTime = nil }, all(dnd)},
		"bad period":         {func(f *fixture) { f.protect("-1h"); f.pod.Status.StartTime = nil }, codes{}},
		"protected, ended":   {func(f *fixture) { f.protect("true"); f.pod.Status.Phase = corev1.PodSucceeded }, codes{}},
		"protected daemon": {func(f *fixture) {
			f.protect("true")
			f.pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet"}}
		}, all(dnd)},
		"grace period": {func(f *fixture) { f.protect("true"); f.node.Claim.Spec.TerminationGracePeriod = "1h" }, codes{dnd, "", dnd}},
		"grace period, class renamed": {func(f *fixture) {
			f.protect("true")
			f.node.Claim.Spec.TerminationGracePeriod, f.pool.Spec.Template.Spec.NodeClassRef.Name = "1h", "renamed"
		}, all(dnd)},
		"PDB spent":         {func(f *fixture) { f.pdb(0, cart) }, all(pdb)},
		"PDB with room":     {func(f *fixture) { f.pdb(1, cart) }, codes{}},
		"PDB of 0, surging": {func(f *fixture) { f.pdb(1, cart).Spec.MaxUnavailable = new(intstr.FromInt(0)) }, codes{pdb}},
		"PDB of 0, surging, pod stays": {func(f *fixture) {
			f.pdb(1, cart).Spec.MaxUnavailable, f.pod.Spec.Tolerations = new(intstr.FromInt(0)), []corev1.Toleration{{Operator: "Exists"}}
		}, codes{pdb}},
		"PDB of everything": {func(f *fixture) { f.pdb(0, nil) }, all(pdb)},
		"PDB of nothing":    {func(f *fixture) { f.pdb(0, nil).Spec.Selector = nil }, codes{}},
		"PDB of others":     {func(f *fixture) { f.pdb(0, map[string]string{"app": "till", "tier": "web"}) }, codes{}},
		"PDB elsewhere":     {func(f *fixture) { f.pdb(0, cart).Namespace = "other" }, codes{}},
		"two PDBs":          {func(f *fixture) { f.pdb(1, cart); f.pdb(1, nil) }, all(pdb)},
		"PDB, pod stays":    {func(f *fixture) { f.pdb(0, cart); f.pod.Spec.Tolerations = []corev1.Toleration{{Operator: "Exists"}} }, all(pdb)},
		"PDB spares pod":    {func(f *fixture) { f.pdb(1, cart); f.pod.Spec.Tolerations = []corev1.Toleration{{Operator: "Exists"}} }, codes{}},
		"PDB, pod unready": {func(f *fixture) {
			f.pdb(0, cart).Spec.UnhealthyPodEvictionPolicy, f.pod.Status.Conditions = new(policyv1.AlwaysAllow), nil
		}, codes{}},
		"Deployment rolls":  {func(f *fixture) { f.revisions("ReplicaSet", "pod-template-hash", noon) }, codes{ReasonRollout}},
		"StatefulSet rolls": {func(f *fixture) { f.revisions("StatefulSet", "controller-revision-hash", noon) }, codes{ReasonRollout}},
		"DaemonSet rolls":   {func(f *fixture) { f.revisions("DaemonSet", "controller-revision-hash", noon) }, codes{}},
		"lasting canary":    {func(f *fixture) { f.revisions("ReplicaSet", "pod-template-hash", noon.Add(-time.Hour)) }, codes{}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture()
			test.edit(f)
			var got codes
			for i, cause := range []Cause{Underutilized, Drifted, Expiring} {
				if blocker := f.rules().Node(&f.node, cause); blocker != nil {
					got[i] = blocker.Code
				}
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestOnlyAPDBThatCanNeverYieldMakesAPodStuck(t *testing.T) {
	for spec, want := range map[policyv1.PodDisruptionBudgetSpec]bool{
		{MaxUnavailable: new(intstr.FromInt(0))}:       true,
		{MaxUnavailable: new(intstr.FromString("0%"))}: true,
		{MinAvailable: new(intstr.FromString("100%"))}: true,
		{MinAvailable: new(intstr.FromInt(100))}:       false,
		{MaxUnavailable: new(intstr.FromInt(1))}:       false,
	} {
		f := newFixture()
		spec.Selector = &metav1.LabelSelector{}
		f.pdb(0, nil).Spec = spec
		if got := NewPDBs(f.pdbs).Stuck(f.pod, noon); got != want {
			t.Errorf("%v: stuck is %t", &spec, got)
		}
	}
}

func TestRotationIsStaggeredAndAheadOfTheDeadline(t *testing.T) {
	for lifetime, lead := range map[v1.Duration][2]time.Duration{
		"720h": {12 * time.Hour, 24 * time.Hour},
		"50h":  {150 * time.Minute, 5 * time.Hour},
		"1h":   {5 * time.Minute, 10 * time.Minute},
		"2m":   {time.Minute, time.Minute},
	} {
		f := newFixture()
		f.node.Claim.CreationTimestamp.Time, f.node.Claim.Spec.ExpireAfter = noon, lifetime
		distinct := map[time.Duration]bool{}
		for i := range 20 {
			f.node.Name = fmt.Sprint("web-", i)
			got := Expiry(f.node.Claim).Sub(f.rules().Rotation(&f.node))
			if distinct[got] = true; got < lead[0] || got > lead[1] {
				t.Errorf("%s: the lead is %s, want %v", lifetime, got, lead)
			}
		}
		if lead[0] != lead[1] && len(distinct) < 15 {
			t.Errorf("%s: 20 nodes rotate at only %d times", lifetime, len(distinct))
		}
	}
	f := newFixture()
	if f.node.Claim.Spec.ExpireAfter = v1.Never; !f.rules().Rotation(&f.node).IsZero() {
		t.Error("a node that never expires is rotated")
	}
}
