package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/bufferv1beta1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
)

const controllerUser = "system:serviceaccount:kube-system:karpenter"

type reason struct{ Code, Message string }

// explanation has the fields of joiner explain's JSON that these tests read.
type explanation struct {
	Verdict, Method string
	Reason          reason
	Blockers        []reason
	Fixes           []struct{ Changes []string }
	Move            struct {
		When         string
		HourlySaving float64
	}
}

// explains waits for an answer whose summary matches the pattern. It asks with the controller's own access, which in
// observe mode is read-only.
func (s *scenario) explains(pattern string, args ...string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("joiner explain %s to match %q", strings.Join(args, " "), pattern), func() error {
		out, err := s.Command(s.t, "", "joiner", slices.Concat([]string{"explain", "-o", "json", "-n", s.name, "--as", controllerUser}, args)...).CombinedOutput()
		var e explanation
		if err := errors.Join(err, json.Unmarshal(out, &e)); err != nil {
			s.t.Fatalf("%v\n%s", err, out)
		}
		summary := fmt.Sprint(e.Verdict, " ", e.Method, " ", e.Blockers, " ", e.Move)
		if args[0] == "pod" {
			summary = fmt.Sprint(e.Verdict, " ", e.Reason, " ", e.Fixes)
		}
		if !regexp.MustCompile(pattern).MatchString(summary) {
			return fmt.Errorf("it says %s", summary)
		}
		return nil
	})
}

// oversized is a scenario with one small pod on an m5.2xlarge, which an m5.large would hold for $0.288 an hour less.
type oversized struct {
	*scenario
	pool  *v1.NodePool
	web   *appsv1.Deployment
	claim *v1.NodeClaim
}

func newOversized(t *testing.T, c *cluster, capacityType string) *oversized {
	o := &oversized{scenario: c.scenario(t)}
	o.pool = o.scenario.pool("main", requiring(corev1.LabelInstanceTypeStable, "m5.2xlarge"), requiring(v1.LabelCapacityType, capacityType))
	o.web = o.deploy("web", 1, "500m", "1Gi")
	return o
}

func (o *oversized) allowSmaller() {
	o.awaitRunning(1)
	o.claim = o.awaitClaim(v1.ConditionReady, v1.ConditionReady)
	o.patch(o.pool, `{"spec":{"template":{"spec":{"requirements":[{"key":%q,"operator":"In","values":["m5.large","m5.2xlarge"]},{"key":%q,"operator":"In","values":[%q]}]}}}}`,
		corev1.LabelInstanceTypeStable, v1.LabelCapacityType, o.claim.Labels[v1.LabelCapacityType])
}

func (o *oversized) nodeIs(pattern string, flags ...string) {
	o.t.Helper()
	o.explains(pattern, append([]string{"node", o.claim.Status.NodeName}, flags...)...)
}

