package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"text/template"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/test/bench/internal/rig"
)

const (
	replicasPerService = 100
	defaultPodsPerNode = 20
	// nodeMilliCPU is what the pods on a full node request together.
	nodeMilliCPU = 7600
	// The cluster grows in steps, since kube-scheduler tries every waiting pod again for each new node.
	servicesPerStep = 5

	stillBeforeIdle = time.Minute
	idleTime        = 5 * time.Minute
	scrapeEvery     = 30 * time.Second
	rolloutEvery    = time.Minute
)

//go:embed scale.yaml.tmpl
var scaleTemplate string

type service struct {
	Name                string
	MilliCPU, MemoryMiB int
	// Spread gives it a zone spread and a PDB.
	Spread bool
}

func serviceName(i int) string { return fmt.Sprint("svc", i) }

// scalePhases measures the controller while the cluster grows, at rest, across a crash, and under churn.
func (b *bench) scalePhases(ctx context.Context) error {
	services := make([]service, b.nodes*b.podsPerNode/replicasPerService)
	for i := range services {
		services[i] = service{serviceName(i), nodeMilliCPU / b.podsPerNode, 256 + 64*(i%7), i%3 == 0}
	}
	var manifests bytes.Buffer
	if err := template.Must(template.New("").Parse(scaleTemplate)).Execute(&manifests, services); err != nil {
		return err
	}
	b.sandbox.AWS.ResetCalls()
	first, err := b.load(ctx, fmt.Sprintf("%d Deployments", len(services)), manifests.Bytes())
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(services, servicesPerStep) {
		for range batch {
			if err := b.edit(ctx, b.replicas/replicasPerService, replicasPerService, 0); err != nil {
				return err
			}
			b.replicas += replicasPerService
		}
		if first, err = b.awaitRunning(ctx); err != nil {
			return err
		}
	}
	_, grown, err := b.leader(ctx)
	if err != nil {
		return err
	}
	b.add(fmt.Sprintf("When all %d pods first run: nodes", b.replicas), count, float64(first.instances), noTarget)
	b.add("  time", seconds, time.Since(b.began).Seconds(), noTarget)
	b.add("  CPU", seconds, grown.CPUSeconds, noTarget)
	b.add("  AWS calls", count, b.awsCalls(), noTarget)

	if err := b.idle(ctx); err != nil {
		return err
	}
	if err := b.crash(ctx); err != nil || b.churn == 0 {
		return err
	}
	return b.keepChanging(ctx, len(services))
}

// awsCalls prints the calls since the last time by action, and returns their number.
func (b *bench) awsCalls() (total float64) {
	counts := b.sandbox.AWS.CallCounts()
	b.sandbox.AWS.ResetCalls()
	var parts []string
	for _, action := range slices.Sorted(maps.Keys(counts)) {
		total += float64(counts[action])
		parts = append(parts, fmt.Sprintf("%d x %s", counts[action], action))
	}
	fmt.Fprintln(b.out, "AWS calls:", strings.Join(parts, ", "))
	return total
}

func (b *bench) idle(ctx context.Context) error {
	b.heading("Waiting for the cluster to stand still")
	atRest := false
	rest, _, err := b.watch(ctx, startPatience, func(s sample, still time.Duration) bool {
		atRest = s.running == b.replicas && still >= stillBeforeIdle
		return atRest
	})
	if err != nil || !atRest {
		return cmp.Or(err, fmt.Errorf("the cluster did not stand still within %s", startPatience))
	}
	fmt.Fprintf(b.out, "\nAt rest: watching for %s\n", idleTime)
	b.sandbox.AWS.ResetCalls()
	began := time.Now()
	readings, err := b.follow(ctx, idleTime, func() error { return nil })
	if err != nil {
		return err
	}
	length, last := time.Since(began), readings[len(readings)-1]
	requests, err := b.sandbox.Requests()
	if err != nil {
		return err
	}
	var all, polls float64
	for _, r := range requests {
		if r.Time.After(began) && strings.HasSuffix(r.User, ":karpenter") {
			if all++; (r.Resource == "pods" || r.Resource == "nodes") && (r.Verb == "get" || r.Verb == "list") {
				polls++
			}
		}
	}
	if all == 0 {
		return errors.New("the audit log shows no request of the controller, not even for its lease")
	}
	b.add("At rest: nodes", count, float64(rest.instances), noTarget)
	b.add("  share of a core", percent, 100*(last.CPUSeconds-readings[0].CPUSeconds)/length.Seconds(), 5)
	b.add("  memory", mib, last.ResidentMiB, 300)
	b.add("  reads of pods or nodes", count, polls, 0)
	b.add("  API requests a minute", rate, all/length.Minutes(), noTarget)
	b.add("  AWS calls a minute", rate, b.awsCalls()/length.Minutes(), noTarget)
	return nil
}

