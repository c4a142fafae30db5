package history

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

var monday = time.Date(2030, time.January, 7, 0, 0, 0, 0, time.UTC)

type store struct {
	client.WithWatch
	tb testing.TB
}

func newStore(tb testing.TB) store { return store{fake.NewClientBuilder().Build(), tb} }

func (s store) must(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}

func (s store) append(entries ...Record) {
	s.tb.Helper()
	_, err := Writer{s, s}.Append(s.tb.Context(), entries)
	s.must(err)
}

func (s store) read(query Query) *Report {
	s.tb.Helper()
	report, err := Read(s.tb.Context(), s, query)
	s.must(err)
	return report
}

func (s store) editHead(change func(*corev1.ConfigMap)) {
	s.tb.Helper()
	head := &corev1.ConfigMap{}
	s.must(s.Get(s.tb.Context(), client.ObjectKey{Namespace: Namespace, Name: HeadName}, head))
	change(head)
	s.must(s.Update(s.tb.Context(), head))
}

// nextChunk sends later entries to another chunk.
func (s store) nextChunk() {
	s.editHead(func(head *corev1.ConfigMap) { head.Data[keyFull] = "true" })
}

func launch(claim string, hour int) Record {
	return Record{NodeClaim: claim, Launch: NewChange(monday.Add(time.Duration(hour)*time.Hour), model.Because(model.CausePendingPods, "pods"), Pods{})}
}

func ended(record Record, hour int, cause model.Cause) Record {
	record.End = NewChange(monday.Add(time.Duration(hour)*time.Hour), cause, Pods{})
	record.GoneAt = record.End.At.Add(time.Minute)
	return record
}

func claimsOf(report *Report) (claims []string) {
	for _, node := range report.Nodes {
		claims = append(claims, node.NodeClaim)
	}
	return claims
}

// bulky returns entries of which a chunk holds about three.
func bulky(count int) []Record {
	random := rand.New(rand.NewPCG(1, 2))
	entries := make([]Record, count)
	for i := range entries {
		entries[i] = launch(fmt.Sprintf("web-%02d", i), i)
		for range 2400 {
			entries[i].ImageID += strconv.FormatUint(random.Uint64(), 36)
		}
	}
	return entries
}

func TestANodesEntriesAreOneRecordUnderEachOfItsNames(t *testing.T) {
	s := newStore(t)
	first := launch("web-a", 0)
	first.Launch.Pods = Pods{2, []string{"shop/web-1", "shop/web-2"}}
	last := ended(first.WithoutPodNames(), 30, model.Because(model.CauseDrifted, "image"))
	last.Node, last.InstanceID = "ip-1", "i-1"
	s.append(first, launch("web-ab", 1))
	s.nextChunk()
	s.append(last, last)
	s.nextChunk()
	s.append(ended(last, 31, model.Because(model.CauseClaimDeleted, "a consequence")))

	want := last
	want.Launch = first.Launch
	for _, query := range []Query{{Name: "web-a"}, {Name: "ip-1"}, {Name: "i-1"}, {Since: monday.Add(29 * time.Hour)}} {
		if diff := cmp.Diff([]Record{want}, s.read(query).Nodes); diff != "" {
			t.Errorf("%+v:\n%s", query, diff)
		}
	}
	if nodes := s.read(Query{Since: monday.Add(31 * time.Hour)}).Nodes; len(nodes) > 0 {
		t.Errorf("a repeated entry makes a node recent: %v", nodes)
	}
	open, err := Unfinished(t.Context(), s)
	if _, running := open[launch("web-ab", 1).Key()]; err != nil || !running || len(open) != 1 {
		t.Errorf("unfinished are %v, %v", open, err)
	}
}

func TestANameThatIsUsedAgainIsAnotherNode(t *testing.T) {
	s := newStore(t)
	s.append(ended(launch("web-a", 0), 1, model.Cause{Code: model.CauseEmpty}), launch("web-a", 2))
	if nodes := s.read(Query{Name: "web-a"}).Nodes; len(nodes) != 2 || nodes[0].End == nil || nodes[1].End != nil {
		t.Errorf("got %+v", nodes)
	}
}

// Each write in turn takes effect, or does not, and is the writer's last. The next writer repeats what was not confirmed.
func TestACrashAtAnyWriteLosesAndDoublesNothing(t *testing.T) {
	entries := bulky(4)
	for crashAt, crashed := 1, true; crashed; crashAt++ {
		for _, takesEffect := range []bool{false, true} {
			s, writes := newStore(t), 0
			dying := interceptor.NewClient(s, interceptor.Funcs{Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
				if writes++; writes != crashAt || takesEffect {
					s.must(c.Patch(ctx, object, patch))
				}
				if writes == crashAt {
					return errors.New("crash")
				}
				return nil
			}})
			done, err := Writer{dying, dying}.Append(t.Context(), entries)
			if crashed = err != nil; !crashed && crashAt < 7 {
				t.Fatalf("there were only %d writes, so no chunk was archived", writes)
			}
			s.append(entries[done:]...)
			if got := s.read(Query{}); !cmp.Equal(got.Nodes, entries) || len(got.Notes) > 0 {
				t.Fatalf("after a crash at write %d, the history has %v and says %v", crashAt, claimsOf(got), got.Notes)
			}
		}
	}
}

