package controlplane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// Change is one write to etcd. Unlike the API server's watches, changes have one order across all
// kinds, and none is missed while the API server is down.
type Change struct {
	// Revision rises with each change.
	Revision int64
	// Key is the object's place, such as /registry/pods/default/web.
	Key string
	// Value is the object in JSON or in Kubernetes' protobuf. It is nil once the object is gone.
	Value []byte
}

// everyKey is etcd's way to write both ends of the range of all keys.
var everyKey = []byte{0}

// Follow calls visit with every change since the control plane started, until ctx ends. Call it within
// the first five minutes, after which the API server has etcd forget old changes.
func (c *ControlPlane) Follow(ctx context.Context, visit func(Change)) error {
	body, err := c.callEtcd(ctx, "watch", map[string]any{"create_request": map[string]any{"key": everyKey, "range_end": everyKey, "start_revision": 1}})
	if err != nil {
		return err
	}
	defer body.Close()
	for stream := json.NewDecoder(body); ; {
		var message struct {
			Error  json.RawMessage
			Result struct {
				Canceled bool
				Events   []struct {
					KV struct {
						Key, Value []byte
						Revision   int64 `json:"mod_revision,string"`
					}
				}
			}
		}
		switch err := stream.Decode(&message); {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return fmt.Errorf("watching etcd: %w", err)
		case message.Error != nil || message.Result.Canceled:
			return fmt.Errorf("etcd ended the watch, as it does if the first changes have been compacted %s", message.Error)
		}
		for _, event := range message.Result.Events {
			visit(Change{Revision: event.KV.Revision, Key: string(event.KV.Key), Value: event.KV.Value})
		}
	}
}

// Revision returns that of the latest change.
func (c *ControlPlane) Revision(ctx context.Context) (int64, error) {
	body, err := c.callEtcd(ctx, "kv/range", map[string]any{"key": everyKey})
	if err != nil {
		return 0, err
	}
	defer body.Close()
	var answer struct {
		Header struct {
			Revision int64 `json:",string"`
		}
	}
	err = json.NewDecoder(body).Decode(&answer)
	return answer.Header.Revision, err
}

// callEtcd uses etcd's JSON gateway, which spares the module a dependency on its client.
func (c *ControlPlane) callEtcd(ctx context.Context, method string, input any) (io.ReadCloser, error) {
	encoded, err := json.Marshal(input)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.ports[etcdPort].Address()+"/v3/"+method, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("etcd answered %s to %s", response.Status, method)
	}
	return response.Body, nil
}
