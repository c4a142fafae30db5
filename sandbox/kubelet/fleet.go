// Package kubelet stands in for every kubelet of a cluster, and for the cloud's node and volume controllers.
//
// An instance joins by its own user data. Its pods run only in their status, unless a Runtime takes them.
// All nodes share one watch of pods and one of nodes.
package kubelet

import (
	"context"
	"log"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/boot"
)

// Cloud is what kubelets and cloud controllers ask of AWS.
type Cloud interface {
	Instance(id string) (awssim.Instance, bool)
	AuthenticateInstance(cluster, instanceID string) (awssim.KubernetesUser, error)
	SigningAuthority(cluster string) (certificatePEM []byte, err error)
}

// Runtime really runs some of the pods.
type Runtime interface {
	// Runs says whether the pod's first container is the runtime's to run.
	Runs(pod *corev1.Pod) bool
	// Sync starts that container, or stops it if the pod is being deleted, without waiting. It returns
	// the container's status and whether it has stopped for good, and calls changed when either changes.
	Sync(pod *corev1.Pod, changed func()) (status corev1.ContainerStatus, stopped bool)
	// Remove stops whatever is left of a pod that is gone.
	Remove(uid types.UID)
}

// Options describe a Fleet.
type Options struct {
	// Config is an administrator's.
	Config  *rest.Config
	Cluster boot.Cluster
	// Version is the API server's release, such as 1.34.3.
	Version  string
	Cloud    Cloud
	Catalog  *instancetype.Catalog
	BootTime time.Duration
	// Zone is where a volume is made when nothing asks for another zone.
	Zone    string
	Runtime Runtime
	Log     *log.Logger
}

// Fleet is the nodes of one cluster.
type Fleet struct {
	options Options
	client  kubernetes.Interface
	// ctx bounds every goroutine of the fleet.
	ctx     context.Context
	stop    context.CancelFunc
	pods    *loop
	nodes   *loop
	lastPod atomic.Uint32

	mu sync.Mutex
	// kubelets are the live ones, by node name.
	kubelets map[string]*kubelet
	// instances are the running ones, joined or not, by id.
	instances       map[string]*instance
	withholdJoins   bool
	memoryShortfall map[string]float64
}

// Start begins to watch the cluster. The Fleet runs until Stop.
func Start(ctx context.Context, options Options) (*Fleet, error) {
	options.Config = rest.CopyConfig(options.Config)
	options.Config.ContentType = runtime.ContentTypeProtobuf
	options.Config.UserAgent = "sandbox-kubelet"
	options.Config.WarningHandler = rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(options.Config)
	if err != nil {
		return nil, err
	}
	f := &Fleet{
		options: options, client: client,
		kubelets: map[string]*kubelet{}, instances: map[string]*instance{}, memoryShortfall: map[string]float64{},
	}
	f.ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))

	lister := listingClient{client}
	f.pods = newLoop(coreinformers.NewPodInformer(lister, "", 0, cache.Indexers{byNode: nodeOfPod}), f.syncPod)
	f.pods.removed = func(pod any) { options.Runtime.Remove(pod.(*corev1.Pod).UID) }
	f.nodes = newLoop(coreinformers.NewNodeInformer(lister, 0, nil), f.syncNode)
	claims := newLoop(coreinformers.NewPersistentVolumeClaimInformer(lister, "", 0, nil), f.provisionVolume)
	volumes := newLoop(coreinformers.NewPersistentVolumeInformer(lister, 0, nil), f.reclaimVolume)
	attachments := newLoop(storageinformers.NewVolumeAttachmentInformer(lister, 0, nil), f.attachVolume)
	for l, workers := range map[*loop]int{f.pods: 8, f.nodes: 4, claims: 2, volumes: 1, attachments: 2} {
		if err := l.start(f.ctx, workers, f.report); err != nil {
			f.Stop()
			return nil, err
		}
	}
	return f, nil
}

// Stop ends every kubelet, and leaves the cluster's objects as they are.
func (f *Fleet) Stop() { f.stop() }

// report logs an error that is not an everyday race.
func (f *Fleet) report(subject string, err error) {
	if err != nil && f.ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		f.options.Log.Printf("%s: %v", subject, err)
	}
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
