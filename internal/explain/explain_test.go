package explain

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/engine/model"
)

func TestTheSmallestChangeThatPlacesAPod(t *testing.T) {
	const tainted = "taints: [{key: team, value: ml, effect: NoSchedule}]"
	for name, test := range map[string]struct {
		objects []string
		want    [][]string
	}{
		"a GPU is never given up": {
			[]string{pool("main", "m5.large", "", "", ""), pod("web", "nvidia.com/gpu: 1", "", "nodeSelector: {karpenter.k8s.aws/instance-family: g4dn}")},
			[][]string{{"add g4dn.xlarge to the requirement on node.kubernetes.io/instance-type of pool main"}},
		},
		"a second obstacle behind the first": {
			[]string{pool("main", "g4dn.xlarge", "", "limits: {nvidia.com/gpu: 0, cpu: 100}", tainted), pod("web", "nvidia.com/gpu: 1", "", "")},
			[][]string{{"raise the nvidia.com/gpu limit of pool main from 0 to 1", "give the pod a toleration for team=ml:NoSchedule"}},
		},
		"either side may give way": {
			[]string{pool("main", "m5.large", "", "", ""), pod("web", "cpu: 3", "", "nodeSelector: {karpenter.k8s.aws/instance-family: m5}")},
			[][]string{{"add m5.xlarge to the requirement on node.kubernetes.io/instance-type of pool main"}, {"lower the pod's cpu request from 3 to 1930m"}},
		},
		"one change to a far pool beats two to the closest": {
			[]string{
				pool("close", "m5.large", "", "limits: {nodes: 0, memory: 1Gi}", ""), pool("far", "m5.large", "", "", tainted), pod("web", "cpu: 1", "", ""),
			},
			[][]string{{"give the pod a toleration for team=ml:NoSchedule"}},
		},
		"a limit that other waiting pods use up": {
			[]string{
				pool("main", "m5.large", "", "limits: {nodes: 1}", ""), pod("first", "cpu: 1500m", `creationTimestamp: "2026-07-09T00:00:00Z"`, ""),
				pod("web", "cpu: 1500m", `creationTimestamp: "2026-07-10T00:00:00Z"`, ""),
			},
			[][]string{
				{"raise the nodes limit of pool main from 1 to 2"},
				{"add t4g.xlarge to the requirement on node.kubernetes.io/instance-type of pool main"},
				{"lower the pod's cpu request from 1500m to 430m"},
			},
		},
		"a label that no pool gives, offered once": {
			[]string{pool("a", "m5.large", "", "", ""), pool("b", "c5.large", "", "", ""), pod("web", "cpu: 1", "",
				"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]}}}")},
			[][]string{{"remove disk from the pod's required node affinity"}},
		},
		"nothing helps": {[]string{pool("main", "m5.large", "", "", ""), pod("web", "example.com/dongle: 1", "", "")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			report, err := New(surveyOf(t, test.objects...)).Pod("shop", "web")
			if err != nil || report.Verdict != PodUnschedulable {
				t.Fatalf("got %+v, %v", report, err)
			}
			var got [][]string
			for _, fix := range report.Fixes {
				got = append(got, fix.Changes)
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// shop has five nodes whose pods would fit on one. One is empty, two are protected, and the budget lets one go at a time.
func shop(t *testing.T) *Cluster {
	const protected = `annotations: {karpenter.sh/do-not-disrupt: "true"}`
	return New(surveyOf(t,
		pool("main", "m5.large", "annotations: {joiner.dev/disruption-time-zone: Europe/Berlin}",
			`limits: {cpu: 20}, disruption: {consolidateAfter: 0s, budgets: [{nodes: "1", reasons: [Empty, Underutilized]}, {nodes: 20%, schedule: "0 9 * * fri,mon", duration: 8h}]}`, ""),
		node("a"), node("b"), node("c"), node("d"), node("e"),
		pod("web", "cpu: 1200m, memory: 1Gi", "", "nodeName: a"), pod("api", "cpu: 200m", "", "nodeName: b"),
		pod("job", "cpu: 200m", protected, "nodeName: c"), pod("db", "cpu: 200m", protected, "nodeName: d"),
		pod("gpu", "example.com/dongle: 1", "", ""), `---
{apiVersion: v1, kind: Event, metadata: {name: one}, source: {component: karpenter}, involvedObject: {kind: Node, name: old},
  reason: DisruptionTerminating, message: "Draining\e[2J\tit", lastTimestamp: "2026-07-10T11:55:00Z"}
`))
}

func TestTables(t *testing.T) {
	c := shop(t)
	requireTable := func(want string) func(Report, error) {
		return func(report Report, err error) {
			t.Helper()
			if got := tableOf(t, report, err); got != want {
				t.Errorf("got%s\nwant%s", got, want)
			}
		}
	}
	requireTable(`
The fleet has 5 nodes: $0.4800 an hour, $350.40 a month.
Requested by 4 pods: 18% of CPU and 2% of memory.
Left out: 1 node in no pool.

POOL  NODES  PODS  CPU  MEMORY  HOURLY   MONTHLY
main  5      4     18%  2%      $0.4800  $350.40

SAVINGS STILL OPEN           HOURLY   MONTHLY  OF COST
now                          $0.0960  $70.08   20%
without budgets              $0.2880  $210.24  60%
without budgets or blockers  $0.3840  $280.32  80%

VERDICT  REASON           NODES  HOURLY   FOR EXAMPLE
Stays    BudgetExhausted  2      $0.1920  a
Stays    DoNotDisrupt     2      $0.1920  c
Goes     Empty            1      $0.0960  e

Unschedulable:
  ReplicaSet shop/gpu (1 pod, such as shop/gpu)
    NodePool main has no instance type with example.com/dongle; no type of its class has any, so declare it in a NodeOverlay if a device plugin provides it
`)(c.Fleet(), nil)
	requireTable(`
NODE    POOL  INSTANCE TYPE  CAPACITY   PODS  CPU  MEMORY  HOURLY   VERDICT    REASON
system  -     -              -          0     -    -       -        Unmanaged  Unmanaged
a       main  m5.large       on-demand  1     60%  12%     $0.0960  Stays      BudgetExhausted
b       main  m5.large       on-demand  1     10%  0%      $0.0960  Stays      BudgetExhausted
c       main  m5.large       on-demand  1     10%  0%      $0.0960  Stays      DoNotDisrupt
d       main  m5.large       on-demand  1     10%  0%      $0.0960  Stays      DoNotDisrupt
e       main  m5.large       on-demand  0     0%   0%      $0.0960  Goes       Empty
`)(c.Nodes(), nil)
	requireTable(`
Pool main has 5 nodes: $0.4800 an hour, $350.40 a month.
Requested by 4 pods: 18% of CPU and 2% of memory.

RESOURCE  USED    LIMIT  SHARE
cpu       10      20     50%
memory    40.0Gi  none   -
nodes     5       none   -

VERDICT  REASON           NODES  HOURLY   FOR EXAMPLE
Stays    BudgetExhausted  2      $0.1920  a
Stays    DoNotDisrupt     2      $0.1920  c
Goes     Empty            1      $0.0960  e

Budget for Empty, Underutilized: 1 node may be disrupted now.
  FROM (Europe/Berlin)  TO                AT ONCE
  Fri Jul 10 14:00      Fri Jul 17 14:00  1

Budget for Drifted: 1 node may be disrupted now.
  FROM (Europe/Berlin)  TO                AT ONCE
  Fri Jul 10 14:00      Fri Jul 10 17:00  1
  Fri Jul 10 17:00      Mon Jul 13 09:00  no limit
  Mon Jul 13 09:00      Mon Jul 13 17:00  1
  Mon Jul 13 17:00      Fri Jul 17 09:00  no limit
  Fri Jul 17 09:00      Fri Jul 17 14:00  1

Mind that:
  no budget limits Drifted for 152 hours of the week, when all nodes may be drained at once; add a budget with no schedule, or name the allowed times in the joiner.dev/disruption-windows annotation
`)(c.Pool("main"))
	requireTable(`
Node c stays:
  DoNotDisrupt: pod shop/job is annotated karpenter.sh/do-not-disrupt=true; remove the annotation or wait for the pod to end

Once nothing blocks it, removing it evicts 1 pod and saves $0.0960 an hour, $70.08 a month.
  To d: shop/job

Machine:    on-demand m5.large in us-east-1a of pool main, at $0.0960 an hour
Claim:      claim-c
Requested:  10% of CPU and 0% of memory, by 1 pod
Expires:    2026-08-08 00:00 UTC; replaced from 2026-08-07 02:57 UTC
`)(c.Node("claim-c"))
	requireTable(`
Node old is gone.

The controller's latest events:
  5m0s ago  DisruptionTerminating  Draining [2J it
`)(c.Node("old"))
	requireTable(`
Pod shop/job has a node: it is Running on c.

It keeps its node from being removed:
  DoNotDisrupt: pod shop/job is annotated karpenter.sh/do-not-disrupt=true; remove the annotation or wait for the pod to end

Workload:  ReplicaSet shop/job
Requests:  200m cpu
`)(c.Pod("shop", "job"))
}

func TestADrainSaysWhatHoldsIt(t *testing.T) {
	s := surveyOf(t, pool("main", "m5.large", "", "", ""), node("a"), pod("db", "cpu: 1", `annotations: {karpenter.sh/do-not-disrupt: "true"}`, "nodeName: a"))
	s.Claims[0].DeletionTimestamp = &s.Claims[0].CreationTimestamp
	report, err := New(s).Node("a")
	if err != nil || report.Verdict != NodeLeaving || len(report.Blockers) != 2 || !strings.Contains(report.Blockers[1].Message, "shop/db") {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestANodeWhosePodAwaitsItsSuccessorIsNotEmpty(t *testing.T) {
	s := surveyOf(t, pool("main", "m5.large", "", "", ""), node("a"), pod("web", "cpu: 1", `labels: {joiner.dev/detached: abc}`, "nodeName: a"))
	report, err := New(s).Node("a")
	if err != nil || report.Verdict != NodeLeaving || !strings.Contains(report.Blockers[0].Message, "shop/web still serves") {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestAnEmptyNodeStaysForThePodsThatFitOnIt(t *testing.T) {
	c := New(surveyOf(t, pool("main", "m5.large", "", "", ""), node("a"), pod("web", "cpu: 1", "", "")))
	if report, err := c.Node("a"); err != nil || report.reason() != "PodsExpected" {
		t.Errorf("got %+v, %v", report, err)
	}
	if savings := c.Fleet().Savings; savings != (Savings{}) {
		t.Errorf("got %+v", savings)
	}
}

func TestANodeNearItsExpiryIsReplaced(t *testing.T) {
	s := surveyOf(t, pool("main", "m5.large", "", "", ""), node("a"), pod("web", "cpu: 1", "", "nodeName: a"))
	s.Claims[0].Spec.ExpireAfter = "37h"
	if report, err := New(s).Node("a"); err != nil || report.Verdict != NodeGoes || report.Method != "Expiring" || report.Move.Arrivals[0].New == nil {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestADeletedPoolsNodeGoesToAnotherPool(t *testing.T) {
	s := surveyOf(t, pool("main", "m5.large", `uid: main, deletionTimestamp: "2026-07-10T11:00:00Z"`, "", ""), pool("next", "c5.large", "", "", ""),
		node("a"), pod("web", "cpu: 1", "", "nodeName: a"))
	s.Claims[0].OwnerReferences = []metav1.OwnerReference{{UID: "main"}}
	report, err := New(s).Node("a")
	if got := tableOf(t, report, err); !strings.Contains(got, "will be removed, because its pool is being removed") || !strings.Contains(got, "of pool next") {
		t.Error(got)
	}
}

func TestAPoolSaysWhyItsLimitsCountFewerNodesThanItHas(t *testing.T) {
	s := surveyOf(t, pool("main", "m5.large", "", "", ""), node("a"), node("b"))
	s.Claims[0].DeletionTimestamp = &metav1.Time{Time: s.Now}
	report, err := New(s).Pool("main")
	if got := tableOf(t, report, err); !strings.Contains(got, "Nodes that are being removed do not count against the limits.") {
		t.Error(got)
	}
}

func TestADaemonSetPodWithNoRoomIsInTheSummary(t *testing.T) {
	tied := func(name, node string) string {
		return strings.Replace(pod(name, "cpu: 1", ofDaemonSet, `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {
  nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [`+node+`]}]}]}}}`), "reason: Unschedulable", "reason: Unschedulable, message: 1 Insufficient cpu.", 1)
	}
	c := New(surveyOf(t, pool("main", "m5.large", "", "", ""), node("a"), pod("web", "cpu: 1900m", "", "nodeName: a"), tied("agent-a", "a"), tied("agent-old", "gone")))
	const want = `
Unschedulable:
  DaemonSet shop/agent (1 pod, such as shop/agent-a)
    it can run only on a, which has no room for it (the scheduler says: 1 Insufficient cpu); free room there, or raise its priority so that it preempts other pods
`
	if got := tableOf(t, c.Fleet(), nil); !strings.HasSuffix(got, want) {
		t.Error(got)
	}
}

func TestASteeredNodeSaysSoAndWhy(t *testing.T) {
	const theirs = `annotations: {controller.kubernetes.io/pod-deletion-cost: "-3"}`
	for _, test := range []struct {
		taints int
		cost   int32
		want   string
	}{
		{8, 0, "New pods prefer other nodes (8 of 8 joiner.dev/avoid taints), because its pool could do without it"},
		{1, -4, "among the next that its pool would give up. Joiner has set the deletion cost of 1 pod here"},
		{0, -4, "Steering:   Joiner has set"},
		{0, 0, ""},
	} {
		s := surveyOf(t, pool("main", "m5.large", "", "", ""), node("a"), pod("web", "cpu: 1", "", "nodeName: a"), pod("api", "cpu: 100m", theirs, "nodeName: a"))
		model.SetAvoidance(s.Nodes[1], test.taints)
		model.SetDeletionCost(s.Pods[0], test.cost)
		report, err := New(s).Node("a")
		got, listed := tableOf(t, report, err), tableOf(t, New(s).Nodes(), nil)
		if steered := test.want != ""; !strings.Contains(got, test.want) || strings.Contains(got, "Steering") != steered || strings.Contains(listed, "Steering") != steered {
			t.Errorf("want %q, got%s%s", test.want, got, listed)
		}
	}
}

func TestAWrongNameGetsAHint(t *testing.T) {
	c := shop(t)
	failure := func(_ Report, err error) string { return fmt.Sprint(err) }
	for want, got := range map[string]string{
		"did you mean main?":      failure(c.Pool("mian")),
		"did you mean shop/web?":  failure(c.Pod("shop", "weeb")),
		"add -n shop":             failure(c.Pod("default", "web")),
		"kubectl get nodes lists": failure(c.Node("ip-10-0-0-1.ec2.internal")),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

// BenchmarkThousandNodes has 20 pods on each node, a tenth of the nodes protected, and one pod without a place.
func BenchmarkThousandNodes(b *testing.B) {
	objects := []string{pool("main", "m5.large, m5.xlarge, m5.2xlarge, c5.2xlarge", "", "", ""), pod("huge", "cpu: 12", "", "")}
	for i := range 1000 {
		name := fmt.Sprint("n", i)
		objects = append(objects, node(name))
		for j := range 20 {
			metadata := fmt.Sprintf(`annotations: {karpenter.sh/do-not-disrupt: "%t"}`, i%10 == 0 && j == 0)
			objects = append(objects, pod(fmt.Sprint(name, "-", j), fmt.Sprintf("cpu: %dm, memory: 128Mi", 20+10*(i%7)), metadata, "nodeName: "+name))
		}
	}
	s := surveyOf(b, objects...)
	for name, ask := range map[string]func(*Cluster) (Report, error){
		"fleet": func(c *Cluster) (Report, error) { return c.Fleet(), nil },
		"node":  func(c *Cluster) (Report, error) { return c.Node("n0") },
		"pod":   func(c *Cluster) (Report, error) { return c.Pod("shop", "huge") },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := ask(New(s)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
