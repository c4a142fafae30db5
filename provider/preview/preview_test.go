package preview

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/image"
	"joiner.dev/joiner/internal/settings"
)

const relabel = `template: {metadata: {labels: {team: a}}}`

func requireCauses(t *testing.T, impact *Impact, want map[string]int) {
	t.Helper()
	nodes := 0
	for _, count := range want {
		nodes = max(nodes, count)
	}
	if diff := cmp.Diff(want, impact.Causes, cmpopts.EquateEmpty()); diff != "" || len(impact.Nodes) != nodes {
		t.Errorf("%v go, want %d; causes (-want +got):\n%s", impact.Nodes, nodes, diff)
	}
}

func requireText(t *testing.T, impact *Impact, phrases ...string) {
	t.Helper()
	text := impact.Describe(func(field string) string { return field })
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("the preview lacks %q:\n%s", phrase, text)
		}
	}
}

func TestCauses(t *testing.T) {
	f := newFixture(t, "m5.large", 6, 1)
	f.Pods[0].Spec.NodeSelector = map[string]string{"team": "b"}
	api := ec2.NewFromConfig(f.cloud.Config)
	subnets, err := api.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{SubnetIds: []string{f.subnet("us-east-1a")}})
	must(t, err)
	group, err := api.CreateSecurityGroup(t.Context(), &ec2.CreateSecurityGroupInput{GroupName: new("other"), Description: new("other"), VpcId: subnets.Subnets[0].VpcId})
	must(t, err)
	newImage := f.cloud.ReleaseImages()

	for patch, want := range map[string]map[string]int{
		`spec: {` + relabel + `}`: {"labels": 6},
		`{metadata: {annotations: {joiner.dev/labels-in-place: "true"}}, spec: {` + relabel + `}}`:      {"labels": 1},
		`spec: {` + requiring(corev1.LabelTopologyZone, "us-east-1a") + `}`:                             {"requirements": 4},
		`spec: {` + requiring(corev1.LabelArchStable, "amd64") + `}`:                                    nil,
		`spec: {template: {spec: {expireAfter: 1h, taints: [{key: a, effect: NoSchedule}]}}}`:           {"expireAfter": 6, "taints": 6},
		`spec: {weight: 3, template: {metadata: {annotations: {a: b}}, spec: {expireAfter: "43200m"}}}`: nil,
	} {
		t.Run(patch, func(t *testing.T) { requireCauses(t, f.editPool(patch), want) })
	}
	for patch, want := range map[string]map[string]int{
		`spec: {kubelet: null}`: {"kubelet.systemReserved": 6},
		// The controller has yet to see the new image, and this edit is not what makes it look.
		`spec: {tags: {a: b}, kubelet: {systemReserved: {memory: 1024Mi}}}`:                       nil,
		`spec: {amiSelectorTerms: [{alias: al2023@` + newImage + `}]}`:                            {"amiSelectorTerms": 6},
		`spec: {amiFamily: AL2023, amiSelectorTerms: [{id: ` + f.Claims[0].Status.ImageID + `}]}`: nil,
		`spec: {subnetSelectorTerms: [{id: ` + f.subnet("us-east-1b") + `}]}`:                     {"subnetSelectorTerms": 4},
		`spec: {securityGroupSelectorTerms: [{id: ` + *group.GroupId + `}]}`:                      {"securityGroupSelectorTerms": 6},
	} {
		t.Run(patch, func(t *testing.T) { requireCauses(t, f.editClass(patch), want) })
	}
	if _, err := f.EditClass(t.Context(), f.edit(classText, `spec: {subnetSelectorTerms: [{tags: {no: such}}]}`)); err == nil || !strings.Contains(err.Error(), "no subnet") {
		t.Errorf("a selector that matches nothing gave %v", err)
	}

	changed := settings.Default()
	changed.ClusterCABundle = "b3RoZXI="
	impact, err := f.EditSettings(t.Context(), f.Settings, changed)
	must(t, err)
	requireCauses(t, impact, map[string]int{"settings.cluster_ca_bundle": 6})
	changed.ClusterCABundle, err = f.AWS.CABundle(t.Context(), "")
	must(t, err)
	impact, err = f.EditSettings(t.Context(), f.Settings, changed)
	must(t, err)
	requireCauses(t, impact, nil)
}

