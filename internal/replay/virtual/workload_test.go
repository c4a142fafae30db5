package virtual

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAReplicaSetScalesDownInKubernetesOrder(t *testing.T) {
	on := func(node string, replicas int, annotations ...string) string {
		return fmt.Sprintf("ReplicaSet web {replicas: %d, template: {%s, spec: {nodeSelector: {kubernetes.io/hostname: %s}}}}", replicas, behaves("1", annotations...), node)
	}
	const cheap = "controller.kubernetes.io/pod-deletion-cost: -5"
	// A ReplicaSet keeps the pods of its earlier templates. Each is applied a minute after the last.
	for name, test := range map[string]struct {
		steps []string
		want  string
	}{
		"no node before not ready":        {[]string{on("absent", 1), on("a", 2, "never-ready: true"), on("a", 1)}, "a: web"},
		"not ready before a low cost":     {[]string{on("a", 1, "never-ready: true"), on("b", 2, cheap), on("a", 1)}, "b: web"},
		"a low cost before a shared node": {[]string{on("a", 1, cheap), on("b", 3), on("a", 2)}, "b: web*2"},
		"a shared node before youth":      {[]string{on("a", 2), on("b", 3), on("a", 2)}, "a: web; b: web"},
		"the youngest":                    {[]string{on("a", 1), on("a", 1), on("b", 2), on("a", 1)}, "a: web"},
		"nodes are ranked only once":      {[]string{on("a", 3), on("b", 5), on("a", 2)}, "b: web*2"},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKubernetes(t, "a c.8", "b c.8")
			for _, step := range test.steps {
				k.apply(step)
				k.wait(time.Minute)
			}
			k.wantPlaces(test.want)
		})
	}
}

func deploymentOf(replicas int, settings, metadata string) string {
	return fmt.Sprintf("Deployment web {replicas: %d, template: {%s}, %s}", replicas, metadata, settings)
}

func rolling(bounds string) string { return "strategy: {rollingUpdate: {" + bounds + "}}" }

func TestARollingUpdateKeepsToItsBounds(t *testing.T) {
	for _, test := range []struct {
		replicas    int
		bounds      string
		most, least int
	}{
		{10, "", 13, 8},
		{1, "", 2, 1},
		{10, "maxSurge: 0, maxUnavailable: 1", 10, 9},
		{10, "maxSurge: 1, maxUnavailable: 0", 11, 10},
		{10, "maxSurge: 100%, maxUnavailable: 0", 20, 10},
		{10, "maxSurge: 0, maxUnavailable: 5%", 10, 9},
		{4, "maxSurge: 0, maxUnavailable: 100%", 4, 0},
	} {
		t.Run(fmt.Sprint(test.replicas, " ", test.bounds), func(t *testing.T) {
			k := newKubernetes(t, "a c.16", "b c.16")
			k.apply(deploymentOf(test.replicas, rolling(test.bounds), behaves("1")), deploymentOf(test.replicas, rolling(test.bounds), behaves("2", "start-seconds: 10")))
			most, least := 0, test.replicas
			for range 120 {
				most, least = max(most, len(k.running(ofApp("web")))), min(least, len(k.running(func(p *pod) bool { return p.ready })))
				k.wait(time.Second)
			}
			k.want("the most pods", most, test.most)
			k.want("the fewest ready", least, test.least)
			k.want("the end", k.revisions(), fmt.Sprint("2:", test.replicas))
		})
	}
}

