package interruption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/telemetry/metrics"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/repair"
)

const maxQueueRetry = 30 * time.Second

var (
	received     = metrics.Counter("karpenter_interruption_received_messages_total", "Messages read from the interruption queue.", "message_type")
	deleted      = metrics.Counter("karpenter_interruption_deleted_messages_total", "Messages deleted from the interruption queue.").WithLabelValues()
	queueSeconds = metrics.Histogram("karpenter_interruption_message_queue_duration_seconds", "Time that messages waited in the interruption queue.").WithLabelValues()
	ignored      = metrics.Counter("joiner_interruption_ignored_messages_total", "Messages that changed nothing: unparsable, about a foreign instance, or about a node already leaving.", "cause")
	queueHealthy = metrics.Gauge("joiner_interruption_queue_healthy", "Whether the last read of the interruption queue succeeded.")
)

// queue reads the interruption queue.
type queue struct {
	responder
	retry time.Duration
}

// launched is how far the claims have got.
type launched struct {
	byInstance map[string]*v1.NodeClaim
	// pending has the creation times of those that have recorded no instance.
	pending []time.Time
}

// launched reads the pending claims first, so that one which launches meanwhile is not missed by both.
func (q *queue) launched() (l launched) {
	for _, claim := range q.svc.Cluster.Claims() {
		if claim.Status.ProviderID == "" && claim.DeletionTimestamp == nil && claim.Spec.NodeClassRef.IsEC2NodeClass() {
			l.pending = append(l.pending, claim.CreationTimestamp.Time)
		}
	}
	l.byInstance = q.claimsByInstance()
	return l
}

func (q *queue) round(ctx context.Context) error {
	if q.retry > 0 {
		select {
		case <-ctx.Done():
			return nil
		case <-q.svc.Clock.After(q.retry):
		}
	}
	messages, err := q.cloud.ReceiveMessages(ctx)
	if err != nil {
		q.retry = min(max(2*q.retry, time.Second), maxQueueRetry)
		queueHealthy.WithLabelValues().Set(0)
		return fmt.Errorf("reading interruption queue %s, without which nodes are not drained before an interruption: %w", q.svc.Settings.InterruptionQueue, err)
	}
	q.retry = 0
	queueHealthy.WithLabelValues().Set(1)
	if len(messages) == 0 {
		return nil
	}
	claims := q.launched()
	errs := make([]error, len(messages))
	var handlers sync.WaitGroup
	for i, message := range messages {
		handlers.Go(func() { errs[i] = q.consume(ctx, message, claims) })
	}
	handlers.Wait()
	return errors.Join(errs...)
}

// consume deletes the message unless it came too early or acting on it failed. The queue then brings it back.
func (q *queue) consume(ctx context.Context, message ec2.Message, claims launched) error {
	if !message.SentAt.IsZero() {
		queueSeconds.Observe(max(0, q.svc.Clock.Since(message.SentAt).Seconds()))
	}
	n, err := parse(message.Body)
	if err != nil {
		ignored.WithLabelValues("unparsable").Inc()
		log.FromContext(ctx).Error(err, "dropping an interruption message; only the cluster's EventBridge rules should write to the queue", "body", fmt.Sprintf("%.200s", message.Body))
	} else if early, err := q.handle(ctx, n, claims); early || err != nil {
		return err
	}
	if err := q.cloud.DeleteMessage(ctx, message); err != nil {
		return fmt.Errorf("deleting an interruption message: %w", err)
	}
	deleted.Inc()
	return nil
}

// handle reports a notice as early if it may be about an instance that its claim has yet to record,
// as after a lost reply or a crash.
func (q *queue) handle(ctx context.Context, n notice, claims launched) (early bool, err error) {
	received.WithLabelValues(string(n.kind)).Inc()
	if now := q.svc.Clock.Now(); n.at.IsZero() || n.at.After(now) {
		n.at = now
	}
	var errs []error
	for _, id := range n.instances {
		logger := log.FromContext(ctx).WithValues("messageKind", n.kind, "instance", id)
		claim := claims.byInstance[id]
		if claim == nil {
			ignored.WithLabelValues("foreign").Inc()
			logger.V(1).Info("ignoring a notice about an instance that has no claim here")
			early = early || n.kind != repair.Terminated && slices.ContainsFunc(claims.pending, func(created time.Time) bool { return !created.After(n.at) })
			continue
		}
		if claim.DeletionTimestamp != nil {
			ignored.WithLabelValues("repeated").Inc()
			logger.V(1).Info("the node named in a notice is already being removed")
		}
		errs = append(errs, q.respond(log.IntoContext(ctx, logger), claim, repair.Notice{Kind: n.kind, At: n.at}))
	}
	return early, errors.Join(errs...)
}