func TestEarlierDriftIsNotBlamedOnAnEdit(t *testing.T) {
	f := newFixture(t, "m5.large", 2, 1)
	f.Pools[0].Spec.Template.Metadata.Labels = map[string]string{"team": "b"}
	for _, claim := range f.Claims {
		condition.SetTrue(claim, v1.ConditionDrifted, noon)
	}
	requireCauses(t, f.editPool(`spec: {template: {metadata: {annotations: {a: b}}}}`), nil)
	requireCauses(t, f.editClass(`spec: {tags: {a: b}}`), nil)
	again := f.editPool(`spec: {` + relabel + `}`)
	requireCauses(t, again, map[string]int{"labels": 2})
	requireText(t, again, "Already drifted for an earlier cause: 2")

	undone, err := f.EditPool(t.Context(), Edit{f.object(poolText, `spec: {template: {metadata: {labels: {team: b}}}}`), f.object(poolText, "{}")})
	must(t, err)
	requireCauses(t, undone, nil)
}

func TestUndoingAnEditIsNotBlamedForAnotherObjectsDrift(t *testing.T) {
	f := newFixture(t, "m5.large", 2, 1)
	f.Pools[0].Spec.Template.Metadata.Labels = map[string]string{"team": "b"}
	f.Classes[0].Spec.DetailedMonitoring = new(true)
	class, err := f.EditClass(t.Context(), Edit{f.object(classText, `spec: {detailedMonitoring: true}`), f.object(classText, "{}")})
	must(t, err)
	requireCauses(t, class, nil)
	pool, err := f.EditPool(t.Context(), Edit{f.object(poolText, `spec: {template: {metadata: {labels: {team: b}}}}`), f.object(poolText, "{}")})
	must(t, err)
	requireCauses(t, pool, nil)
}

func TestAClassThatSelectsNothingIsUnusable(t *testing.T) {
	f := newFixture(t, "m5.large", 1, 1)
	must(t, f.Unusable(t.Context(), Edit{After: f.object(classText, `metadata: {name: next}`)}))
	for _, terms := range []string{"subnetSelectorTerms", "securityGroupSelectorTerms", "amiSelectorTerms"} {
		if f.Unusable(t.Context(), Edit{After: f.object(classText, `{metadata: {name: next}, spec: {amiFamily: AL2023, `+terms+`: [{tags: {a: typo}}]}}`)}) == nil {
			t.Errorf("%s that match nothing are usable", terms)
		}
	}
}

func TestConsequences(t *testing.T) {
	f := newFixture(t, "m5.large", 3, 2)
	f.Pods[0].Annotations = map[string]string{v1.AnnotationDoNotDisrupt: "true"}
	f.Pods[5].Spec.NodeSelector = map[string]string{corev1.LabelArchStable: "amd64"}

	impact := f.editPool(`spec: {` + requiring(corev1.LabelInstanceTypeStable, "m6g.xlarge") + `}`)
	requireText(t, impact, "Pods to move: 6", "3 waves of up to 1 node", "What blocks this now", "pod default/web-0000-0 is annotated",
		"1 pod would fit nowhere", "default/web-0002-1: NodePool web offers only", "$0.295 an hour", "$0.156 for the 1 new node")
	f.Market = nil
	requireText(t, f.editPool(`spec: {`+requiring(corev1.LabelInstanceTypeStable, "m6g.xlarge")+`}`), "1 new node, whose price is not known", "spot prices are not known")
	f.Market = onDemandOnly()

	const toNewClass = `spec: {template: {spec: {nodeClassRef: {name: next}}}}`
	requireText(t, f.editPool(toNewClass), "not known, because pool web cannot launch", "class next does not exist")
	small := f.editPool(toNewClass, Edit{After: f.object(classText, `{metadata: {name: next}, spec: {kubelet: {maxPods: 1}}}`)})
	if small.NewNodes != 6 {
		t.Errorf("6 pods need %d nodes of a planned class that takes one each (%s)", small.NewNodes, small.Unplanned)
	}

	requireText(t, f.RemovePool("web"), "Pods to move: 6", "6 pods would fit nowhere", "keep running, and are billed, until another pool can take them", "an hour for these nodes.")
	requireText(t, f.RemovePool("web"), "and 5 more: no other NodePool exists yet")
	renamed, err := f.WithPools(t.Context(), []Edit{{After: f.object(poolText, `{metadata: {name: web2}, `+toNewClass+`}`)}},
		[]Edit{{After: f.object(classText, `{metadata: {name: next}, spec: {kubelet: {maxPods: 1}}}`)}})
	must(t, err)
	if impact := renamed.RemovePool("web"); len(impact.Stranded) > 0 || impact.NewNodes != 6 || len(f.Pools) != 1 {
		t.Errorf("after a rename %d pods are stranded and %d nodes launched, and the cluster has %d pools", len(impact.Stranded), impact.NewNodes, len(f.Pools))
	}
	other := f.Pools[0].DeepCopy()
	other.Name = "other"
	f.Pools = append(f.Pools, other)
	if impact := f.RemovePool("web"); len(impact.Stranded) > 0 || impact.NewNodes == 0 {
		t.Errorf("beside another pool %d pods are stranded and %d nodes launched", len(impact.Stranded), impact.NewNodes)
	}
	f.Pods[0].Spec.NodeSelector = map[string]string{v1.LabelNodePool: "web"}
	requireText(t, f.RemovePool("web"), "default/web-0000-0: its node selector names pool web, so no other pool may take it")
	f.Pods[0].Spec.NodeSelector = nil

	f.Pools = f.Pools[:1]
	f.Pods[1].Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "us-east-1c"}
	static := f.editPool(`spec: {replicas: 3, ` + requiring(corev1.LabelInstanceTypeStable, "m5.xlarge") + `}`)
	if static.NewNodes != 3 || math.Abs(static.After-3*(0.192+20*0.08/730)) > 1e-9 || len(static.Stranded) > 0 {
		t.Errorf("a static pool gets %d nodes for $%v, and strands %v", static.NewNodes, static.After, static.Stranded)
	}
}

