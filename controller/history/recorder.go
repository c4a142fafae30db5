// Package history records every node's launch and end.
//
// A claim carries its own causes, so the entries of a claim that exists can always be made again, by any leader. They are
// written in batches. Only the last entry is waited for, briefly, because the claim goes with its finalizer.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/telemetry/metrics"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/history"
)

const (
	// batchInterval paces the writes that nothing waits for.
	batchInterval = 5 * time.Second
	// rereadInterval is how soon a live node is recorded again, once its entries have been dropped or deleted.
	rereadInterval = 6 * time.Hour
	// patience is the longest that one call may hold up a node's removal.
	patience = 3 * time.Second
	// writeTimeout ends a write that nothing waits for.
	writeTimeout = 30 * time.Second
	// maxPending bounds the memory of a history that cannot be written, to about 15 MiB.
	maxPending = 5000
)

var (
	pendingEntries = metrics.Gauge("joiner_history_pending_entries", "Entries of the node history that have yet to be written.").WithLabelValues()
	droppedEntries = metrics.Counter("joiner_history_dropped_entries_total", "Entries of the node history that were given up, because too many could not be written.").WithLabelValues()
)

// Instances is what the recorder needs of EC2.
type Instances interface {
	Get(ctx context.Context, id string) (*ec2.Instance, error)
}

// Setup gives the services their History, and adds its loop to the manager.
func Setup(mgr manager.Manager, svc *services.Services) error {
	recorder := NewRecorder(svc, svc.Cloud.Instances)
	if svc.History = recorder; svc.Settings.Observe {
		return nil
	}
	return svc.Every(mgr, "history", batchInterval, recorder.Round)
}

// facts are what a node's entries have said so far. A node gets another entry only when there is another fact.
type facts uint8

const (
	created facts = 1 << iota
	launched
	joined
	priced
	ending
	gone
)

func factsOf(record history.Record) facts {
	all := created
	for fact, known := range map[facts]bool{
		launched: record.InstanceID != "", joined: record.Node != "", priced: record.HourlyCost != nil, ending: record.End != nil, gone: !record.GoneAt.IsZero(),
	} {
		if known {
			all |= fact
		}
	}
	return all
}

// Recorder keeps the history. It is safe for concurrent use, but for Round.
type Recorder struct {
	svc       *services.Services
	instances Instances
	// endNotes holds, by UID, the end notes that a cached claim may lack, because the write failed or the cache is behind.
	endNotes sync.Map
	listen   sync.Once
	reread   time.Time
	// writing is held by whoever writes. The others find their entries written, or write them all together.
	writing chan struct{}

	mu sync.Mutex
	// known holds what has been written or is pending, for the nodes that may still change.
	known   map[history.Key]history.Record
	pending []history.Record
	// failing is set from a write that fails to the next that succeeds. Meanwhile nothing waits.
	failing bool
}

// NewRecorder returns a Recorder.
func NewRecorder(svc *services.Services, instances Instances) *Recorder {
	return &Recorder{svc: svc, instances: instances, writing: make(chan struct{}, 1), known: map[history.Key]history.Record{}}
}

func (r *Recorder) now() time.Time { return r.svc.Clock.Now().UTC().Truncate(time.Second) }

// Round records what has happened since the last round.
func (r *Recorder) Round(ctx context.Context) error {
	r.listen.Do(func() { r.svc.Cluster.Listen(r.noteRemoval) })
	var err error
	if !r.now().Before(r.reread) {
		err = r.catchUp(ctx)
	}
	r.recordClaims(ctx)
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := errors.Join(err, r.flush(ctx)); err != nil {
		return fmt.Errorf("keeping the node history, which needs the Role that joiner_controller installs: %w", err)
	}
	return nil
}

// catchUp creates the history, and learns which nodes it shows as running.
func (r *Recorder) catchUp(ctx context.Context) error {
	if _, err := r.writer().Append(ctx, nil); err != nil {
		return err
	}
	unfinished, err := history.Unfinished(ctx, r.svc.Reader)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range r.pending {
		unfinished[entry.Key()] = unfinished[entry.Key()].Merge(entry.WithoutPodNames())
	}
	r.known, r.reread = unfinished, r.now().Add(rereadInterval)
	return nil
}

func (r *Recorder) writer() history.Writer {
	return history.Writer{Reader: r.svc.Reader, Client: r.svc.Client}
}

func (r *Recorder) describeClaim(claim *v1.NodeClaim) history.Record {
	node := model.Node{Claim: claim, Node: r.svc.Cluster.NodeOf(claim)}
	record := describe(node)
	record.End = r.endOf(node)
	return record
}

func isOurs(claim *v1.NodeClaim) bool {
	return claim.UID != "" && claim.Spec.NodeClassRef.IsEC2NodeClass()
}

