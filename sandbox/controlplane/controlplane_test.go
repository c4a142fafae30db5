package controlplane_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"joiner.dev/joiner/sandbox/sandboxtest"
)

func TestFaults(t *testing.T) {
	plane := sandboxtest.StartAPIServer(t)
	config, err := clientcmd.BuildConfigFromFlags("", plane.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	user := kubernetes.NewForConfigOrDie(config)
	if version, err := user.Discovery().ServerVersion(); err != nil || version.GitVersion != "v"+plane.Version {
		t.Fatalf("the server calls itself %v (error %v), want v%s", version, err, plane.Version)
	}
	maps := user.CoreV1().ConfigMaps("default")
	if _, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}

	watch, err := maps.Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	plane.SetReachable(false)
	for event := range watch.ResultChan() {
		t.Logf("%s before the watch was cut", event.Type)
	}
	if _, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "lost"}}, metav1.CreateOptions{}); err == nil {
		t.Error("a user reached an unreachable cluster")
	}
	if _, err := plane.Client.CoreV1().ConfigMaps("default").Get(t.Context(), "kept", metav1.GetOptions{}); err != nil {
		t.Errorf("the observer was cut off too: %v", err)
	}

	plane.SetReachable(true)
	if err := plane.RestartAPIServer(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := maps.Get(t.Context(), "kept", metav1.GetOptions{}); err != nil {
		t.Errorf("after a restart: %v", err)
	}
}
