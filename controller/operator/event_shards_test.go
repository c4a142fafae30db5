package operator

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
)

// stalledServer takes no event of a pod until done is closed, and passes on the reasons of the others.
type stalledServer struct {
	done    <-chan struct{}
	reasons chan string
}

func (s stalledServer) Create(event *corev1.Event) (*corev1.Event, error) {
	if event.InvolvedObject.Kind == "Pod" {
		<-s.done
	} else {
		s.reasons <- event.Reason
	}
	return event, nil
}

func (s stalledServer) Update(event *corev1.Event) (*corev1.Event, error) { return s.Create(event) }

func (s stalledServer) Patch(event *corev1.Event, _ []byte) (*corev1.Event, error) {
	return s.Create(event)
}

func TestAFloodOfEventsDoesNotCostANodeItsOwn(t *testing.T) {
	server := stalledServer{t.Context().Done(), make(chan string, 100)}
	sink, stop := newEventShards(server, clientscheme.Scheme)
	defer stop()
	for i := range 10 {
		sink.Event(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("web-", i)}}, corev1.EventTypeNormal, "Nominated", "")
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	for range 50 {
		sink.Event(node, corev1.EventTypeNormal, "Unconsolidatable", "")
	}
	sink.Event(node, corev1.EventTypeNormal, "DisruptionTerminating", "")
	for reason := ""; reason != "DisruptionTerminating"; {
		select {
		case reason = <-server.reasons:
		case <-time.After(time.Minute):
			t.Fatal("the node's last event never arrived")
		}
	}
}

func TestABurstOfNodesLosesNoEvent(t *testing.T) {
	const nodes = 4000
	// The server takes nothing until the burst is over.
	server := stalledServer{t.Context().Done(), make(chan string)}
	sink, stop := newEventShards(server, clientscheme.Scheme)
	defer stop()
	for i := range nodes {
		sink.Event(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}}, corev1.EventTypeNormal, "Ready", "")
	}
	for arrived := range nodes {
		select {
		case <-server.reasons:
		case <-time.After(time.Minute):
			t.Fatalf("only %d of %d events arrived", arrived, nodes)
		}
	}
}
