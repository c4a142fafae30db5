package nodeclass

import (
	"testing"
	"time"

	"k8s.io/client-go/tools/record"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/controller/telemetry/events"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/engine/image"
)

func TestANewClassGoesOnFromAnotherWithTheSameTerms(t *testing.T) {
	w := newWorld(t, true)
	w.svc.Events = events.NewRecorder(&record.FakeRecorder{}, w.clock)
	settle := func(class *awsv1.EC2NodeClass) []awsv1.AMI {
		for range 2 {
			w.clock.Step(10 * time.Minute)
			w.step(class)
		}
		return class.Status.AMIs
	}
	old := w.create("old", nil)
	good := settle(old)
	w.ReleaseImages()
	settle(old)

	renamed := w.create("renamed", nil)
	if got := settle(renamed); len(good) == 0 || !image.Same(got, good) {
		t.Errorf("during the soak, a new class launches %v instead of %v", got, good)
	}
	other := w.create("other", func(spec *awsv1.EC2NodeClassSpec) { spec.AMISelectorTerms[0].Alias = "bottlerocket@latest" })
	if got := settle(other); len(got) == 0 || image.Has(good, got[0].ID) {
		t.Errorf("a class of another family launches %v", got)
	}

	w.clock.Step(image.DefaultSoak)
	bad := settle(old)
	if image.Same(bad, good) || !image.Same(settle(renamed), bad) {
		t.Fatalf("after the soak, the classes launch %v and %v", bad, renamed.Status.AMIs)
	}
	w.must(kube.Annotate(t.Context(), w.svc, old, image.AnnotationRejection, image.Encode(image.Rejection{Image: bad[0].ID})))
	settle(old)
	if got := settle(w.create("after-rejection", nil)); !image.Same(got, good) {
		t.Errorf("after one class's rejection, a new class launches %v instead of %v", got, good)
	}
}
