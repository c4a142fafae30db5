package install

import (
	"testing"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/instancetype"
)

func TestAnImportLeavesOutWhatJoinerKeepsForItself(t *testing.T) {
	annotations := map[string]string{eligibility.AnnotationHourlyLimit: "2"}
	for _, key := range []string{
		engine.AnnotationMemory, eligibility.AnnotationRecent, instancetype.AnnotationObservedNodes, v1.AnnotationRetiring,
		adoptableAnnotation, ownerAnnotation, handedOverAnnotation,
	} {
		annotations[key] = "a"
	}
	pool := Named(NodePool, "", "web")
	pool.SetAnnotations(annotations)
	DropMarks(pool)
	if left := pool.GetAnnotations(); len(left) != 1 || left[eligibility.AnnotationHourlyLimit] != "2" {
		t.Errorf("the annotations are %v", left)
	}
}