func TestDeployments(t *testing.T) {
	stuck, bounds := behaves("2", "never-ready: true"), rolling("maxSurge: 3, maxUnavailable: 2")
	const recreate = "strategy: {type: Recreate}"
	for name, test := range map[string]struct {
		steps []string
		want  string
	}{
		"a rollout of pods that never get ready stops": {[]string{deploymentOf(10, bounds, behaves("1")), deploymentOf(10, bounds, stuck)}, "0s 1:8 2:5"},
		"a stuck rollout grows in proportion":          {[]string{deploymentOf(10, bounds, behaves("1")), deploymentOf(10, bounds, stuck), deploymentOf(15, bounds, stuck)}, "0s 1:11 2:7"},
		"a stuck rollout shrinks":                      {[]string{deploymentOf(10, bounds, behaves("1")), deploymentOf(10, bounds, stuck), deploymentOf(5, bounds, stuck)}, "0s 1:3 2:5"},
		"a stuck rollout scales to nothing":            {[]string{deploymentOf(10, bounds, behaves("1")), deploymentOf(10, bounds, stuck), deploymentOf(0, bounds, stuck)}, "0s"},
		"a rollback takes up the old pods":             {[]string{deploymentOf(10, bounds, behaves("1", "start-seconds: 0.5")), deploymentOf(10, bounds, stuck), deploymentOf(10, bounds, behaves("1", "start-seconds: 0.5"))}, "0s 1:10"},
		"a third revision replaces a stuck one":        {[]string{deploymentOf(10, bounds, behaves("1")), deploymentOf(10, bounds, stuck), deploymentOf(10, bounds, behaves("3"))}, "0s 3:10"},
		"minReadySeconds paces a rollout":              {[]string{deploymentOf(2, "", behaves("1")), deploymentOf(2, "minReadySeconds: 10", behaves("2"))}, "0s 1:2 2:1, 10s 1:1 2:2, 20s 2:2"},
		"a paused one scales and does not roll":        {[]string{deploymentOf(2, "", behaves("1")), deploymentOf(4, "paused: true", behaves("2"))}, "0s 1:4"},
		"Recreate waits for the old pods to end":       {[]string{deploymentOf(3, recreate, behaves("1", "shutdown-seconds: 20")), deploymentOf(3, recreate, behaves("2"))}, "0s, 20s 2:3"},
		"a grace period cuts a shutdown short":         {[]string{deploymentOf(3, recreate, behaves("1", "shutdown-seconds: 500")), deploymentOf(3, recreate, behaves("2"))}, "0s, 30s 2:3"},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKubernetes(t, "a c.16", "b c.16")
			k.apply(test.steps...)
			k.want("the revisions", k.trace(60, k.revisions), test.want)
		})
	}
}

func TestStatefulSets(t *testing.T) {
	set := func(replicas int, revision, settings string) string {
		return fmt.Sprintf("StatefulSet db {replicas: %d, template: {%s}, %s}", replicas, behaves(revision, "start-seconds: 10", "shutdown-seconds: 5"), settings)
	}
	const parallel = "podManagementPolicy: Parallel"
	// Each pod shows as its ordinal and revision.
	for name, test := range map[string]struct{ before, after, want string }{
		"pods start in order":        {set(0, "a", ""), set(3, "a", ""), "0s 0a, 10s 0a 1a, 20s 0a 1a 2a"},
		"pods stop in reverse order": {set(3, "a", ""), set(0, "a", ""), "0s 0a 1a, 5s 0a, 10s"},
		"Parallel starts all":        {set(0, "a", parallel), set(3, "a", parallel), "0s 0a 1a 2a"},
		"Parallel stops all":         {set(3, "a", parallel), set(1, "a", parallel), "0s 0a"},
		"ordinals may start later":   {set(0, "a", parallel), set(2, "a", parallel+", ordinals: {start: 5}"), "0s 5a 6a"},
		"an update goes one by one":  {set(2, "a", parallel), set(2, "b", parallel), "0s 0a, 5s 0a 1b, 15s 1b, 20s 0b 1b"},
		"a partition holds it":       {set(2, "a", ""), set(2, "b", "updateStrategy: {rollingUpdate: {partition: 1}}"), "0s 0a, 5s 0a 1b"},
		"OnDelete updates none":      {set(2, "a", ""), set(2, "b", "updateStrategy: {type: OnDelete}"), "0s 0a 1a"},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKubernetes(t, "a c.16")
			k.apply(test.before)
			k.wait(time.Minute)
			k.apply(test.after)
			k.want("the pods", k.trace(60, func() string {
				var names []string
				for _, p := range k.running(ofApp("db")) {
					names = append(names, strings.TrimPrefix(p.Name, "db-")+p.Labels["revision"])
				}
				return strings.Join(names, " ")
			}), test.want)
		})
	}
}

