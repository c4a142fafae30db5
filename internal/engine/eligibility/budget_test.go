package eligibility

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// noon is on a Monday.
var noon = time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC)

func poolWith(annotations map[string]string, budgets ...v1.Budget) *v1.NodePool {
	return &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: annotations}, Spec: v1.NodePoolSpec{Disruption: v1.Disruption{Budgets: budgets}}}
}

func TestAllowance(t *testing.T) {
	officeHours := v1.Budget{Nodes: "0", Schedule: "0 9 * * mon-fri", Duration: "8h"}
	annotated := func(key, value string) *v1.NodePool { return poolWith(map[string]string{key: value}) }
	for name, test := range map[string]struct {
		pool  *v1.NodePool
		usage Usage
		want  int
		why   string
		until time.Time
	}{
		"default rounds up":    {pool: poolWith(nil), usage: Usage{Nodes: 21}, want: 3},
		"default at a tenth":   {pool: poolWith(nil), usage: Usage{Nodes: 20}, want: 2},
		"empty list":           {pool: poolWith(nil, []v1.Budget{}...), usage: Usage{Nodes: 20}, want: Unlimited},
		"smallest wins":        {pool: poolWith(nil, v1.Budget{Nodes: "50%"}, v1.Budget{Nodes: "4"}), usage: Usage{Nodes: 20, Unavailable: 1}, want: 3},
		"huge count":           {pool: poolWith(nil, v1.Budget{Nodes: "99999999999999999999"}), want: Unlimited},
		"other reason":         {pool: poolWith(nil, v1.Budget{Nodes: "0", Reasons: []v1.DisruptionReason{"Empty"}}), want: Unlimited},
		"used up":              {pool: poolWith(nil), usage: Usage{Nodes: 5, Unavailable: 2}, why: "allows 1 at a time"},
		"schedule active":      {pool: poolWith(nil, officeHours), why: "budgets[0]", until: noon.Add(5 * time.Hour)},
		"schedule just ended":  {pool: poolWith(nil, v1.Budget{Nodes: "0", Schedule: "@daily", Duration: "12h"}), want: Unlimited},
		"schedule just begun":  {pool: poolWith(nil, v1.Budget{Nodes: "0", Schedule: "0 12 * * *", Duration: "1m"}), why: "schedule", until: noon.Add(time.Minute)},
		"schedule never fires": {pool: poolWith(nil, v1.Budget{Nodes: "0", Schedule: "0 0 30 2 *", Duration: "1h"}), want: Unlimited},
		"time zone":            {pool: poolWith(map[string]string{AnnotationTimeZone: "America/Los_Angeles"}, officeHours), want: Unlimited},
		"inside a window":      {pool: annotated(AnnotationWindows, "0 2 * * sat for 2h; 0 11 * * * for 2h;"), usage: Usage{Nodes: 1}, want: 1},
		"outside the windows":  {pool: annotated(AnnotationWindows, "0 22 * * * for 2h"), usage: Usage{Nodes: 1}, why: "outside the times", until: noon.Add(10 * time.Hour)},
		"hourly limit":         {pool: annotated(AnnotationHourlyLimit, "3"), usage: Usage{Nodes: 100, Unavailable: 1, Planned: 1}, want: 2},

		"backward weekdays": {pool: poolWith(nil, v1.Budget{Nodes: "5", Schedule: "0 0 * * sat-sun", Duration: "1h"}), why: `"0 0 * * sat,sun"`},
		"interval":          {pool: poolWith(nil, v1.Budget{Schedule: "@every 1h", Duration: "1m"}), why: "names no time of day"},
		"zone in schedule":  {pool: poolWith(nil, v1.Budget{Schedule: "TZ=UTC", Duration: "1m"}), why: "not valid cron"},
		"empty field":       {pool: poolWith(nil, v1.Budget{Schedule: ", * * * *", Duration: "1m"}), why: "only commas"},
		"no duration":       {pool: poolWith(nil, v1.Budget{Schedule: "@daily"}), why: "must come together"},
		"bad count":         {pool: poolWith(nil, v1.Budget{Nodes: "101%"}), why: "up to 100%"},
		"bad zone":          {pool: annotated(AnnotationTimeZone, "Mars/Olympus"), why: "Europe/Berlin"},
		"bad window":        {pool: annotated(AnnotationWindows, ""), why: "for 8h"},
		"bad hourly limit":  {pool: annotated(AnnotationHourlyLimit, "-1"), why: "a whole number"},
		"bad duration":      {pool: annotated(AnnotationShortLived, "-5m"), why: "negative"},
		"bad switch":        {pool: annotated(AnnotationTerminateFirst, "yes"), why: "true or false"},
	} {
		t.Run(name, func(t *testing.T) {
			got := PolicyOf(test.pool).Allowance(v1.DisruptionReasonDrifted, test.usage, noon)
			if got.Nodes != test.want || (got.Blocker != nil) != (test.why != "") {
				t.Fatalf("got %d (%+v), want %d", got.Nodes, got.Blocker, test.want)
			}
			if r := got.Blocker; r != nil && (!strings.Contains(r.Message, test.why) || !r.Until.Equal(test.until)) {
				t.Errorf("got %+v, want %q until %s", r, test.why, test.until)
			}
		})
	}
}

