package main

import (
	"context"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/retry"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/test/bench/scenario"
)

const samplePeriod = 5 * time.Second

// player applies a timeline in real time, and has the meter take samples after the warm-up.
type player struct {
	// prefix begins each line of progress.
	prefix   string
	timeline scenario.Timeline
	length   time.Duration
	meter    *meter
	onSample []func(sample) error
	// check, if set, is called once a sample period, in the warm-up too. An error ends the day.
	check func() error
}

func (p *player) play(ctx context.Context, config *rest.Config) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := follow(ctx, fail, client.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(metav1.NamespaceDefault), p.meter.seePod); err != nil {
		return fmt.Errorf("watching pods: %w", err)
	}
	if err := follow(ctx, fail, client.Resource(v1.GroupVersion.WithResource("nodeclaims")), p.meter.seeClaim); err != nil {
		return fmt.Errorf("watching NodeClaims: %w", err)
	}

	fmt.Fprintf(os.Stderr, "%sWarming up for %s, and then measuring for %s\n", p.prefix, scenario.WarmUp, p.length)
	start, events := time.Now(), p.timeline
	await := func(at time.Duration) error {
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(start.Add(at))):
		}
		return context.Cause(ctx)
	}
	for elapsed := -scenario.WarmUp; elapsed <= p.length; elapsed += samplePeriod {
		due := scenario.WarmUp + elapsed
		for ; len(events) > 0 && events[0].At <= due; events = events[1:] {
			if err := await(events[0].At); err != nil {
				return err
			}
			if err := apply(ctx, client, events[0].Object()); err != nil {
				return err
			}
		}
		if err := await(due); err != nil {
			return err
		}
		if p.check != nil {
			if err := p.check(); err != nil {
				return err
			}
		}
		if elapsed < 0 {
			continue
		}
		if err := p.sample(elapsed); err != nil {
			return err
		}
	}
	return nil
}

func (p *player) sample(elapsed time.Duration) error {
	s := p.meter.sample(elapsed)
	if elapsed%time.Minute == 0 {
		fmt.Fprintf(os.Stderr, "%sMinute %.0f: %d nodes at $%.2f an hour (floor $%.2f), %d pods ready, %d waiting, %d evictions\n",
			p.prefix, elapsed.Minutes(), s.Nodes, s.Cost, s.Floor, s.Running, s.Waiting, s.Evictions)
	}
	for _, notify := range p.onSample {
		if err := notify(s); err != nil {
			return err
		}
	}
	return nil
}

func apply(ctx context.Context, client dynamic.Interface, object runtime.Object) error {
	manifest, err := scenario.Manifest(object)
	if err != nil {
		return err
	}
	kind, metadata := object.GetObjectKind().GroupVersionKind(), object.(metav1.Object)
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	objects := client.Resource(resource).Namespace(metadata.GetNamespace())
	mayPass := func(err error) bool { return ctx.Err() == nil && !apierrors.IsInvalid(err) }
	err = retry.OnError(wait.Backoff{Steps: 5, Duration: time.Second}, mayPass, func() error {
		_, err := objects.Patch(ctx, metadata.GetName(), types.ApplyPatchType, manifest, metav1.PatchOptions{FieldManager: "day", Force: new(true)})
		return err
	})
	if err != nil {
		return fmt.Errorf("applying %s %s: %w", kind.Kind, metadata.GetName(), err)
	}
	return nil
}

// follow shows every change from now on to see, until ctx ends. Where an informer would list again and miss the changes
// in between, follow calls fail, because no count would be true.
func follow[T any](ctx context.Context, fail func(error), objects dynamic.ResourceInterface, see func(object *T, gone bool) error) error {
	list, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{WatchFuncWithContext: objects.Watch})
	if err != nil {
		return err
	}
	handle := func(event watch.Event) error {
		if event.Type == watch.Error {
			return fmt.Errorf("a watch lost events: %w", apierrors.FromObject(event.Object))
		}
		var object T
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(event.Object.(*unstructured.Unstructured).Object, &object); err != nil {
			return err
		}
		return see(&object, event.Type == watch.Deleted)
	}
	go func() {
		for event := range watcher.ResultChan() {
			if err := handle(event); err != nil {
				fail(err)
			}
		}
		fail(fmt.Errorf("the watch of the %s ended", list.GetKind()))
	}()
	return nil
}
