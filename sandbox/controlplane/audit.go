package controlplane

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    users: [system:apiserver, ` + systemUser + `]
  - level: Metadata
`

// Request is one call to the API server.
type Request struct {
	Time                                   time.Time
	User, UserAgent, Verb                  string
	Resource, Subresource, Namespace, Name string
	Code                                   int
}

// Requests returns the calls made so far, apart from those of the control plane and the kubelets.
// It needs Options.Audit.
func (c *ControlPlane) Requests() ([]Request, error) {
	if !c.options.Audit {
		return nil, errors.New("this sandbox was started without an audit log")
	}
	log, err := os.ReadFile(c.logPath("audit"))
	if err != nil {
		return nil, err
	}
	var requests []Request
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // Still being written.
		}
		var event struct {
			Stage, Verb, UserAgent   string
			RequestReceivedTimestamp time.Time
			User                     struct{ Username string }
			ObjectRef                struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus           struct{ Code int }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		// A watch is logged when it starts and again when it ends.
		if event.Verb == "watch" && event.Stage != "ResponseStarted" {
			continue
		}
		object := event.ObjectRef
		requests = append(requests, Request{
			Time: event.RequestReceivedTimestamp, User: event.User.Username, UserAgent: event.UserAgent, Verb: event.Verb,
			Resource: object.Resource, Subresource: object.Subresource, Namespace: object.Namespace, Name: object.Name,
			Code: event.ResponseStatus.Code,
		})
	}
	return requests, nil
}