func TestTheHourlyRecordSlides(t *testing.T) {
	pool := poolWith(map[string]string{AnnotationHourlyLimit: "3"}, v1.Budget{Nodes: "100"})
	pool.Annotations[AnnotationRecent] = PolicyOf(pool).Record(2, noon)
	pool.Annotations[AnnotationRecent] = PolicyOf(pool).Record(1, noon.Add(30*time.Minute))
	for after, want := range map[time.Duration]int{59 * time.Minute: 0, time.Hour: 2, 90 * time.Minute: 3} {
		if got := PolicyOf(pool).Allowance(v1.DisruptionReasonEmpty, Usage{}, noon.Add(after)).Nodes; got != want {
			t.Errorf("after %s the allowance is %d, want %d", after, got, want)
		}
	}
}

func TestSpansAgreeWithAMinuteByMinuteReading(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const minutes = 2 * 24 * 60
	for range 50 {
		var budgets []v1.Budget
		want := make([]int, minutes)
		for i := range want {
			want[i] = Unlimited
		}
		for range 1 + random.IntN(3) {
			minute, every, length, size := random.IntN(60), 1+random.IntN(12), 1+random.IntN(600), random.IntN(4)
			budgets = append(budgets, v1.Budget{Nodes: fmt.Sprint(size), Schedule: fmt.Sprintf("%d */%d * * *", minute, every), Duration: v1.Duration(fmt.Sprint(length, "m"))})
			for start := -length; start < minutes; start++ {
				if at := noon.Add(time.Duration(start) * time.Minute); at.Minute() == minute && at.Hour()%every == 0 {
					for i := max(0, start); i < min(minutes, start+length); i++ {
						want[i] = min(want[i], size)
					}
				}
			}
		}
		var got []int
		for _, span := range PolicyOf(poolWith(nil, budgets...)).Spans(v1.DisruptionReasonEmpty, 10, noon, noon.Add(minutes*time.Minute)) {
			for range span.To.Sub(span.From) / time.Minute {
				got = append(got, span.Limit)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("%+v (-want +got):\n%s", budgets, diff)
		}
	}
}

func TestWarningsPointOutUncoveredHours(t *testing.T) {
	officeHours := v1.Budget{Nodes: "10%", Schedule: "0 9 * * mon-fri", Duration: "8h"}
	if got := PolicyOf(poolWith(nil, officeHours)).Warnings(noon); len(got) != 3 || !strings.Contains(got[0], "Empty for 128 hours") {
		t.Errorf("office hours alone: %q", got)
	}
	if got := PolicyOf(poolWith(nil, officeHours, v1.Budget{Nodes: "1"})).Warnings(noon); len(got) != 0 {
		t.Errorf("with a standing budget: %q", got)
	}
	never := v1.Budget{Nodes: "0", Schedule: "0 0 30 2 *", Duration: "1h"}
	if got := PolicyOf(poolWith(nil, v1.Budget{}, never)).Warnings(noon); len(got) != 1 || !strings.Contains(got[0], "budgets[1] is never active") {
		t.Errorf("30 February: %q", got)
	}
}