func TestAGracePeriodThatKillsProtectedPodsIsPointedOut(t *testing.T) {
	f := newFixture(t, "m5.large", 2, 2)
	f.Pods[0].Annotations = map[string]string{v1.AnnotationDoNotDisrupt: "true"}
	if impact := f.editPool(`spec: {` + relabel + `}`); len(impact.Overridden) > 0 || len(impact.Blockers) != 1 {
		t.Errorf("without a grace period, %v are killed and %v block", impact.Overridden, impact.Blockers)
	}
	for _, claim := range f.Claims {
		claim.Spec.TerminationGracePeriod = "1h"
	}
	requireText(t, f.editPool(`spec: {`+relabel+`}`), "This may kill 1 protected pod, in spite of do-not-disrupt or a PodDisruptionBudget: default/web-0000-0.")
	if impact := f.RemovePool("web"); len(impact.Overridden) > 0 {
		t.Errorf("a retirement keeps every protection, but is said to kill %v", impact.Overridden)
	}
}

func TestTheCostFollowsTheWavesThatTheBudgetAllows(t *testing.T) {
	f := newFixture(t, "m5.large", 6, 2)
	arm := requiring(corev1.LabelArchStable, "arm64")
	singly := f.editPool(`spec: {disruption: {budgets: [{nodes: "1"}]}, ` + arm + `}`)
	together := f.editPool(`spec: {disruption: {budgets: [{nodes: "100%"}]}, ` + arm + `}`)
	if singly.NewNodes <= together.NewNodes || singly.After <= together.After {
		t.Errorf("one at a time gives %d nodes for $%v, and all at once %d for $%v", singly.NewNodes, singly.After, together.NewNodes, together.After)
	}
}

func TestARemovalCountsNodesThatHaveLostTheirClaims(t *testing.T) {
	f := newFixture(t, "m5.large", 3, 2)
	f.Nodes[0].Labels[v1.LabelNodeClass], f.Nodes[1].Labels[v1.LabelNodeClass] = "default", "default"
	// The third has no class's label, like a node of EKS Auto Mode.
	f.Claims = f.Claims[:1]
	requireText(t, f.RemovePool("web"), "Pods to move: 4, from 2 nodes: web-0000, web-0001.", "1 without a known price")
}

