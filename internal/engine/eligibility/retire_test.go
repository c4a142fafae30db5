package eligibility

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

func TestNoPolicyKeepsADeletedPoolForEver(t *testing.T) {
	mondayNoon := time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)
	freeze := v1.Budget{Nodes: "0", Schedule: "0 9 * * mon-fri", Duration: "8h"}
	const nights = "0 22 * * * for 2h"
	for name, test := range map[string]struct {
		budget      v1.Budget
		annotations map[string]string
		want        int
	}{
		"standing zero":         {budget: v1.Budget{Nodes: "0%"}, want: 1},
		"endless freeze":        {budget: v1.Budget{Nodes: "0", Schedule: "@daily", Duration: "24h"}, want: 1},
		"unreadable schedule":   {budget: v1.Budget{Nodes: "5", Schedule: "0 0 * * sat-sun", Duration: "1h"}, want: 1},
		"unreadable zone":       {annotations: map[string]string{AnnotationTimeZone: "Nowhere"}, want: 1},
		"none an hour":          {annotations: map[string]string{AnnotationHourlyLimit: "0"}, want: 1},
		"window never open":     {annotations: map[string]string{AnnotationWindows: "0 0 30 2 * for 1h"}, want: 3},
		"freeze that ends":      {budget: freeze, want: 0},
		"window that opens":     {annotations: map[string]string{AnnotationWindows: nights}, want: 0},
		"any time, in a freeze": {budget: freeze, annotations: map[string]string{AnnotationRetireAnyTime: "true"}, want: 1},
		"any time, by day":      {annotations: map[string]string{AnnotationRetireAnyTime: "true", AnnotationWindows: nights, AnnotationHourlyLimit: "1"}, want: 3},
	} {
		pool := &v1.NodePool{}
		pool.Annotations, pool.Spec.Disruption.Budgets = test.annotations, []v1.Budget{{Nodes: "3"}, test.budget}
		allowed := func() int {
			return PolicyOf(pool).Allowance(v1.DisruptionReasonDrifted, Usage{Nodes: 100}, mondayNoon).Nodes
		}
		if got := allowed(); got != 0 {
			t.Errorf("%s: %d may go before the deletion", name, got)
		}
		pool.DeletionTimestamp = new(metav1.NewTime(mondayNoon))
		if got := allowed(); got != test.want {
			t.Errorf("%s: %d may go, want %d", name, got, test.want)
		}
	}
}