// follow calls step and reads the leader's use, once in each scrapeEvery, for that long.
func (b *bench) follow(ctx context.Context, length time.Duration, step func() error) ([]rig.Usage, error) {
	var readings []rig.Usage
	ticks := time.Tick(scrapeEvery)
	followed := 0
	for began := time.Now(); ; {
		pid, reading, err := b.leader(ctx)
		if err != nil {
			return nil, err
		}
		if followed = cmp.Or(followed, pid); pid != followed {
			return nil, errors.New("the leader changed, so its readings cannot be compared; run again on a quieter machine")
		}
		if readings = append(readings, reading); time.Since(began) >= length {
			return readings, nil
		}
		s := b.sample()
		fmt.Fprintf(b.out, "%8s %5d/%-5d pods %4d nodes %5d evictions %7.1f CPU s %4.0f MiB\n",
			time.Since(began).Round(time.Second), s.running, s.pods, s.instances, s.evictions, reading.CPUSeconds, reading.ResidentMiB)
		if err := step(); err != nil {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-ticks:
		}
	}
}

// crash kills the leader, asks for more pods than the nodes have room for, and times the next launch.
func (b *bench) crash(ctx context.Context) error {
	b.heading("Killing the leader")
	leader, err := b.sandbox.Controllers.Leader(ctx)
	if err != nil {
		return err
	}
	before, killed := b.sample().instances, time.Now()
	extra := max(replicasPerService, b.podsPerNode*(before-b.nodes+1))
	if err := errors.Join(b.sandbox.Controllers.Kill(leader.Pod), b.edit(ctx, 1, replicasPerService+extra, 0)); err != nil {
		return err
	}
	b.replicas += extra
	if _, _, err := b.watch(ctx, startPatience, func(s sample, _ time.Duration) bool { return s.instances > before }); err != nil {
		return err
	}
	b.add("From the leader's crash to the next launch", seconds, time.Since(killed).Seconds(), 30)
	_, err = b.awaitRunning(ctx)
	return err
}

// edit sets a service's replicas. A new release also replaces all its pods.
func (b *bench) edit(ctx context.Context, service, replicas, release int) error {
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	if release > 0 {
		patch = fmt.Appendf(nil, `{"spec":{"replicas":%d,"template":{"metadata":{"labels":{"release":"%d"}}}}}`, replicas, release)
	}
	_, err := b.sandbox.Client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(ctx, serviceName(service), types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// keepChanging rolls out and resizes one service after another, so that nodes come and go too. Memory is
// flat if the last quarter's mean is within a tenth of the second's; the first warms the caches.
func (b *bench) keepChanging(ctx context.Context, services int) error {
	fmt.Fprintf(b.out, "\nChurn: %s\n", b.churn)
	random, release, before := rand.New(rand.NewPCG(1, 1)), 0, b.sample()
	b.sandbox.AWS.ResetCalls()
	began := time.Now()
	readings, err := b.follow(ctx, b.churn, func() error {
		if time.Since(began) < time.Duration(release)*rolloutEvery {
			return nil
		}
		release++
		return b.edit(ctx, random.IntN(services), replicasPerService/2+random.IntN(replicasPerService+1), release)
	})
	if err != nil {
		return err
	}
	quarter := func(n int) (mean float64) {
		part := readings[(n-1)*len(readings)/4 : n*len(readings)/4]
		for _, reading := range part {
			mean += reading.ResidentMiB / float64(len(part))
		}
		return mean
	}
	b.add("Under churn: rollouts", count, float64(release), noTarget)
	b.add("  evictions", count, float64(b.sample().evictions-before.evictions), noTarget)
	b.add("  share of a core", percent, 100*(readings[len(readings)-1].CPUSeconds-readings[0].CPUSeconds)/b.churn.Seconds(), noTarget)
	b.add("  AWS calls a minute", rate, b.awsCalls()/b.churn.Minutes(), noTarget)
	b.add("  mean memory, second quarter", mib, quarter(2), noTarget)
	b.add("  mean memory, last quarter", mib, quarter(4), 1.1*quarter(2))

	// A controller that is stuck has flat memory too.
	if err := b.resize(ctx, func(replicas int32) int32 { return replicas }); err != nil {
		return err
	}
	_, err = b.awaitRunning(ctx)
	return err
}
