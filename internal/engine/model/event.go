package model

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is any Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Event is something that a person describing Object should see.
type Event struct {
	Object  Object
	Warning bool
	Reason  string
	Message string
	// Key says which events of this reason are repeats of each other. By default they are those with
	// the same object and message.
	Key string
	// Every is how long repeats are dropped; two minutes by default.
	Every time.Duration
}

// Events returns the event for both the claim and its Node, since people look at either.
func (n *Node) Events(event Event) []Event {
	var events []Event
	add := func(object Object, kind string) {
		addressed := event
		addressed.Object = object
		if event.Key != "" {
			addressed.Key = n.Name + " " + kind + " " + event.Key
		}
		events = append(events, addressed)
	}
	if n.Claim != nil {
		add(n.Claim, "NodeClaim")
	}
	if n.Node != nil {
		add(n.Node, "Node")
	}
	return events
}
