package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

type jobRun struct {
	name          string
	start, length time.Duration
}

func jobRuns(t *testing.T, day Day) (runs []jobRun, pools []string) {
	t.Helper()
	timeline, err := day.Timeline()
	if err != nil {
		t.Fatal(err)
	}
	for _, event := range timeline {
		switch object := event.Object().(type) {
		case *v1.NodePool:
			pools = append(pools, fmt.Sprint(object.Name, " ", object.Spec.Disruption.ConsolidateAfter))
		case *batchv1.Job:
			length, _ := strconv.Atoi(object.Spec.Template.Annotations["sandbox.joiner.dev/run-seconds"])
			runs = append(runs, jobRun{object.Name, event.At, time.Duration(length) * time.Second})
		}
	}
	return runs, pools
}

func TestACIDayIsAWaveOfShortJobs(t *testing.T) {
	day := DefaultDay()
	day.Kind, day.Pods, day.Minutes = CI, 1000, 240
	runs, _ := jobRuns(t, day)
	var morning, noon int
	for _, run := range runs {
		if run.length < time.Minute || run.length > 15*time.Minute || run.start >= WarmUp+day.Length() {
			t.Fatalf("got the job %+v", run)
		}
		runsAt := func(at time.Duration) bool { return run.start <= at && at < run.start+run.length }
		if runsAt(15 * time.Minute) {
			morning++
		}
		if runsAt(WarmUp + day.Length()/2) {
			noon++
		}
	}
	if morning > 250 || noon < 750 || noon > 1250 {
		t.Errorf("%d jobs run in the morning and %d at noon, want about 100 and 1000", morning, noon)
	}
	day.Seed++
	if other, _ := jobRuns(t, day); slices.Equal(runs, other) {
		t.Error("the seed changes nothing")
	}
}

func TestATraceKeepsItsArrivalAndEndTimes(t *testing.T) {
	day := DefaultDay()
	day.Kind, day.From, day.Minutes, day.Trace = Alibaba, 1000*time.Second, 10, filepath.Join(t.TempDir(), "trace.csv")
	const trace = `name,cpu_milli,memory_mib,num_gpu,creation_time,deletion_time
ended,1,1,0,0,1000
running,1,1,1,10,1060
arrives,1,1,0,1120,4720
instant,1,1,0,1200,1200
late,1,1,0,1600,1700
`
	if err := os.WriteFile(day.Trace, []byte(trace), 0o644); err != nil {
		t.Fatal(err)
	}
	runs, pools := jobRuns(t, day)
	if want := []jobRun{{"task1", 0, WarmUp + time.Minute}, {"task2", WarmUp + 2*time.Minute, time.Hour}}; !slices.Equal(runs, want) {
		t.Errorf("got %v, want %v", runs, want)
	}
	if want := []string{"default 0s", "gpu 0s"}; !slices.Equal(pools, want) {
		t.Errorf("the pools are %q, want %q", pools, want)
	}
	day.From = 2 * time.Hour
	if _, err := day.Timeline(); err == nil {
		t.Error("a day after the trace's end has a timeline")
	}
}