func TestOnlyAStatefulSetWaitsForAnEvictedPodToEnd(t *testing.T) {
	for kind, want := range map[string]string{"StatefulSet": "0s, 21s 1:1", "Deployment": "0s 1:1"} {
		k := newKubernetes(t, "a c.16")
		k.apply(kind + " web {template: {" + behaves("1", "shutdown-seconds: 20") + "}}")
		k.must(k.evict(k.running(ofApp("web"))[0]))
		k.settle()
		k.want(kind, k.trace(30, k.revisions), want)
		k.want("evictions and outages", [2]int{k.totals.Evictions, k.totals.Outages}, [2]int{1, 1})
	}
}

func jobOf(seconds int, settings string) string {
	return fmt.Sprintf("Job batch {template: {%s}, %s}", behaves("1", fmt.Sprint("run-seconds: ", seconds)), settings)
}

func TestJobs(t *testing.T) {
	for settings, want := range map[string]string{
		"":                               "0s 1:1, 10s",
		"completions: 5, parallelism: 2": "0s 1:2, 20s 1:1, 30s",
		"completions: 2, parallelism: 5": "0s 1:2, 10s",
		"parallelism: 3":                 "0s 1:3, 10s",
		"suspend: true":                  "0s",
		"completions: 5, activeDeadlineSeconds: 15": "0s 1:1, 14s",
	} {
		k := newKubernetes(t, "a c.16")
		k.apply(jobOf(10, settings))
		k.want(settings, k.trace(60, k.revisions), want)
	}
}

// retries evicts the Job's pod whenever it has one, and returns how long each successor took.
func (k kubernetes) retries(evictions int) string {
	var waits []string
	for range evictions {
		k.must(k.evict(k.running(ofApp("batch"))[0]))
		k.settle()
		from := k.now
		for len(k.running(ofApp("batch"))) == 0 {
			if k.wait(time.Second); k.now.Sub(from) > time.Hour {
				return strings.Join(append(waits, "never"), " ")
			}
		}
		waits = append(waits, k.now.Sub(from).String())
	}
	return strings.Join(waits, " ")
}

func TestAJobBacksOffFromEvictions(t *testing.T) {
	for settings, want := range map[string]string{
		"":                "10s 20s 40s 1m20s 2m40s 5m20s never",
		"backoffLimit: 0": "never",
		"backoffLimit: 9": "10s 20s 40s 1m20s 2m40s 5m20s 10m0s 10m0s",
		"backoffLimit: 0, podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}": "10s 20s 40s 1m20s 2m40s 5m20s 10m0s 10m0s",
		"podFailurePolicy: {rules: [{action: FailJob, onPodConditions: [{type: DisruptionTarget}]}]}":                 "never",
	} {
		k := newKubernetes(t, "a c.16")
		k.apply(jobOf(100, settings))
		k.want(settings, k.retries(8), want)
	}
}

func TestASuccessResetsAJobsBackOff(t *testing.T) {
	k := newKubernetes(t, "a c.16")
	k.apply(jobOf(100, "completions: 2"))
	k.want("before", k.retries(2), "10s 20s")
	k.wait(101 * time.Second)
	k.want("after", k.retries(1), "10s")
}

func TestAJobRunsAgainOnlyAfterItsTTL(t *testing.T) {
	k := newKubernetes(t, "a c.16")
	for _, want := range []string{"a: batch", "", "a: batch"} {
		k.apply(jobOf(10, "ttlSecondsAfterFinished: 40"))
		k.wantPlaces(want)
		k.wait(30 * time.Second)
	}
}

