package podrunner

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"joiner.dev/joiner/sandbox/process"
)

const (
	metricsPortVariable = "METRICS_PORT"
	healthPortVariable  = "HEALTH_PROBE_PORT"
	// eagerInterval is how often a container that is not ready is asked again.
	eagerInterval = 250 * time.Millisecond
)

// portVariables are the controller's settings for ports, with their defaults.
var portVariables = map[string]string{metricsPortVariable: "8080", healthPortVariable: "8081"}

// portMap gives the URL on loopback for a port variable's name, or for the number that the pod gave it.
type portMap map[string]string

// remapPorts moves the controller to free ports. It leaves a value that is no port for the controller to refuse.
func remapPorts(env map[string]string, free []process.Port) portMap {
	ports := portMap{}
	for variable, number := range portVariables {
		if given := env[variable]; given != "" {
			number = given
		}
		if _, err := strconv.ParseUint(number, 10, 16); err == nil {
			env[variable] = free[0].String()
			ports[variable], ports[number] = "http://"+free[0].Address(), "http://"+free[0].Address()
		}
		free = free[1:]
	}
	return ports
}

func (c *container) probeReadiness(ctx context.Context, child *process.Process) {
	probe := c.spec.ReadinessProbe
	if probe == nil {
		return
	}
	ready, failures := false, int32(0)
	for pause := eagerInterval; sleep(ctx, pause); {
		if failures++; c.passes(ctx, probe) {
			failures = 0
		}
		if now := failures == 0 || ready && failures < probe.FailureThreshold; now != ready {
			ready = now
			c.update(func() {
				if c.process == child {
					c.status.Ready = ready
				}
			})
		}
		if pause = eagerInterval; ready {
			pause = seconds(probe.PeriodSeconds)
		}
	}
}

func (c *container) probeLiveness(ctx context.Context, child *process.Process) {
	probe := c.spec.LivenessProbe
	if probe == nil {
		return
	}
	failures := int32(0)
	for pause := seconds(probe.InitialDelaySeconds); sleep(ctx, pause); pause = seconds(probe.PeriodSeconds) {
		if failures++; c.passes(ctx, probe) {
			failures = 0
		}
		if failures >= probe.FailureThreshold {
			child.Stop(time.Duration(*c.pod.Spec.TerminationGracePeriodSeconds) * time.Second)
			return
		}
	}
}

// passes makes an httpGet probe. The controller's image has nothing for another kind to call, so those fail.
func (c *container) passes(ctx context.Context, probe *corev1.Probe) bool {
	if probe.HTTPGet == nil {
		return false
	}
	port := probe.HTTPGet.Port
	if at := slices.IndexFunc(c.spec.Ports, func(p corev1.ContainerPort) bool { return p.Name == port.String() }); at >= 0 {
		port = intstr.FromInt32(c.spec.Ports[at].ContainerPort)
	}
	c.runner.mu.Lock()
	base, served := c.ports[port.String()]
	c.runner.mu.Unlock()
	if !served {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, seconds(probe.TimeoutSeconds))
	defer cancel()
	_, err := get(ctx, base+probe.HTTPGet.Path)
	return err == nil
}

func get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("%s answered %s: %s", url, response.Status, body)
	}
	return string(body), err
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