// TestOperating pauses the controller once it has made some nodes. The cluster then holds still for each explanation,
// while the observer has more and more that it would like to do.
func TestOperating(t *testing.T) {
	c := private(t, sandbox.Options{Audit: true}, "node_pools = {}")
	onDemand, spot, static, starting := newOversized(t, c, v1.CapacityTypeOnDemand), newOversized(t, c, v1.CapacityTypeSpot), c.scenario(t), c.scenario(t)
	staticPool := static.pool("fixed", onLargeNodes, disrupting(v1.Disruption{ConsolidateAfter: "0s", Budgets: []v1.Budget{{Nodes: "0"}}}), func(pool *v1.NodePool) { pool.Spec.Replicas = new(int64(1)) })
	starting.pool("slow", onLargeNodes, func(pool *v1.NodePool) {
		pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: "example.com/agent", Effect: corev1.TaintEffectNoSchedule}}
	})
	starting.deploy("web", 1, "1", "1Gi")
	t.Run("Metrics", func(t *testing.T) { everyNamedMetricIsServed(t, c) })

	onDemand.allowSmaller()
	spot.allowSmaller()
	fixed := static.awaitClaim(v1.ConditionReady, v1.ConditionReady).Name
	static.explains(`^Stays Empty \[\{ConsolidationOff .*fixed number of nodes`, "node", fixed)
	static.patch(staticPool, relabel)
	static.explains(`^Stays Drifted \[\{BudgetExhausted .*allows no disruption for the reason Drifted\}\] \{IfUnblocked`, "node", fixed)

	paused := c.pause(t)
	before := c.AWS.Instances()

	static.patch(staticPool, `{"spec":{"disruption":{"budgets":[{"nodes":"1"}]}}}`)
	static.explains(`^Goes Drifted \[\] \{Now`, "node", fixed)
	static.patch(staticPool, `{"spec":{"limits":{"nodes":"1"}}}`)
	static.explains(`^Stays Drifted \[\{NoReplacement .*terminate-first`, "node", fixed)
	starting.explains(`^Starting .*NotInitialized .*example.com/agent`, "node", starting.claims()[0].Name)
	starting.explains(`^Planned \{NodeStarting .*example.com/agent`, "pod", starting.pods()[0].Name)
	abandoned := starting.claims()[0]
	must(t, c.kube.Delete(t.Context(), &abandoned))
	starting.explains(`^Leaving +\[\{AlreadyRemoving `, "node", abandoned.Name)
	static.explains(`^Unmanaged `, "node", strings.TrimSpace(c.Kubectl(t, "", "get", "nodes", "-l", "!"+v1.LabelNodePool, "-o", "jsonpath={.items[0].metadata.name}")))
	spot.patch(spot.pool, `{"spec":{"disruption":{"consolidateAfter":"0s"}}}`)
	// The sandbox's spot prices are 30% to 45% of on-demand.
	spot.nodeIs(`^Stays Underutilized \[\{SpotToSpotNotAllowed .*\{IfDeleted 0\.(0[89]|1[0-3])\d*\}`)
	must(t, c.AWS.InterruptSpot(awssim.Interruption{InstanceID: spot.instanceID(*spot.claim), NoticeSeconds: 3600}))
	onDemand.explainsEachBlocker()
	explainsEachWaitingPod(c.scenario(t))

	for _, words := range [][]string{{"would disrupt node(s)", onDemand.claim.Name}, {"would create nodeclaim"}, {"would publish event", "FailedScheduling"}} {
		eventually(t, fmt.Sprintf("the observer to log %q", words), func() error {
			if len(c.logLines(words...)) == 0 {
				return errors.New("it has not")
			}
			return nil
		})
	}
	c.requireNoWrites(t, paused)
	if after := c.AWS.Instances(); len(after) != len(before) {
		t.Errorf("there were %d instances at the pause, and are now %d", len(before), len(after))
	}

	// What came up during the pause is done after it.
	c.apply(t, "node_pools = {}")
	onDemand.awaitGone(*onDemand.claim)
	spot.awaitGone(*spot.claim)
	spot.explains(`^Gone `, "node", spot.claim.Name)
}

// pause returns a time from which only an observer has run.
func (c *cluster) pause(t *testing.T) time.Time {
	c.apply(t, `
  node_pools = {}
  controller = { mode = "observe" }`)
	eventually(t, "one observer to be left", func() error {
		processes := c.Controllers.Processes()
		if len(processes) != 1 {
			return fmt.Errorf("%d controllers run", len(processes))
		}
		if text, err := c.Controllers.Scrape(t.Context(), processes[0].Pod); !strings.Contains(text, "joiner_observe_mode 1") {
			return fmt.Errorf("%s does not observe: %w", processes[0].Pod, err)
		}
		return nil
	})
	c.AWS.ResetCalls()
	return time.Now()
}

// requireNoWrites counts attempts too, which the observer's RBAC would have refused.
func (c *cluster) requireNoWrites(t *testing.T, since time.Time) {
	requests, err := c.Requests()
	must(t, err)
	var earlierWrites, explainReads int
	for _, request := range requests {
		reads, explains := slices.Contains([]string{"get", "list", "watch"}, request.Verb), strings.HasPrefix(request.UserAgent, "joiner-explain/")
		switch {
		case reads && explains:
			explainReads++
		case reads:
		case explains, request.User == controllerUser && request.Time.After(since):
			t.Errorf("a write: %+v", request)
		case request.User == controllerUser:
			earlierWrites++
		}
	}
	if earlierWrites == 0 || explainReads == 0 {
		t.Errorf("the audit log cannot be whole: it has %d writes by earlier leaders, and %d reads by joiner explain", earlierWrites, explainReads)
	}
	for _, call := range c.AWS.Calls() {
		if call.Principal != "events.amazonaws.com" && !call.Reads() {
			t.Errorf("%s called %s", call.Principal, call.Action)
		}
	}
	for _, line := range c.logLines("observe mode makes no writes") {
		t.Errorf("a write was stopped only at the last moment: %s", line)
	}
	t.Logf("no write in %s; before that, the leaders made %d", time.Since(since).Round(time.Second), earlierWrites)
}