func TestAFormerLeaderOverwritesNothing(t *testing.T) {
	s := newStore(t)
	s.append(launch("web-a", 0))
	slow := interceptor.NewClient(s, interceptor.Funcs{Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
		s.append(launch("web-b", 1))
		return c.Patch(ctx, object, patch)
	}})
	done, err := Writer{slow, slow}.Append(t.Context(), []Record{launch("web-c", 2)})
	if got := claimsOf(s.read(Query{})); done != 0 || !apierrors.IsConflict(err) || !slices.Equal(got, []string{"web-a", "web-b"}) {
		t.Errorf("got %v after %d, %v", got, done, err)
	}
}

func TestAFullHistoryDropsItsOldestChunkAndSaysSo(t *testing.T) {
	s := newStore(t)
	for i, claim := range []string{"oldest", "older", "newer"} {
		s.append(launch(claim, i))
		s.nextChunk()
	}
	s.editHead(func(head *corev1.ConfigMap) { head.Data[keyNumber] = strconv.Itoa(capacity) })
	s.append(launch("newest", 3))
	report := s.read(Query{})
	if !slices.Equal(claimsOf(report), []string{"older", "newer", "newest"}) || len(report.Notes) != 1 || !strings.Contains(report.Notes[0], "before 2030-01-07 01:00:00 UTC") {
		t.Errorf("got %v and %v", claimsOf(report), report.Notes)
	}
	if notes := s.read(Query{Since: monday.Add(2 * time.Hour)}).Notes; len(notes) > 0 {
		t.Errorf("a time that is kept whole has the notes %v", notes)
	}
}

func TestDamageCostsOneChunk(t *testing.T) {
	for name, test := range map[string]struct {
		damage func(*corev1.ConfigMap)
		note   string
	}{
		"emptied": {func(head *corev1.ConfigMap) { head.Data, head.BinaryData = nil, nil }, ""},
		"edited":  {func(head *corev1.ConfigMap) { head.BinaryData[keyChunk] = []byte("x") }, "chunk 1 is damaged"},
		"newer": {func(head *corev1.ConfigMap) {
			head.BinaryData[keyChunk] = compressor.EncodeAll([]byte(`{"format":2}`), nil)
		}, "newer format"},
	} {
		s := newStore(t)
		s.append(launch("before", 0))
		s.nextChunk()
		s.append(launch("damaged", 1))
		s.editHead(test.damage)
		s.append(launch("after", 2))
		s.nextChunk()
		s.append(launch("last", 3))
		if report := s.read(Query{}); !slices.Equal(claimsOf(report), []string{"before", "after", "last"}) || !strings.Contains(fmt.Sprint(report.Notes), test.note) {
			t.Errorf("%s: got %v and %v", name, claimsOf(report), report.Notes)
		}
	}
}

func TestAnEntryThatNoChunkHoldsStopsNoOther(t *testing.T) {
	s, huge := newStore(t), launch("huge", 0)
	huge.ImageID = strings.Repeat("x", maxLinesBytes)
	s.append(huge, launch("web-a", 1))
	if got := claimsOf(s.read(Query{})); !slices.Equal(got, []string{"web-a"}) {
		t.Errorf("got %v", got)
	}
}

// released is a chunk as clusters have it. It must go on opening whole.
const released = `{"format":1}
{"nodeClaim":"web-a","node":"ip-1","instanceID":"i-1","nodePool":"web","instanceType":"m5.xlarge","zone":"us-east-1a","capacityType":"spot","imageID":"ami-1","hourlyCost":0.2,` +
	`"launch":{"at":"2030-01-07T00:00:00Z","cause":"PendingPods","message":"3 pods had no room","pods":{"count":3,"names":["shop/web-1"]}},` +
	`"end":{"at":"2030-01-07T05:00:00Z","cause":"Underutilized","message":"cheaper\u001b[2J","move":{"id":"m","removed":["web-a","web-b"],"launched":["web-c"],"unplanned":["web-d"],"later":["web-e"],` +
	`"hourlySaving":{"predicted":0.3,"realized":-0.05}},"pods":{"count":1,"names":["shop/web-2"]}},"goneAt":"2030-01-07T05:01:00Z"}
{"nodeClaim":"web-b","hourlyCost":null,"launch":{"at":"2030-01-07T01:00:00Z","cause":"Unrecorded","message":"by hand"},` +
	`"end":{"at":"2030-01-07T05:00:00Z","cause":"Underutilized","message":"cheaper","move":{"id":"m","removed":["web-a","web-b"],"hourlySaving":{"predicted":0.3,"realized":-0.05}}}}
{"nodeClaim":"web-f","hourlyCost":null,"launch":{"at":"2030-01-07T02:00:00Z","cause":"StaticPool","message":"replicas"},` +
	`"end":{"at":"2030-01-07T06:00:00Z","cause":"Empty","message":"idle","move":{"id":"n","removed":["web-f"],"hourlySaving":{"predicted":null,"realized":null}}}}
`

