package virtual

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/api/bufferv1beta1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/eligibility"
)

// TestScenarios plays the stories in testdata, under the checker. Each starts on a Monday at noon in UTC. A block is
// "play" and some commands, and its output is the log of that time and the state at its end. To regenerate outputs:
//
//	go test ./internal/replay/virtual -run TestScenarios -rewrite
//
// The expect commands state a story's point, so that it fails when a regenerated output has lost that.
//
//	pool NAME {YAML}             creates or edits a NodePool
//	workload NAME {YAML}         creates or edits an app
//	settings {YAML}              edits engine.Settings, with a new leader
//	node NAME POOL TYPE[/spot] WORKLOAD...   adds a Ready node with a pod of each workload
//	bind NODE WORKLOAD           adds a pod
//	unseen COMMAND               hides a bind or a pool's edit from the cache, until "catch-up"
//	late-marks COMMAND           leaves the claims' Drifted conditions as they were for a second
//	scale WORKLOAD N
//	buffer WORKLOAD              keeps room for one more pod
//	delete-pool NAME [orphan]
//	retire-pool NAME
//	drift image|group|none NODE...   "*" is every node, here and in the next line
//	protect|no-repair|delete|kill-kubelet|agent-reports|interrupt|end-instance NODE...
//	age DURATION                 how long the nodes that are added from now on have been up
//	release IMAGE AGE            publishes an image for the class, which follows al2023@latest
//	break IMAGE|* never-joins|turns-not-ready|breaks-pods|none
//	pause, resume, retry POOL    as the commands of those names
//	balancer                     makes every node the target of a load balancer
//	every DURATION N COMMAND     repeats a command, with # as its number, and waits in between
//	churn DURATION WORKLOAD      gives the workload one more pod and one fewer in turn, every 20 s
//	lock NODE                    has the API server refuse to delete the claim
//	boot DURATION                how long later launches take
//	sold-out PATTERN...          the offerings that EC2 lacks, such as c.* or */spot
//	shift ZONE|none
//	restart                      brings a new leader
//	wait DURATION
//	expect MEASURE =|<=|>= N     see measures
//	expect kept|gone NODE...
//	expect image IMAGE           of new nodes, and of every node
//	expect rollout POOL REASON|none [TEXT]
//	expect event OBJECT|* REASON [TEXT]
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := newWorld(t)
		datadriven.RunTest(t, path, func(t *testing.T, block *datadriven.TestData) string {
			if w.t, w.lines = t, nil; block.Cmd != "play" {
				block.Fatalf(t, `a block starts with "play"`)
			}
			for line := range strings.SplitSeq(block.Input, "\n") {
				if err := w.play(line); err != nil {
					t.Errorf("%s: %s: %v\n%s", block.Pos, line, err, strings.Join(append(w.lines, w.state()...), "\n"))
				}
			}
			return strings.Join(append(w.lines, w.state()...), "\n") + "\n"
		})
	})
}

func (w *world) playAll(lines ...string) {
	for _, line := range lines {
		w.must(w.play(line))
	}
}

