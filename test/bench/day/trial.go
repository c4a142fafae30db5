package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/test/bench/internal/rig"
	"joiner.dev/joiner/test/bench/scenario"
)

// trial is one autoscaler's day. On a sandbox that was given it has no name, sandbox or controller.
type trial struct {
	name                 string
	install              func(context.Context, *sandbox.Sandbox) error
	samplesFile, logFile string

	config     *rest.Config
	sandbox    *sandbox.Sandbox
	controller *controller
	meter      *meter
	used       rig.Usage
}

// result is a trial's line of output.
type result struct {
	Autoscaler string `json:"autoscaler,omitempty"`
	summary
	CPUSeconds float64 `json:"cpuSeconds,omitempty"`
	PeakMiB    float64 `json:"peakMiB,omitempty"`
}

// prepare returns when the autoscaler is up. Call stop even if it fails.
func (t *trial) prepare(ctx context.Context, o options) (err error) {
	if o.kubeconfig != "" {
		if t.config, err = clientcmd.BuildConfigFromFlags("", o.kubeconfig); err != nil {
			return err
		}
		t.config.QPS = -1
		return nil
	}
	o.sandbox.Progress = os.Stderr
	if o.sandbox.BinDir, err = filepath.Abs(o.sandbox.BinDir); err != nil {
		return err
	}
	if t.sandbox, err = sandbox.Start(ctx, o.sandbox); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Installing %s on Kubernetes %s, which scores nodes by %s\n", t.name, t.sandbox.Version, o.sandbox.Cluster.Scoring)
	t.config = t.sandbox.Config
	if err := t.install(ctx, t.sandbox); err != nil {
		return err
	}
	t.controller = runningIn(t.sandbox)
	return nil
}

func (t *trial) play(ctx context.Context, timeline scenario.Timeline, length time.Duration) error {
	t.meter = newMeter()
	p := &player{prefix: t.prefix(), timeline: timeline, length: length, meter: t.meter}
	if t.samplesFile != "" {
		file, err := os.Create(t.samplesFile)
		if err != nil {
			return err
		}
		defer file.Close()
		p.onSample = append(p.onSample, func(s sample) error { return json.NewEncoder(file).Encode(savedSample{t.name, s}) })
	}
	if t.controller == nil {
		return p.play(ctx, t.config)
	}
	p.check = func() error {
		t.used = t.controller.usage()
		return t.sandbox.Err()
	}
	err := p.play(ctx, t.config)
	if t.logFile != "" {
		err = errors.Join(err, os.WriteFile(t.logFile, []byte(t.sandbox.Controllers.Logs()), 0o644))
	}
	return err
}

func (t *trial) result() result {
	return result{t.name, t.meter.summarize(), round(t.used.CPUSeconds, 1), round(t.used.PeakMiB, 0)}
}

func (t *trial) stop() {
	if t.controller != nil {
		t.controller.warnOfRestarts()
	}
	if t.sandbox != nil {
		t.sandbox.Stop()
	}
}

func (t *trial) prefix() string {
	if t.name == "" {
		return ""
	}
	return t.name + ": "
}

// beside puts a word before a file's extension. No file stays no file.
func beside(path, word string) string {
	if path == "" {
		return ""
	}
	extension := filepath.Ext(path)
	return strings.TrimSuffix(path, extension) + "." + word + extension
}