func TestDaemonSets(t *testing.T) {
	k := newKubernetes(t, "a c.2 disk=ssd", "b c.2", "c c.2 disk=ssd gpu:NoSchedule")
	k.apply("DaemonSet agent {template: {spec: {nodeSelector: {disk: ssd}}}}")
	k.wantPlaces("a: agent")
	k.apply("DaemonSet agent {template: {spec: {tolerations: [{key: gpu, operator: Exists}]}}}")
	k.wantPlaces("a: agent; b: agent; c: agent")
	// A new node gets its daemons before the pods that waited for it.
	k.apply("Deployment web {replicas: 4}")
	k.add("d c.2")
	k.wait(time.Second)
	k.wantPlaces("a: agent web; b: agent web; c: agent; d: agent web; pending: web")
	k.must(k.Delete(k.parse("DaemonSet agent {}")))
	k.wait(time.Second)
	k.want("the daemons that are left", len(k.running(ofApp("agent"))), 0)
	k.want("the pods that wait", len(k.scheduler.queue), 0)
}

func TestADaemonPreemptsByItsPriority(t *testing.T) {
	for class, want := range map[string]string{`""`: "a: web*2", "system-node-critical": "a: agent web; pending: web"} {
		k := newKubernetes(t, "a c.2")
		k.apply("Deployment web {replicas: 2}", "DaemonSet agent {template: {spec: {priorityClassName: "+class+"}}}")
		k.wantPlaces(want)
	}
}

func TestPodDisruptionBudgets(t *testing.T) {
	const web = "selector: {matchLabels: {app: web}}"
	for name, test := range map[string]struct {
		budgets []string
		// unready of the seven pods are, and are evicted first.
		unready, want int
	}{
		"none":                       {want: 7},
		"minAvailable":               {budgets: []string{"PDB one {minAvailable: 5, " + web + "}"}, want: 2},
		"minAvailable rounds up":     {budgets: []string{"PDB one {minAvailable: 50%, " + web + "}"}, want: 3},
		"maxUnavailable":             {budgets: []string{"PDB one {maxUnavailable: 2, " + web + "}"}, want: 2},
		"maxUnavailable rounds up":   {budgets: []string{"PDB one {maxUnavailable: 30%, " + web + "}"}, want: 3},
		"neither allows nothing":     {budgets: []string{"PDB one {" + web + "}"}},
		"two allow nothing":          {budgets: []string{"PDB one {maxUnavailable: 7, " + web + "}", "PDB two {maxUnavailable: 7, " + web + "}"}},
		"an empty selector has all":  {budgets: []string{"PDB one {maxUnavailable: 1, selector: {}}"}, want: 1},
		"no selector has none":       {budgets: []string{"PDB one {maxUnavailable: 1}"}, want: 7},
		"another namespace":          {budgets: []string{"PDB other/one {maxUnavailable: 1, " + web + "}"}, want: 7},
		"unready pods of a healthy":  {budgets: []string{"PDB one {maxUnavailable: 2, " + web + "}"}, unready: 2, want: 2},
		"unready pods of a degraded": {budgets: []string{"PDB one {maxUnavailable: 2, " + web + "}"}, unready: 3},
		"AlwaysAllow":                {budgets: []string{"PDB one {maxUnavailable: 2, unhealthyPodEvictionPolicy: AlwaysAllow, " + web + "}"}, unready: 3, want: 3},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKubernetes(t, "a c.16")
			k.apply(append(test.budgets, "Deployment web {replicas: 7}")...)
			pods := k.running(ofApp("web"))
			for _, p := range pods[:test.unready] {
				k.setReady(p, false)
			}
			k.want("evictions", count(pods, func(p *pod) bool { return k.evict(p) == nil }), test.want)
		})
	}
}

func TestABudgetAllowsTheNextEvictionOnceTheSuccessorIsReady(t *testing.T) {
	k := newKubernetes(t, "a c.16")
	k.apply("Deployment web {replicas: 3, template: {"+behaves("1", "start-seconds: 10")+"}}", "PDB web {maxUnavailable: 1, selector: {}}")
	k.wait(time.Minute)
	pods := k.running(ofApp("web"))
	k.must(k.evict(pods[0]))
	k.want("whether the second is evicted", k.trace(15, func() string { return fmt.Sprint(k.evict(pods[1]) == nil) }), "0s false, 11s true")
}
