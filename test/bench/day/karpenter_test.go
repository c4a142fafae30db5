package main

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"joiner.dev/joiner/sandbox/process"
)

// TestMain lets the test binary stand in for Karpenter.
func TestMain(m *testing.M) {
	switch os.Getenv("FAKE_KARPENTER") {
	case "":
		m.Run()
	case "crash":
		fmt.Println("no such cluster")
		os.Exit(3)
	case "serve":
		fmt.Println(os.Environ())
		start := time.Now()
		fmt.Println(http.ListenAndServe(process.Loopback+":"+os.Getenv("HEALTH_PROBE_PORT"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if time.Since(start) < 500*time.Millisecond {
				w.WriteHeader(http.StatusInternalServerError)
				return
			}
			fmt.Println("caches are synced")
		})))
	}
}

func startFake(t *testing.T, behaviour string) (controller, error) {
	t.Helper()
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return startKarpenter(t.Context(), path, "sandbox", map[string]string{"FAKE_KARPENTER": behaviour})
}

func TestKarpenterIsAwaitedMeasuredAndEnded(t *testing.T) {
	t.Setenv("BATCH_MAX_DURATION", "1m")
	c, err := startFake(t, "serve")
	if err != nil {
		t.Fatal(err)
	}
	defer c.stop()
	if log := c.logs(); !strings.Contains(log, "caches are synced") || !strings.Contains(log, "CLUSTER_NAME=sandbox") || strings.Contains(log, "BATCH_MAX_DURATION") {
		t.Errorf("want a ready controller with only its own settings, and its log is %q", log)
	}
	if used, err := c.usage(); err != nil || runtime.GOOS == "linux" && used.PeakMiB == 0 {
		t.Errorf("got %+v and the error %v", used, err)
	}
	c.stop()
	if syscall.Kill(c.(*karpenter).process.PID(), 0) == nil {
		t.Error("the process still runs")
	}
	if _, err := c.usage(); err == nil {
		t.Error("the day would go on without its controller")
	}
}

func TestKarpenterThatExitsIsAnError(t *testing.T) {
	if _, err := startFake(t, "crash"); err == nil || !strings.Contains(err.Error(), "status 3") || !strings.Contains(err.Error(), "no such cluster") {
		t.Errorf("got %v, want the status and the log", err)
	}
}
