package provider_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// service is a Deployment with a node for each pod. Every change of its pods is seen, so no dip goes uncounted.
type service struct {
	t        *testing.T
	name     string
	replicas int

	mu     sync.Mutex
	ready  map[string]bool
	fewest int
}

// startService runs pods on the nodes labelled tier=<name>. Annotations are YAML.
func startService(t *testing.T, env *environment, name string, replicas int, annotations string) *service {
	t.Helper()
	s := &service{t: t, name: name, replicas: replicas, ready: map[string]bool{}}
	client := kubernetes.NewForConfigOrDie(env.Kubernetes)
	selector := "service=" + name
	t.Cleanup(func() {
		_ = client.CoreV1().Pods("default").DeleteCollection(context.Background(), *metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: selector})
	})
	env.object(t, deploymentResource, "default", name).create(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, spec: {replicas: %d, selector: {matchLabels: {service: %[2]s}},
		template: {metadata: {labels: {service: %[2]s}, annotations: {%[3]s}}, spec: {nodeSelector: {tier: %[2]s}, terminationGracePeriodSeconds: 1,
		containers: [{name: c, image: pause, ports: [{containerPort: 80, hostPort: 80}]}]}}}}`, replicas, name, annotations))
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = selector }))
	check(t, called(factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { s.see(pod, true) },
		UpdateFunc: func(_, pod any) { s.see(pod, true) },
		DeleteFunc: func(pod any) { s.see(pod, false) },
	})))
	factory.Start(t.Context().Done())
	return s
}

func (s *service) see(object any, exists bool) {
	if lost, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = lost.Obj
	}
	pod := object.(*corev1.Pod)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.ready, pod.Name)
	if exists && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	}) {
		s.ready[pod.Name] = true
	}
	s.fewest = min(s.fewest, len(s.ready))
}

// settle waits until all the pods are ready, and returns the fewest that were since the last call.
func (s *service) settle() (fewest int) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, 5*time.Minute, "the pods of "+s.name+" to be ready", func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.ready) != s.replicas {
			return fmt.Errorf("%d are", len(s.ready))
		}
		fewest, s.fewest = s.fewest, s.replicas
		return nil
	})
	return fewest
}

// kept fails if the service has had fewer ready pods since it last settled.
func (s *service) kept(pods int, during string) {
	s.t.Helper()
	if fewest := s.settle(); fewest < pods {
		s.t.Errorf("during %s, %s fell to %d of %d ready pods, want at least %d", during, s.name, fewest, s.replicas, pods)
	}
}

func (e *environment) instances(t *testing.T, scope infra.Scope) []string {
	t.Helper()
	scope.Cluster = e.Cluster
	ids, err := e.AWS.Instances(t.Context(), scope)
	check(t, err)
	slices.Sort(ids)
	return ids
}

func (e *environment) awaitInstances(t *testing.T, scope infra.Scope, want int) {
	t.Helper()
	sandboxtest.Eventually(t, 5*time.Minute, fmt.Sprintf("%+v to have %d instances", scope, want), func() error {
		if ids := e.instances(t, scope); len(ids) != want {
			return fmt.Errorf("it has %v", ids)
		}
		return nil
	})
}

func (o apiObject) awaitGone() {
	o.t.Helper()
	sandboxtest.Eventually(o.t, 5*time.Minute, o.name+" to be deleted", func() error {
		if live, err := o.client.Get(o.t.Context(), o.name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is %v (%w)", live, err)
		}
		return nil
	})
}