func TestPace(t *testing.T) {
	freeze := v1.Budget{Nodes: "0", Schedule: "0 9 * * mon-fri", Duration: "8h"}
	for want, test := range map[string]struct {
		budgets     []v1.Budget
		annotations map[string]string
		retiring    bool
	}{
		"4 waves of up to 5 nodes.":                              {budgets: []v1.Budget{{Nodes: "25%"}}},
		"9 waves of up to 5 nodes.":                              {budgets: []v1.Budget{{Nodes: "25%"}}, retiring: true},
		"1 wave of up to 20 nodes.":                              {budgets: []v1.Budget{{Nodes: "0", Reasons: []v1.DisruptionReason{"Empty"}}}},
		"3 waves of up to 7 nodes, starting Mon 7 Jan 17:00 UTC": {budgets: []v1.Budget{{Nodes: "7"}, freeze}},
		"7 waves of up to 3 nodes, and at most 3 an hour":        {budgets: []v1.Budget{{Nodes: "7"}}, annotations: map[string]string{eligibility.AnnotationHourlyLimit: "3"}},
		"allow no replacement":                                   {budgets: []v1.Budget{{Nodes: "0"}}},
		"will keep running unchanged":                            {budgets: []v1.Budget{{Nodes: "0"}}, retiring: true},
	} {
		pool := &v1.NodePool{}
		pool.Annotations, pool.Spec.Disruption.Budgets = test.annotations, test.budgets
		if test.retiring {
			pool.Annotations = map[string]string{v1.AnnotationRetiring: "now"}
		}
		// A deleted pool's quarter is 5, 4, 3, 2, 2 and then 1 four times.
		if got := paceOf(pool, 20, 20, noon).String(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMismatch(t *testing.T) {
	f := newFixture(t, "m5.large", 1, 0)
	for _, test := range []struct {
		key, value     string
		resolved, want bool
	}{
		{v1.LabelInstanceFamily, "m55", false, true},
		{v1.LabelInstanceFamily, "p4d", true, false},
		{corev1.LabelTopologyZone, "eu-west-1a", false, false},
		{corev1.LabelTopologyZone, "eu-west-1a", true, true},
		{corev1.LabelOSStable, "windows", false, false},
		{corev1.LabelOSStable, "windows", true, true},
		{v1.LabelCapacityType, "reserved", true, false},
		{v1.LabelCapacityType, "ondemand", true, true},
		{"example.com/team", "a", true, false},
	} {
		pool, err := applied(f.edit(poolText, fmt.Sprintf(`spec: {limits: {cpu: 0}, %s}`, requiring(test.key, test.value))), f.Pools[0])
		must(t, err)
		var class *awsv1.EC2NodeClass
		if test.resolved {
			class = f.Classes[0]
		}
		if got := Mismatch(pool, class); (got != "") != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}

	f.Pools[0].Spec.Template.Spec.Requirements = []v1.Requirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"us-east-1a"}}}
	if got := f.editClass(`spec: {subnetSelectorTerms: [{id: ` + f.subnet("us-east-1b") + `}]}`).Mismatches; got["web"] == "" {
		t.Errorf("a class that leaves the pool's only zone gave %v", got)
	}
}

func TestARetiringClassNamesThePoolsThatHoldIt(t *testing.T) {
	f := newFixture(t, "m5.large", 2, 1)
	if left := f.RetiringClass("default"); len(left.Nodes) != 2 || !strings.Contains(strings.Join(left.Holds(), " "), "Pool web still names this class") {
		t.Errorf("%v are left, held by %q", left.Nodes, left.Holds())
	}
	f.Pools[0].Annotations = map[string]string{v1.AnnotationRetiring: "2026-01-01T00:00:00Z"}
	if left := f.RetiringClass("default"); len(left.Nodes) > 0 {
		t.Errorf("%v go with their pool, and are counted for the class too", left.Nodes)
	}
}

func TestARenamedClassIsPlannedWithTheImagesOfItsPredecessor(t *testing.T) {
	f := newFixture(t, "m5.large", 1, 1)
	old := f.Classes[0]
	found, err := f.AWS.Images.Find(t.Context(), old)
	must(t, err)
	found.Images = []awsv1.AMI{{ID: "ami-last-good"}}
	newest := old.Status.AMIs[0].ID
	old.Annotations = map[string]string{
		image.AnnotationRecord: image.Encode(image.Follow(old, found)), image.AnnotationRejection: image.Encode(image.Rejection{Image: newest}),
	}
	renamed, err := f.resolved(t.Context(), Edit{After: f.object(classText, `metadata: {name: next}`)})
	must(t, err)
	if !image.Same(renamed.Status.AMIs, found.Images) {
		t.Errorf("the class would launch %v, though %s was rejected", renamed.Status.AMIs, newest)
	}
}
