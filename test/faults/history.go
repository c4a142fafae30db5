package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/controlplane"
)

// Where etcd keeps the objects that a history holds.
const (
	ClaimKeys = "/registry/karpenter.sh/nodeclaims/"
	podKeys   = "/registry/pods/default/"
)

const censusInterval = 200 * time.Millisecond

// History is what happened in a run.
type History struct {
	Writes   []Write
	Censuses []Census
}

// Write is a change to a claim, or to a pod of the namespace "default".
type Write struct {
	Revision int64
	Time     time.Time
	// Object is the last state of one that is Gone.
	Object client.Object
	Gone   bool
}

// Census is what EC2 ran when etcd was at a revision.
type Census struct {
	Revision int64
	Time     time.Time
	// Running gives the pool of each instance, by id. Ended names those that had begun to shut down.
	Running map[string]string
	Ended   sets.Set[string]
}

// Recorder follows a sandbox.
type Recorder struct {
	sandbox *sandbox.Sandbox
	decoder runtime.Decoder

	mu       sync.Mutex
	history  History
	revision int64
	// stored has every key in etcd, with the object if a history holds it.
	stored map[string]client.Object
	// writes counts the changes to each key.
	writes map[string]int
	err    error
}

// Record starts a Recorder, which runs until ctx ends.
func Record(ctx context.Context, s *sandbox.Sandbox, scheme *runtime.Scheme) *Recorder {
	r := &Recorder{sandbox: s, decoder: serializer.NewCodecFactory(scheme).UniversalDeserializer(), stored: map[string]client.Object{}, writes: map[string]int{}}
	go func() { r.fail(s.Follow(ctx, r.note)) }()
	go func() { r.fail(r.takeCensuses(ctx)) }()
	return r
}

func (r *Recorder) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = errors.Join(r.err, err)
}

func (r *Recorder) note(change controlplane.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.revision = change.Revision
	r.writes[change.Key]++
	write := Write{Revision: change.Revision, Time: time.Now(), Object: r.stored[change.Key], Gone: change.Value == nil}
	if !write.Gone && (strings.HasPrefix(change.Key, ClaimKeys) || strings.HasPrefix(change.Key, podKeys)) {
		object, err := runtime.Decode(r.decoder, change.Value)
		if err != nil {
			r.err = errors.Join(r.err, fmt.Errorf("decoding %s: %w", change.Key, err))
			return
		}
		write.Object = object.(client.Object)
		write.Object.SetManagedFields(nil)
	}
	if r.stored[change.Key] = write.Object; write.Gone {
		delete(r.stored, change.Key)
	}
	if write.Object != nil {
		r.history.Writes = append(r.history.Writes, write)
	}
}

// takeCensuses reads EC2 on both sides of each revision, so that a slow reading cannot put an instance
// on the wrong side of a write.
func (r *Recorder) takeCensuses(ctx context.Context) error {
	seen := sets.New[string]()
	return wait.PollUntilContextCancel(ctx, censusInterval, true, func(ctx context.Context) (bool, error) {
		before := r.running()
		revision, err := r.sandbox.Revision(ctx)
		census := Census{Revision: revision, Time: time.Now(), Running: map[string]string{}, Ended: seen.Difference(sets.KeySet(before))}
		for id, pool := range r.running() {
			if _, throughout := before[id]; throughout {
				census.Running[id] = pool
				seen.Insert(id)
			}
		}
		if err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.history.Censuses = append(r.history.Censuses, census)
		}
		return false, err
	})
}

func (r *Recorder) running() map[string]string {
	pools := map[string]string{}
	for _, instance := range r.sandbox.AWS.Instances() {
		if instance.State != "shutting-down" {
			pools[instance.ID] = instance.Tags[v1.LabelNodePool]
		}
	}
	return pools
}

// Writes counts the changes so far to the keys that have one of the prefixes.
func (r *Recorder) Writes(prefixes ...string) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, writes := range r.writes {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			count += writes
		}
	}
	return count
}

// Now returns the history up to this moment, and the keys that etcd holds.
func (r *Recorder) Now(ctx context.Context) (history History, keys sets.Set[string], err error) {
	r.mu.Lock()
	history.Censuses = slices.Clone(r.history.Censuses)
	r.mu.Unlock()
	revision, err := r.sandbox.Revision(ctx)
	if err != nil {
		return history, nil, err
	}
	err = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		history.Writes, keys = slices.Clone(r.history.Writes), sets.KeySet(r.stored)
		return r.revision >= revision, r.err
	})
	return history, keys, err
}
