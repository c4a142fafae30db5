package kubelet

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// listingClient makes informers list and then watch: the oldest etcd that a sandbox runs cannot stream lists.
type listingClient struct{ kubernetes.Interface }

func (listingClient) IsWatchListSemanticsUnSupported() bool { return true }

// loop calls sync with each object of one kind when it changes, and again until sync succeeds.
type loop struct {
	informer cache.SharedIndexInformer
	queue    workqueue.TypedRateLimitingInterface[string]
	sync     func(object any) error
	removed  func(object any)
}

func newLoop[T any](informer cache.SharedIndexInformer, sync func(T) error) *loop {
	return &loop{
		informer: informer,
		queue:    workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 5*time.Second)),
		sync:     func(object any) error { return sync(object.(T)) },
		removed:  func(any) {},
	}
}

func (l *loop) start(ctx context.Context, workers int, report func(key string, err error)) error {
	err := l.informer.SetTransform(func(object any) (any, error) {
		if meta, ok := object.(metav1.Object); ok {
			meta.SetManagedFields(nil)
		}
		return object, nil
	})
	if err != nil {
		return err
	}
	// By default these errors go to standard error, which belongs to the user's command.
	if err := l.informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { report("watch", err) }); err != nil {
		return err
	}
	_, err = l.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: l.enqueue,
		UpdateFunc: func(old, object any) {
			// After a broken watch, a deletion and a creation under one name arrive as an update.
			if old.(metav1.Object).GetUID() != object.(metav1.Object).GetUID() {
				l.removed(old)
			}
			l.enqueue(object)
		},
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			l.removed(object)
		},
	})
	if err != nil {
		return err
	}
	go l.informer.RunWithContext(ctx)
	context.AfterFunc(ctx, l.queue.ShutDown)
	for range workers {
		go l.work(report)
	}
	return nil
}

func (l *loop) enqueue(object any) { l.enqueueAfter(object, 0) }

func (l *loop) enqueueAfter(object any, delay time.Duration) {
	l.queue.AddAfter(cache.MetaObjectToName(object.(metav1.Object)).String(), delay)
}

func (l *loop) work(report func(key string, err error)) {
	for {
		key, stopped := l.queue.Get()
		if stopped {
			return
		}
		object, exists, err := l.informer.GetStore().GetByKey(key)
		if exists {
			err = l.sync(object)
		}
		if err == nil || apierrors.IsNotFound(err) {
			l.queue.Forget(key)
		} else {
			report(key, err)
			l.queue.AddRateLimited(key)
		}
		l.queue.Done(key)
	}
}