func TestTheReleasedFormatIsPrintedWhole(t *testing.T) {
	s := newStore(t)
	s.must(s.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "joiner-history-00"}, BinaryData: map[string][]byte{"0": compressor.EncodeAll([]byte(released), nil)},
	}))
	for query, want := range map[Query]string{
		{Name: "i-1"}: `Node:          ip-1
Claim:         web-a
Pool:          web
Instance:      i-1, spot m5.xlarge in us-east-1a
Image:         ami-1
Hourly price:  $0.2000
Launch:        2030-01-07 00:00:00 UTC, PendingPods: 3 pods had no room
Launched for:  shop/web-1 and 2 more
End:           2030-01-07 05:00:00 UTC, Underutilized: cheaper [2J
Pods moved:    shop/web-2
Move:          removed with web-b; replaced by web-c; its pods also needed web-d; web-e to follow
Saving:        the move's hourly saving was -$0.0500, predicted $0.3000; it also paid for room for the nodes that follow
Gone:          2030-01-07 05:01:00 UTC
`,
		{Since: monday.Add(5*time.Hour + 30*time.Minute)}: `TIME (UTC)           CHANGE  CLAIM  NODE  TYPE  PODS  CAUSE  DETAIL
2030-01-07 06:00:00  end     web-f  -     -     0     Empty  idle; the move's hourly saving was unknown, predicted unknown

The saving of 1 move is unknown, because a price was not known.
`,
	} {
		var text strings.Builder
		s.must(s.read(query).WriteTable(&text))
		if diff := cmp.Diff(want, text.String()); diff != "" {
			t.Error(diff)
		}
	}
	if got, want := s.read(Query{}).Consolidation, (Consolidation{Moves: 2, Unpriced: 1, Predicted: 0.3, Realized: -0.05}); got != want {
		t.Errorf("the moves sum to %+v, want %+v", got, want)
	}
}

func TestAReaderIsToldWhatIsMissing(t *testing.T) {
	s := newStore(t)
	if _, err := Read(t.Context(), s, Query{}); !errors.Is(err, ErrNoHistory) {
		t.Errorf("without Joiner: %v", err)
	}
	s.append()
	if nodes := s.read(Query{}).Nodes; nodes == nil || len(nodes) > 0 {
		t.Errorf("before the first node: %#v", nodes)
	}
}

func podOf(owner string, i int) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: fmt.Sprint(owner, "-", i), OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Name: owner, Controller: new(true)}},
	}}
}

func TestEveryWorkloadIsNamedBeforeAnyTwice(t *testing.T) {
	got := NamePods([]*corev1.Pod{podOf("a", 0), podOf("a", 1), podOf("a", 2), podOf("z", 0)}, 3)
	if diff := cmp.Diff(Pods{4, []string{"shop/a-0", "shop/a-1", "shop/z-0"}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachKindOfLaunchHasItsCause(t *testing.T) {
	pool, static := &v1.NodePool{}, &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "fixed"}, Spec: v1.NodePoolSpec{Replicas: new(int64(3))}}
	waiting, displaced, buffered := podOf("web", 0), podOf("web", 1), podOf("spare:buffer", 0)
	displaced.Spec.NodeName = "ip-1"
	for _, test := range []struct {
		plan           model.NewNode
		replaces, want string
	}{
		{model.NewNode{Pool: pool, Pods: []*corev1.Pod{waiting}}, "", "PendingPods 1 pod had no room on the other nodes [shop/web-0]"},
		{model.NewNode{Pool: pool, Pods: []*corev1.Pod{buffered}}, "", "CapacityBuffer it keeps room for CapacityBuffer shop/spare []"},
		{model.NewNode{Pool: pool, Pods: []*corev1.Pod{buffered, waiting}}, "", "PendingPods 1 pod had no room on the other nodes; it also keeps room for CapacityBuffer shop/spare [shop/web-0]"},
		{model.NewNode{Pool: pool, Pods: []*corev1.Pod{displaced}}, "", "Replacement it takes the pods of ip-1, which had begun to go [shop/web-1]"},
		{model.NewNode{Pool: pool, Pods: []*corev1.Pod{podOf("api", 1)}}, "", "Replacement it takes the pods of ip-2, which had begun to go [shop/api-1]"},
		{model.NewNode{Pool: static}, "", "StaticPool static pool fixed had fewer nodes than its replicas of 3 []"},
		{model.NewNode{Pool: static}, "fixed-a: Drifted", "Replacement it replaces fixed-a: Drifted []"},
	} {
		cause, pods := LaunchCause(&test.plan, test.replaces, map[eligibility.Workload]string{eligibility.WorkloadOf(podOf("api", 0)): "ip-2"})
		if got := fmt.Sprint(cause.Code, " ", cause.Message, " ", pods.Names); strings.Join(strings.Fields(got), " ") != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