func (w *world) play(line string) (err error) {
	verb, rest, _ := strings.Cut(line, " ")
	words := strings.Fields(rest)
	document := func(into any) { err = yaml.UnmarshalStrict([]byte(rest[strings.Index(rest, "{"):]), into) }
	if !slices.Contains([]string{"wait", "expect"}, verb) {
		w.disturbed()
		w.changed()
	}
	switch verb {
	case "pool":
		w.editPool(words[0], func(pool *v1.NodePool) { document(pool) })
	case "workload":
		w.editApp(words[0], func(a *app) { document(a) })
	case "settings":
		document(&w.Settings)
		w.restart()
	case "node":
		n := w.addNode(words[0], w.pools[words[1]], words[2])
		for _, name := range words[3:] {
			w.addPod(name, n)
		}
	case "bind":
		w.addPod(words[1], w.find(words[0])[0])
	case "unseen":
		w.lagging = true
		return w.play(rest)
	case "late-marks":
		marks := map[*node][]metav1.Condition{}
		for _, n := range w.nodes {
			marks[n] = slices.Clone(n.claim.Status.Conditions)
		}
		err = w.play(rest)
		for n, conditions := range marks {
			n.claim.Status.Conditions = conditions
		}
		w.after(time.Second, func() { w.markDrift(); w.changed() })
	case "catch-up":
		w.catchUp()
	case "scale":
		w.editApp(words[0], func(a *app) { _, err = fmt.Sscan(words[1], &a.Replicas) })
	case "buffer":
		buffer := &bufferv1beta1.CapacityBuffer{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: words[0]}}
		err = yaml.UnmarshalStrict([]byte("spec: {replicas: 1, scalableRef: {apiGroup: apps, kind: Deployment, name: "+words[0]+"}}"), buffer)
		return errors.Join(err, w.Apply(buffer))
	case "delete-pool":
		w.pools[words[0]].Finalizers = words[1:]
		return w.Delete(w.pools[words[0]])
	case "retire-pool":
		w.editPool(words[0], func(pool *v1.NodePool) { metav1.SetMetaDataAnnotation(&pool.ObjectMeta, v1.AnnotationRetiring, "now") })
	case "drift":
		for _, n := range w.find(words[1:]...) {
			if words[0] == "group" {
				condition.Set(n.claim, v1.ConditionDrifted, metav1.ConditionTrue, drift.ReasonSecurityGroup, "the node has security group sg-1", w.stamp().Time)
			} else {
				w.setImage(n, map[string]string{"image": "ami-old", "none": w.classes["default"].image()}[words[0]])
			}
		}
	case "protect", "no-repair", "delete", "kill-kubelet", "agent-reports", "interrupt", "end-instance":
		for _, n := range w.find(words...) {
			map[string]func(*node){
				"protect": func(n *node) { metav1.SetMetaDataAnnotation(&n.object.ObjectMeta, v1.AnnotationDoNotDisrupt, "true") },
				"delete":  w.deleteClaim, "kill-kubelet": w.killKubelet, "interrupt": w.interrupt, "agent-reports": w.agentReports, "end-instance": w.endInstance,
				"no-repair": func(n *node) { metav1.SetMetaDataAnnotation(&n.object.ObjectMeta, v1.AnnotationDoNotRepair, "true") },
			}[verb](n)
		}
	case "age":
		w.nodeAge, err = time.ParseDuration(rest)
	case "release":
		var age time.Duration
		age, err = time.ParseDuration(words[1])
		w.release(words[0], age)
	case "break":
		w.broken[words[0]] = words[1]
	case "pause", "resume":
		for _, name := range slices.Sorted(maps.Keys(w.pools)) {
			w.editPool(name, func(pool *v1.NodePool) {
				annotate(&pool.ObjectMeta, v1.AnnotationPaused, map[string]string{"pause": "by a test"}[verb])
			})
		}
	case "retry":
		w.editPool(words[0], func(pool *v1.NodePool) {
			annotate(&pool.ObjectMeta, eligibility.AnnotationRetry, w.now.Format(time.RFC3339))
		})
	case "balancer":
		w.balancer = true
	case "every":
		times, _ := strconv.Atoi(words[1])
		for i := range times {
			w.playAll(strings.ReplaceAll(strings.Join(words[2:], " "), "#", strconv.Itoa(i)), "wait "+words[0])
		}
	case "churn":
		span, _ := time.ParseDuration(words[0])
		for i := range int32(span / (20 * time.Second)) {
			w.editApp(words[1], func(a *app) { a.Replicas += 1 - i%2*2 })
			w.wait(20 * time.Second)
		}
	case "lock":
		w.locked = words[0]
	case "boot":
		w.BootTime, err = time.ParseDuration(rest)
	case "sold-out":
		w.soldOut = words
	case "shift":
		w.shifted = words
	case "restart":
		w.restart()
	case "wait":
		var span time.Duration
		span, err = time.ParseDuration(rest)
		w.wait(span)
	case "expect":
		return w.expect(words)
	default:
		return fmt.Errorf("unknown command %q", verb)
	}
	return err
}

// find returns the nodes that the log calls by those names.
func (w *world) find(names ...string) []*node {
	found := slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return names[0] != "*" && !slices.Contains(names, w.alias(n.claim.Name)) })
	if len(found) < len(names) {
		w.t.Fatalf("not all of %v exist:\n%s", names, strings.Join(w.state(), "\n"))
	}
	return found
}

func (w *world) expect(words []string) error {
	switch words[0] {
	case "kept", "gone":
		for _, name := range words[1:] {
			i := slices.IndexFunc(w.nodes, func(n *node) bool { return w.alias(n.claim.Name) == name })
			if words[0] == "gone" && i >= 0 || words[0] == "kept" && (i < 0 || deleted(w.nodes[i])) {
				return fmt.Errorf("%s is not %s", name, words[0])
			}
		}
	case "image":
		if w.classes["default"].image() != words[1] || count(w.nodes, func(n *node) bool { return n.claim.Status.ImageID != words[1] }) > 0 {
			return fmt.Errorf("the class launches %s, or some node has another image", w.classes["default"].image())
		}
	case "rollout":
		got, _ := w.autoscaler.memory.Rollout(words[1], w.classes["default"].EC2NodeClass)
		if got = cmp.Or(got, &metav1.Condition{Reason: "none"}); got.Reason != words[2] || !strings.Contains(got.Message, strings.Join(words[3:], " ")) {
			return fmt.Errorf("got %s: %s", got.Reason, got.Message)
		}
	case "event":
		for event := range w.events {
			if parts := strings.SplitN(event, " ", 3); (words[1] == "*" || words[1] == parts[0]) && words[2] == parts[1] && strings.Contains(parts[2], strings.Join(words[3:], " ")) {
				return nil
			}
		}
		return fmt.Errorf("no such event among %q", w.events.UnsortedList())
	default:
		got, known := w.measures()[words[0]]
		want, err := strconv.ParseFloat(words[2], 64)
		equal := math.Abs(got-want) < 1e-9
		if holds := map[string]bool{"=": equal, "<=": equal || got < want, ">=": equal || got > want}; !known || err != nil || !holds[words[1]] {
			return fmt.Errorf("got %v", got)
		}
	}
	return nil
}
