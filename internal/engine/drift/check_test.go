package drift

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

func TestDynamicDrift(t *testing.T) {
	type c = *v1.NodeClaim
	type s = *Subject
	ignoring := func(list string) func(c, s) {
		return func(_ c, s s) {
			s.Instance.SecurityGroupIDs = []string{"sg-1", "sg-2", "sg-9"}
			s.Class.Annotations = map[string]string{AnnotationIgnoreSecurityGroups: list}
		}
	}
	for name, test := range map[string]struct {
		edit func(c, s)
		want string
	}{
		"current":       {func(c, s) {}, ""},
		"nothing known": {func(_ c, s s) { *s = Subject{Pool: s.Pool} }, ""},
		"class resolves nil": {func(_ c, s s) {
			s.Class.Status, s.ImageID, s.Instance.ReservationID = awsv1.EC2NodeClassStatus{}, "", "cr-1"
		}, ""},
		"no pool":      {func(_ c, s s) { s.Pool, s.ImageID = nil, "ami-2" }, ""},
		"not launched": {func(c c, s s) { c.Status.Conditions, s.ImageID = nil, "ami-2" }, ""},
		"narrower":     {func(c c, _ s) { c.Labels[corev1.LabelArchStable] = "arm64" }, ReasonRequirements},
		"type gone":    {func(_ c, s s) { s.InstanceTypes[0].Name = "m6.large" }, ReasonInstanceType},
		"zone gone":    {func(_ c, s s) { s.InstanceTypes[0].Offerings[0].Zone = "b" }, ReasonInstanceType},
		"type gone, new node": {func(c c, s s) {
			s.InstanceTypes[0].Name, c.CreationTimestamp.Time = "m6.large", now.Add(-time.Minute)
		}, ""},
		"reservation ended": {func(c c, s s) {
			c.Labels[v1.LabelCapacityType], s.InstanceTypes[0].Offerings[0].CapacityType = v1.CapacityTypeReserved, v1.CapacityTypeOnDemand
		}, ""},
		"image":                {func(_ c, s s) { s.ImageID = "ami-2" }, ReasonImage},
		"image before subnet":  {func(_ c, s s) { s.ImageID, s.Instance.SubnetID = "ami-2", "subnet-2" }, ReasonImage},
		"subnet":               {func(_ c, s s) { s.Instance.SubnetID = "subnet-2" }, ReasonSubnet},
		"group missing":        {func(_ c, s s) { s.Instance.SecurityGroupIDs = []string{"sg-1"} }, ReasonSecurityGroup},
		"group extra":          {ignoring("sg-8"), ReasonSecurityGroup},
		"group ignored":        {ignoring("sg-8, sg-9"), ""},
		"all extras ignored":   {ignoring("*"), ""},
		"reservation dropped":  {func(_ c, s s) { s.Instance.ReservationID = "cr-1" }, ReasonCapacityReservation},
		"placement group":      {func(_ c, s s) { s.PlacementGroupID = "pg-2" }, ReasonPlacementGroup},
		"same placement group": {func(c c, s s) { s.PlacementGroupID, c.Labels[v1.LabelPlacementGroupID] = "pg-2", "pg-2" }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			subject := Subject{
				Pool: decode[v1.NodePool](t, fullPool), Class: decode[awsv1.EC2NodeClass](t, fullClass), ImageID: "ami-1",
				// A shortage leaves the offering listed.
				InstanceTypes: []*model.InstanceType{{Name: "m5.large", Offerings: []model.Offering{{Zone: "a", CapacityType: "spot", Available: false}}}},
				Instance:      &Instance{SubnetID: "subnet-1", SecurityGroupIDs: []string{"sg-2", "sg-1"}},
			}
			claim := launched(subject.Pool, subject.Class)
			test.edit(claim, &subject)
			var got Drift
			if found := Check(claim, subject, now); found != nil {
				got = *found
			}
			if got.Reason != test.want {
				t.Errorf("got %+v, want %q", got, test.want)
			}
		})
	}
}

func TestEditsInPlace(t *testing.T) {
	const optIn = `metadata: {annotations: {joiner.dev/labels-in-place: "true"}}`
	selecting := []*corev1.Pod{{Spec: corev1.PodSpec{NodeSelector: map[string]string{"team": "a"}}}}
	spreading := []*corev1.Pod{{Spec: corev1.PodSpec{TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{TopologyKey: "team"}}}}}
	for name, test := range map[string]struct {
		template, pool string
		pods           []*corev1.Pod
		team, note     string
		drifts         bool
	}{
		"nothing":                   {template: `{}`, team: "a", note: "x"},
		"annotation changed":        {template: `{metadata: {annotations: {note: z}}}`, team: "a", note: "z"},
		"annotation removed":        {template: `{metadata: {annotations: {note: null}}}`, team: "a"},
		"label, by default":         {template: `{metadata: {labels: {team: b}, annotations: {note: z}}}`, team: "a", note: "z", drifts: true},
		"label changed":             {template: `{metadata: {labels: {team: b}}}`, pool: optIn, team: "b", note: "x"},
		"label removed":             {template: `{metadata: {labels: {team: null}}}`, pool: optIn, note: "x"},
		"label that a pod selects":  {template: `{metadata: {labels: {team: b}}}`, pool: optIn, pods: selecting, team: "a", note: "x", drifts: true},
		"label that pods spread on": {template: `{metadata: {labels: {team: b}}}`, pool: optIn, pods: spreading, team: "a", note: "x", drifts: true},
		"label that no pod selects": {template: `{metadata: {labels: {tier: back}}}`, pool: optIn, pods: selecting, team: "a", note: "x"},
		"label of the machine":      {template: `{metadata: {labels: {kubernetes.io/arch: arm64}}}`, pool: optIn, team: "a", note: "x", drifts: true},
		"label with a taint":        {template: `{metadata: {labels: {team: b}}, spec: {taints: null}}`, pool: optIn, team: "a", note: "x", drifts: true},
	} {
		t.Run(name, func(t *testing.T) {
			claim := launched(decode[v1.NodePool](t, fullPool), decode[awsv1.EC2NodeClass](t, fullClass))
			claim.Annotations["mine"] = "kept"
			pool := decode[v1.NodePool](t, fullPool, "spec:\n template: "+test.template, test.pool)
			before := maps.Clone(claim.Annotations)
			edited := InPlace(claim, pool, test.pods).Applied(claim)
			if !maps.Equal(before, claim.Annotations) {
				t.Error("the original claim was changed")
			}
			got := []string{edited.Labels["team"], edited.Annotations["note"], edited.Annotations["mine"]}
			if want := []string{test.team, test.note, "kept"}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			if found := Check(edited, Subject{Pool: pool}, now); (found != nil) != test.drifts {
				t.Errorf("drift is %+v", found)
			}
			edited.Annotations["note"] = "set by hand"
			if again := InPlace(edited, pool, test.pods); again != nil {
				t.Errorf("a second pass would write %+v", again)
			}
		})
	}
}