func (o *oversized) explainsEachBlocker() {
	const stays, unblocked = `^Stays Underutilized \[\{`, `.*\{IfUnblocked 0.288\}`
	disruption := func(fields string) { o.patch(o.pool, `{"spec":{"disruption":{%s}}}`, fields) }
	annotate := func(key, value string) {
		o.patch(o.pool, `{"metadata":{"annotations":{"joiner.dev/%s":%s}}}`, key, value)
	}

	o.nodeIs(stays + `ConsolidationOff .*consolidateAfter: Never` + unblocked)
	disruption(`"consolidateAfter":"1h","consolidationPolicy":"WhenEmpty"`)
	o.nodeIs(stays + `ConsolidationOff .*WhenEmpty` + unblocked)
	disruption(`"consolidationPolicy":"WhenEmptyOrUnderutilized"`)
	o.nodeIs(stays + `RecentPodActivity ` + unblocked)
	disruption(`"consolidateAfter":"0s"`)
	o.nodeIs(`^Goes Underutilized \[\] \{Now 0.288\}`)

	node, pod := o.nodes()[0], o.pods()[0]
	pdb := o.guard("web", 0)
	o.nodeIs(stays + `PodDisruptionBudget .*can never allow` + unblocked)
	o.patch(&node, protect, `"true"`)
	o.patch(&pod, protect, `"1h"`)
	o.nodeIs(stays + `DoNotDisrupt the node is annotated.*\{DoNotDisrupt pod .*protects it until.*\{PodDisruptionBudget ` + unblocked)
	o.patch(&node, protect, "null")
	o.patch(&pod, protect, "null")
	must(o.t, o.kube.Delete(o.t.Context(), pdb))

	disruption(`"budgets":[{"nodes":"0","schedule":"* * * * *","duration":"1h","reasons":["Underutilized"]}]`)
	o.nodeIs(stays + `BudgetExhausted .*while its schedule is active` + unblocked)
	disruption(`"budgets":[{"nodes":"1"}]`)
	for _, test := range [][3]string{
		{"disruption-windows", `"0 0 29 2 * for 1s"`, `BudgetExhausted .*outside the times`},
		{"disruptions-per-hour", `"0"`, `BudgetExhausted .*disruptions-per-hour=0`},
		{"disruption-time-zone", `"Mars/Olympus"`, `InvalidDisruptionPolicy .*Mars/Olympus`},
	} {
		annotate(test[0], test[1])
		o.nodeIs(stays + test[2] + unblocked)
		annotate(test[0], "null")
	}

	o.patch(o.pool, `{"spec":{"limits":{"cpu":"1"}}}`)
	o.nodeIs(stays + `PodsDoNotFit .*limit of 1 cpu`)
	o.patch(o.pool, `{"spec":{"limits":null}}`)
	for price, pattern := range map[float64]string{0.383: `SavingTooSmall .*\{IfDeleted 0.001\}`, 0.5: `NothingCheaper .*\{IfDeleted 0\}`} {
		table := filepath.Join(o.t.TempDir(), "prices.json")
		must(o.t, os.WriteFile(table, fmt.Appendf(nil, `{"date": "2026-07-06", "onDemand": {"m5.large": %v}}`, price), 0o600))
		o.nodeIs(stays+pattern, "--price-table", table)
	}
	o.patch(&node, `{"metadata":{"labels":{%q:"m99.large"}}}`, corev1.LabelInstanceTypeStable)
	o.nodeIs(stays + `Unpriced `)
	o.patch(&node, `{"metadata":{"labels":{%q:"m5.2xlarge"}}}`, corev1.LabelInstanceTypeStable)

	o.patch(o.web, `{"spec":{"template":{"metadata":{"annotations":{"sandbox.joiner.dev/never-ready":"true"}}}}}`)
	o.nodeIs(stays + `RolloutInProgress Deployment `)
	buffer := &bufferv1beta1.CapacityBuffer{
		ObjectMeta: metav1.ObjectMeta{Namespace: o.name, Name: "spare"},
		Spec:       bufferv1beta1.CapacityBufferSpec{ScalableRef: &bufferv1beta1.ScalableRef{Kind: "Deployment", Name: o.web.Name}, Replicas: new(int32(1))},
	}
	o.create(buffer)
	o.scale(o.web, 0)
	o.nodeIs(`^Stays Empty \[\{HeldForBuffer `)
	must(o.t, o.kube.Delete(o.t.Context(), buffer))
	o.nodeIs(`^Goes Empty \[\] \{Now 0.386192\}`)

	// No scheduler runs under this name, so the pod waits although the node has room.
	late := o.barePod("late", "500m", "1Gi", func(pod *corev1.PodSpec) { pod.SchedulerName = "absent" })
	late.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	must(o.t, o.kube.Status().Update(o.t.Context(), late))
	o.nodeIs(`^Stays Empty \[\{PodsExpected `)
	must(o.t, o.kube.Delete(o.t.Context(), late))
}

