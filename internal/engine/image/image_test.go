package image

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
)

func TestSelect(t *testing.T) {
	// A step is "HOUR FOUND@CREATED WANT". Before it, "reject ID" and "retry" edit the class, "idle" ends its nodes, and
	// "1.35" or an alias changes what is resolved.
	for name, steps := range map[string][]string{
		"a first image has no soak, and the next has":        {"0 a@0 a", "10 b@10 a", "81 b@10 a", "82 b@10 b"},
		"an image that is old already is taken":              {"0 a@0 a", "200 b@100 b"},
		"a newer image takes the place of one that soaks":    {"0 a@0 a", "10 b@10 a", "20 c@20 a", "83 c@20 a", "92 c@20 c"},
		"frequent releases do not keep the class behind":     {"0 a@0 a", "10 b@10 a", "70 c@70 a", "130 d@130 a", "142 d@130 c", "202 d@130 d"},
		"a release that is withdrawn is never taken":         {"0 a@0 a", "10 b@10 a", "20 a@0 a", "100 a@0 a"},
		"a rejected image is skipped until there is a newer": {"0 a@0 a", "100 b@10 b", "reject b", "101 b@10 a", "500 b@10 a", "600 c@600 a", "672 c@600 c"},
		"a retry takes it again":                             {"0 a@0 a", "100 b@10 b", "reject b", "101 b@10 a", "retry", "102 b@10 b"},
		"an image that ran no node is not the last good":     {"0 a@0 a", "100 b@10 b", "idle", "200 c@110 c", "reject c", "201 c@110 a"},
		"a Kubernetes upgrade takes effect at once":          {"0 a@0 a", "1.35", "10 b@10 b", "reject b", "11 b@10 a"},
		"an edit takes effect at once, with no way back":     {"0 a@0 a", "bottlerocket@latest", "10 b@10 b", "reject b", "11 b@10 b"},
		"an unpinned class soaks, and has a way back":        {"al2023@v20260101", "0 a@0 a", "al2023@latest", "11 b@10 a", "82 b@10 b", "reject b", "83 b@10 a"},
		"a pin does not make a rejection forgotten":          {"0 a@0 a", "100 b@10 b", "reject b", "al2023@v20260101", "101 a@0 a", "al2023@latest", "102 b@10 a"},
		"a pinned image is never given up":                   {"0 a@0 a", "al2023@v20260101", "10 b@10 b", "reject b", "11 b@10 b"},
	} {
		t.Run(name, func(t *testing.T) {
			class := &awsv1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{}}}
			class.Spec.AMISelectorTerms = []awsv1.AMISelectorTerm{{Alias: "al2023@latest"}}
			kubernetes, runs := "1.34", true
			at := func(hour int) time.Time { return time.Date(2026, 1, 1, hour, 0, 0, 0, time.UTC) }
			for _, step := range steps {
				var hour, created int
				var id, want string
				switch _, err := fmt.Sscan(strings.Replace(step, "@", " ", 1), &hour, &id, &created, &want); {
				case err == nil:
					record := Select(class, Found{[]awsv1.AMI{{ID: id}}, at(created), kubernetes}, func(string) bool { return runs }, at(hour))
					if class.Annotations[AnnotationRecord] = Encode(record); record.Current[0].ID != want {
						t.Fatalf("at %q the class launches %s", step, record.Current[0].ID)
					}
				case strings.HasPrefix(step, "reject "):
					class.Annotations[AnnotationRejection] = Encode(Rejection{Image: strings.TrimPrefix(step, "reject ")})
				case step == "retry":
					delete(class.Annotations, AnnotationRejection)
				case step == "idle":
					runs = false
				case strings.Contains(step, "@"):
					class.Spec.AMISelectorTerms[0].Alias = step
				default:
					kubernetes = step
				}
			}
		})
	}
}

func TestAClassThatAnEarlierReleaseResolvedKeepsItsImageDuringASoak(t *testing.T) {
	now := time.Now()
	class := &awsv1.EC2NodeClass{Status: awsv1.EC2NodeClassStatus{AMIs: []awsv1.AMI{{ID: "running"}}}}
	class.Spec.AMISelectorTerms = []awsv1.AMISelectorTerm{{Alias: "al2023@latest"}}
	condition.SetTrue(class, awsv1.ConditionAMIsReady, now)
	if record := Select(class, Found{Images: []awsv1.AMI{{ID: "new"}}, Created: now}, nil, now); !Has(record.Current, "running") || !Has(record.Soaking, "new") {
		t.Errorf("the record is %+v", record)
	}
}
