package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/process"
	"joiner.dev/joiner/sandbox/sandboxtest"
	"joiner.dev/joiner/test/karpenter"
)

// TestMain lets the test binary stand in for Karpenter, when it has the environment of Karpenter's pod.
func TestMain(m *testing.M) {
	if os.Getenv("LEADER_ELECTION_NAMESPACE") == "" {
		m.Run()
		return
	}
	fmt.Println(os.Environ())
	fmt.Println(http.ListenAndServe(process.Loopback+":"+os.Getenv("HEALTH_PROBE_PORT"), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
}

func TestKarpenterIsAwaitedMeasuredAndEnded(t *testing.T) {
	t.Setenv("BATCH_MAX_DURATION", "1m")
	programs, err := karpenter.Programs(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	sandboxtest.Binary(t, "terraform-provider-joiner")
	box := sandboxtest.Start(t, sandbox.Options{Programs: programs})
	if err := installKarpenter(t.Context(), box.Sandbox); err != nil {
		t.Fatal(err)
	}
	log := box.Controllers.Logs()
	for _, want := range []string{"CLUSTER_NAME=sandbox", "AWS_ENDPOINT_URL=" + box.AWSURL, "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + box.AWSURL} {
		if !strings.Contains(log, want) {
			t.Errorf("%s is missing from %s", want, log)
		}
	}
	if strings.Contains(log, "BATCH_MAX_DURATION") {
		t.Error("the controller inherited a setting from the benchmark's environment")
	}
	if used := runningIn(box.Sandbox).usage(); runtime.GOOS == "linux" && used.PeakMiB == 0 {
		t.Errorf("got %+v", used)
	}
	box.Kubectl(t, "", "scale", "--namespace=kube-system", "deployment/karpenter", "--replicas=0")
	sandboxtest.Eventually(t, time.Minute, "the process to end", func() error {
		if len(box.Controllers.Processes()) > 0 {
			return errors.New("it still runs")
		}
		return nil
	})
}