func explainsEachWaitingPod(s *scenario) {
	// No controller reports on this pool, so it is not waited for.
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: s.name, Labels: s.own()}}
	pool.Spec.Template = v1.NodeClaimTemplate{Metadata: v1.TemplateMetadata{Labels: s.own()}, Spec: v1.NodeClaimTemplateSpec{
		NodeClassRef: v1.EC2NodeClassRef("default"), Taints: []corev1.Taint{{Key: scenarioKey, Value: s.name, Effect: corev1.TaintEffectNoSchedule}},
	}}
	pool.Spec.Disruption.ConsolidateAfter = v1.Never
	requiring(corev1.LabelInstanceTypeStable, "m5.large", "m5.4xlarge")(pool)
	limited(corev1.ResourceCPU, "4")(pool)
	port := func(pod *corev1.PodSpec) {
		pod.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 9100, HostPort: 9100}}
	}
	s.create(pool)
	s.daemon("agent", port)

	const stuck = `^Unschedulable \{`
	tests := []struct {
		name, cpu string
		edit      func(*corev1.PodSpec)
		pattern   string
	}{
		{"fits", "1", func(*corev1.PodSpec) {}, `^Planned \{NeedsNode .*m5.large`},
		{"taint", "100m", func(pod *corev1.PodSpec) { pod.Tolerations = nil }, stuck + `UntoleratedTaint .*\[\{\[give the pod a toleration for ` + scenarioKey + "=" + s.name},
		{"selector", "100m", func(pod *corev1.PodSpec) { pod.NodeSelector[corev1.LabelInstanceTypeStable] = "c5.large" }, stuck + `IncompatibleRequirements .*\[\{\[add c5.large to the requirement`},
		{"limit", "8", func(*corev1.PodSpec) {}, stuck + `LimitReached .*\[\{\[raise the cpu limit of pool \S+ from 4 to 16\]`},
		{"size", "999", func(*corev1.PodSpec) {}, stuck + `InsufficientResources .*\[\{\[lower the pod's cpu request from 999 to 1920m\]`},
		{"port", "100m", port, stuck + `HostPortConflict .*\[\{\[give the pod other host ports`},
		{"affinity", "100m", func(pod *corev1.PodSpec) {
			pod.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: app("absent")}},
			}}
		}, stuck + `TopologyUnsatisfiable .*\[\{\[remove the pod's required pod affinity`},
		{"volume", "100m", func(pod *corev1.PodSpec) {
			pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "absent"}}}}
		}, stuck + `UnusableVolume .*absent.*\[\]$`},
		{"gate", "100m", func(pod *corev1.PodSpec) {
			pod.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/quota"}}
		}, `^Ignored \{SchedulingGated .*example.com/quota`},
	}
	for _, test := range tests {
		s.barePod(test.name, test.cpu, "100Mi", test.edit)
	}
	for _, test := range tests {
		s.explains(test.pattern, "pod", test.name)
	}

	snapshot := filepath.Join(s.t.TempDir(), "snapshot.json")
	for _, subject := range [][]string{{}, {"pod", s.name + "/selector"}} {
		live := s.Run(s.t, "", "joiner", slices.Concat([]string{"explain", "--save", snapshot}, subject)...)
		if replayed := s.Run(s.t, "", "joiner", slices.Concat([]string{"explain", "-f", snapshot}, subject)...); replayed != live || !strings.Contains(live, "carries out none of this") {
			s.t.Errorf("the cluster gave\n%s\nand its snapshot\n%s", live, replayed)
		}
	}
}