// recordClaims notes what is new of each claim, and the end of the nodes that went while no controller watched.
func (r *Recorder) recordClaims(ctx context.Context) {
	r.mu.Lock()
	missing := sets.KeySet(r.known)
	r.mu.Unlock()
	fleet, uids := sync.OnceValue(r.svc.Cluster.Fleet), sets.New[types.UID]()
	for _, claim := range r.svc.Cluster.Claims() {
		if !isOurs(claim) {
			continue
		}
		record := r.describeClaim(claim)
		missing.Delete(record.Key())
		uids.Insert(claim.UID)
		if record.InstanceID != "" && !r.knows(record.Key(), factsOf(record)|priced) {
			record.HourlyCost = priceOf(fleet(), model.Node{Claim: claim, Node: r.svc.Cluster.NodeOf(claim)})
		}
		r.put(record)
	}
	for key := range missing {
		r.mu.Lock()
		record, found := r.known[key]
		r.mu.Unlock()
		if !found || record.GoneAt.IsZero() && record.NodeClaim == "" && !ec2.Ended(r.instances.Get(ctx, record.InstanceID)) {
			continue
		}
		r.put(r.lost(record))
		r.mu.Lock()
		delete(r.known, key)
		r.mu.Unlock()
	}
	r.endNotes.Range(func(uid, note any) bool {
		if !uids.Has(uid.(types.UID)) && r.now().Sub(note.(*history.Change).At) > noteLifetime {
			r.endNotes.Delete(uid)
		}
		return true
	})
}

// priceOf takes what commitments pay for from the fleet's own copy of the node.
func priceOf(fleet *model.Snapshot, node model.Node) *float64 {
	if i := slices.IndexFunc(fleet.Nodes, func(n model.Node) bool { return node.Claim != nil && n.Name == node.Claim.Name }); i >= 0 {
		node.Cover = fleet.Nodes[i].Cover
	}
	if price, known := model.NodePrice(fleet, &node); known {
		return &price
	}
	return nil
}

// noteRemoval catches a claim that goes without its termination, as when its finalizer is removed by hand.
func (r *Recorder) noteRemoval(before, after client.Object) {
	if claim, isClaim := before.(*v1.NodeClaim); isClaim && after == nil && isOurs(claim) {
		r.put(r.lost(r.describeClaim(claim)))
	}
}

// lost ends the record of a claim that is no longer there.
func (r *Recorder) lost(record history.Record) history.Record {
	if record.End == nil {
		record.End = history.NewChange(r.now(), model.Because(model.CauseClaimLost, "the claim was found gone without its termination, as when its finalizer is removed by hand"), history.Pods{})
	}
	record.GoneAt = r.now()
	return record
}

func (r *Recorder) knows(key history.Key, wanted facts) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, found := r.known[key]
	return found && factsOf(known)&wanted == wanted
}

// put queues the record if it has news.
func (r *Recorder) put(record history.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, found := r.known[record.Key()]
	if found && factsOf(record)&^factsOf(known) == 0 {
		return
	}
	r.known[record.Key()] = known.Merge(record.WithoutPodNames())
	// An end repeats the cause of the launch, whose own entry is dropped sooner, but not the names of its pods.
	if found && record.End != nil {
		record.Launch = record.WithoutPodNames().Launch
	}
	record.HourlyCost = r.known[record.Key()].HourlyCost
	r.enqueue(record)
}

// enqueue needs the lock.
func (r *Recorder) enqueue(record history.Record) {
	switch i := slices.IndexFunc(r.pending, func(entry history.Record) bool { return entry.Key() == record.Key() }); {
	case i >= 0:
		r.pending[i] = r.pending[i].Merge(record)
	case len(r.pending) < maxPending:
		r.pending = append(r.pending, record)
	default:
		// A claim that still exists gets its turn in a later round.
		if delete(r.known, record.Key()); !record.GoneAt.IsZero() {
			droppedEntries.Inc()
		}
	}
	pendingEntries.Set(float64(len(r.pending)))
}

// flushSoon writes what is pending, unless that would take long. Round tries again.
func (r *Recorder) flushSoon(ctx context.Context) {
	r.mu.Lock()
	failing := r.failing
	r.mu.Unlock()
	if failing {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := r.flush(ctx); err != nil {
		log.FromContext(ctx).Error(err, "going on without the node history, which will be written later")
	}
}

func (r *Recorder) flush(ctx context.Context) error {
	select {
	case r.writing <- struct{}{}:
		defer func() { <-r.writing }()
	case <-ctx.Done():
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failing = true
		return ctx.Err()
	}
	r.mu.Lock()
	batch := r.pending
	r.pending = nil
	r.mu.Unlock()
	var done int
	var err error
	if len(batch) > 0 {
		done, err = r.writer().Append(ctx, batch)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	later := r.pending
	r.pending, r.failing = batch[done:], err != nil
	for _, entry := range later {
		r.enqueue(entry)
	}
	pendingEntries.Set(float64(len(r.pending)))
	return err
}
