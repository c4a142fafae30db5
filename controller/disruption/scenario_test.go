package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
)

// TestScenarios plays the stories in testdata. Each line is a comment or one of:
//
//	pool NAME {YAML}             creates or edits a NodePool
//	workload NAME {YAML}         creates or edits a workload
//	settings {YAML}              edits the controller's settings
//	node NAME POOL TYPE[/spot] WORKLOAD...   adds a Ready node with a pod of each workload
//	bind NODE WORKLOAD           adds a pod; with "unseen" in front, the cache misses it until "catch-up"
//	delete-pool NAME [orphan]
//	retire-pool NAME
//	scale WORKLOAD N
//	drift REASON|none NODE...    sets the Drifted condition; "*" is every node
//	protect|unready|delete NODE
//	lock NODE                    has the API server refuse to delete the claim
//	buffer WORKLOAD              keeps room for one more pod
//	boot DURATION                how long later launches take
//	shift ZONE|none
//	restart                      replaces the controller with one that remembers nothing
//	wait DURATION
//	expect MEASURE =|<=|>= N     see measures
//	expect kept|gone NODE...
//	expect event OBJECT REASON TEXT
//
// Beyond what a story expects, fakeWorld checks every removal.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no stories found")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			w := newFakeWorld(t)
			for i, line := range strings.Split(string(text), "\n") {
				if line == "" || line[0] == '#' {
					continue
				}
				if err := w.play(line); err != nil {
					t.Fatalf("%s:%d: %s: %v\nevents:\n%s", file, i+1, line, err, strings.Join(slices.Compact(w.events), "\n"))
				}
			}
		})
	}
}

func (w *fakeWorld) play(line string) (err error) {
	verb, rest, _ := strings.Cut(line, " ")
	words := strings.Fields(rest)
	document := func(into any) { err = yaml.UnmarshalStrict([]byte(rest[strings.Index(rest, "{"):]), into) }
	switch verb {
	case "pool":
		w.editPool(words[0], func(pool *v1.NodePool) { document(pool) })
	case "workload":
		edited := *cmp.Or(w.workloads[words[0]], &workload{MilliCPU: 1000, MiB: 1024})
		edited.Annotations = maps.Clone(edited.Annotations)
		document(&edited)
		w.workloads[words[0]] = &edited
		w.updatePDB(words[0])
	case "settings":
		document(w.settings)
		w.restart()
	case "node":
		instanceType, capacityType, _ := strings.Cut(words[2], "/")
		w.addNode(words[0], words[1], instanceType, cmp.Or(capacityType, v1.CapacityTypeOnDemand))
		for _, app := range words[3:] {
			w.workloads[app].replicas++
			w.addPod(app, words[0])
		}
	case "bind":
		w.workloads[words[1]].replicas++
		w.addPod(words[1], words[0])
	case "unseen":
		w.hidden = true
		return w.play(rest)
	case "catch-up":
		w.hidden = false
		w.deliver(func() {})
	case "scale":
		w.workloads[words[0]].replicas, err = strconv.Atoi(words[1])
	case "drift":
		for name := range w.claims {
			if words[1] == "*" || slices.Contains(words[1:], name) {
				w.setDrifted(name, map[string]string{"pool": drift.ReasonNodePool, "group": drift.ReasonSecurityGroup}[words[0]])
			}
		}
	case "protect":
		update(w.fakeCluster, w.nodes, words[0], func(node *corev1.Node) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1.AnnotationDoNotDisrupt, "true")
		})
	case "unready":
		update(w.fakeCluster, w.nodes, words[0], func(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionUnknown })
	case "delete":
		w.deleteClaim(words[0])
	case "lock":
		w.undeletable = words[0]
	case "buffer":
		w.addBuffer(words[0])
	case "delete-pool":
		for name, claim := range w.claims {
			if claim.Labels[v1.LabelNodePool] == words[0] {
				update(w.fakeCluster, w.claims, name, func(claim *v1.NodeClaim) {
					claim.OwnerReferences = []metav1.OwnerReference{{Kind: "NodePool", Name: words[0], UID: w.pools[words[0]].UID}}
				})
			}
		}
		w.editPool(words[0], func(pool *v1.NodePool) {
			pool.DeletionTimestamp, pool.Finalizers = new(metav1.NewTime(w.now())), words[1:]
		})
	case "retire-pool":
		w.editPool(words[0], func(pool *v1.NodePool) { metav1.SetMetaDataAnnotation(&pool.ObjectMeta, v1.AnnotationRetiring, "now") })
	case "boot":
		w.bootTime, err = time.ParseDuration(rest)
	case "shift":
		w.shifted = words
		w.state.Touch()
	case "restart":
		w.restart()
	case "wait":
		var span time.Duration
		span, err = time.ParseDuration(rest)
		w.run(span)
	case "expect":
		return w.expect(words)
	default:
		return fmt.Errorf("unknown verb %q", verb)
	}
	return err
}

func (w *fakeWorld) measures() map[string]float64 {
	return map[string]float64{
		"nodes":     float64(len(w.claims)),
		"launches":  float64(w.launches),
		"evictions": float64(w.evictions),
		"removals":  float64(len(w.removals)),
		"pending":   float64(len(w.podsOn(""))),
		"drifted":   float64(w.drifted()),
		"tainted":   float64(w.tainted(v1.DisruptedTaint())),
		"retiring":  float64(w.tainted(retiringTaint)),
		"rounds":    float64(w.rounds),
		"cost":      w.hourlyCost(),
		"floor":     fleetFloor(w.state.Snapshot()),
	}
}

func (w *fakeWorld) expect(words []string) error {
	switch words[0] {
	case "kept", "gone":
		for _, name := range words[1:] {
			if claim := w.claims[name]; words[0] == "gone" && claim != nil || words[0] == "kept" && (claim == nil || claim.DeletionTimestamp != nil) {
				return fmt.Errorf("%s is not %s", name, words[0])
			}
		}
	case "event":
		prefix, text := words[1]+" "+words[2]+" ", strings.Join(words[3:], " ")
		if !slices.ContainsFunc(w.events, func(event string) bool {
			return strings.Contains(event, strings.TrimPrefix(prefix, "*")) && strings.Contains(event, text)
		}) {
			return fmt.Errorf("no such event")
		}
	default:
		got, known := w.measures()[words[0]]
		want, err := strconv.ParseFloat(words[2], 64)
		const rounding = 1e-9
		holds := map[string]bool{"=": got > want-rounding && got < want+rounding, "<=": got < want+rounding, ">=": got > want-rounding}
		if !known || err != nil || !holds[words[1]] {
			return fmt.Errorf("got %v of %v", got, w.measures())
		}
	}
	return nil
}
