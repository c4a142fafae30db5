package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/boot"
)

const (
	joinRetryInterval = 2 * time.Second
	// nodeRemovalDelay stands for the minute or so that EKS takes to notice that an instance is gone.
	nodeRemovalDelay = 5 * time.Second
	// notReadyDelay is how long a node lasts whose image has the fault TurnsNotReady.
	notReadyDelay = 15 * time.Second
	shutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"
)

var windowsBuilds = map[string]string{"Windows2019": "10.0.17763", "Windows2022": "10.0.20348", "Windows2025": "10.0.26100"}

type instance struct {
	halt context.CancelFunc
	// halted is closed when the instance can no longer write to the cluster.
	halted chan struct{}
	// joinError is guarded by Fleet.mu.
	joinError error
}

// InstanceStarted boots an instance, which joins if its user data and role allow.
func (f *Fleet) InstanceStarted(machine awssim.Instance) {
	ctx, halt := context.WithCancel(f.ctx)
	running := &instance{halt: halt, halted: make(chan struct{})}
	f.mu.Lock()
	f.instances[machine.ID] = running
	f.mu.Unlock()
	go func() {
		defer close(running.halted)
		for pause := f.options.BootTime; sleep(ctx, pause); pause = joinRetryInterval {
			joined, err := f.join(machine)
			f.recordJoin(machine, running, err)
			if err == nil {
				f.run(ctx, joined)
			}
		}
	}()
}

func (f *Fleet) recordJoin(machine awssim.Instance, running *instance, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		f.options.Log.Printf("%s (%s) joined as %s", machine.ID, machine.Type, machine.PrivateDNSName)
	} else if running.joinError == nil || running.joinError.Error() != err.Error() {
		f.options.Log.Printf("%s (%s) cannot join: %v", machine.ID, machine.Type, err)
	}
	running.joinError = err
}

func (f *Fleet) join(machine awssim.Instance) (*kubelet, error) {
	f.mu.Lock()
	withheld, shortfall := f.withholdJoins, 0.0
	for pattern, percent := range f.memoryShortfall {
		if matches, _ := path.Match(pattern, machine.Type); matches {
			shortfall += percent
		}
	}
	f.mu.Unlock()
	if withheld {
		return nil, errors.New("joins are being withheld")
	}
	if machine.Image.Fault == awssim.NeverJoins {
		return nil, errors.New("its image is broken")
	}
	settings, err := boot.Parse(machine.Image.Family, machine.UserData)
	if err != nil {
		return nil, err
	}
	if err := settings.BootsOn(machine.Image.Name); err != nil {
		return nil, err
	}
	cluster := f.options.Cluster
	if cluster.CAPEM, err = f.options.Cloud.SigningAuthority(cluster.Name); err != nil {
		return nil, err
	}
	if err := settings.Reaches(cluster); err != nil {
		return nil, err
	}
	user, err := f.options.Cloud.AuthenticateInstance(f.options.Cluster.Name, machine.ID)
	if err != nil {
		return nil, err
	}
	instanceType, known := f.options.Catalog.Lookup(machine.Type)
	if !known {
		return nil, fmt.Errorf("the catalog has no %s", machine.Type)
	}
	hardware := boot.Machine{
		Type: instanceType, VolumesGiB: machine.VolumesGiB, MemoryShortfall: shortfall,
		Drivers: machine.Image.Variant != "standard" || settings.OS == boot.Windows,
	}
	node := f.describe(machine, settings)
	if node.Status.Capacity, node.Status.Allocatable, err = settings.Shape(hardware); err != nil {
		return nil, err
	}
	_, hasGPU := node.Status.Capacity[gpuResource]
	driven := hasGPU && node.Labels[LabelGPUDriver] == "dra"
	if driven {
		delete(node.Status.Capacity, gpuResource)
		delete(node.Status.Allocatable, gpuResource)
	}
	// Registering as the node itself puts its labels before the real NodeRestriction admission plugin.
	config := rest.CopyConfig(f.options.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user.Username, Groups: []string{"system:nodes"}}
	asNode, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	// The fleet's context lets a request finish, so that no Node appears after its instance has halted.
	k, err := f.register(f.ctx, asNode, node, machine, hardware.VolumeSlots())
	if err == nil {
		k.trusted = settings.Cluster.CAPEM
	}
	if err == nil && driven {
		go f.runGPUDriver(k, instanceType.GPU)
	}
	if err == nil && k.fault == awssim.TurnsNotReady {
		// The node may be gone by then.
		time.AfterFunc(notReadyDelay, func() { _ = f.SetCondition(k.name, corev1.NodeReady, corev1.ConditionFalse, 0) })
	}
	return k, err
}

// describe returns the Node as the kubelet, the cloud provider and the EBS driver leave it between them.
func (f *Fleet) describe(machine awssim.Instance, settings boot.Settings) *corev1.Node {
	architecture, system := "amd64", "linux"
	if machine.Architecture == "arm64" {
		architecture = "arm64"
	}
	labels := map[string]string{}
	maps.Copy(labels, settings.Kubelet.Labels)
	if settings.OS == boot.Windows {
		system = "windows"
		labels[corev1.LabelWindowsBuild] = cmp.Or(windowsBuilds[machine.Image.Family], windowsBuilds["Windows2022"])
	}
	maps.Copy(labels, map[string]string{
		corev1.LabelHostname: machine.PrivateDNSName, corev1.LabelOSStable: system, corev1.LabelArchStable: architecture,
		"beta.kubernetes.io/os": system, "beta.kubernetes.io/arch": architecture,
		corev1.LabelInstanceTypeStable: machine.Type, corev1.LabelInstanceType: machine.Type,
		corev1.LabelTopologyRegion: machine.Region, corev1.LabelFailureDomainBetaRegion: machine.Region,
		corev1.LabelTopologyZone: machine.Zone, corev1.LabelFailureDomainBetaZone: machine.Zone,
		"topology.k8s.aws/zone-id": machine.ZoneID, ebsZoneLabel: machine.Zone,
	})
	version := f.options.Version
	if minor := machine.Image.KubernetesVersion; minor != "" && !strings.HasPrefix(version, minor+".") {
		version = minor + ".0"
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: machine.PrivateDNSName, Labels: labels,
			Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Spec: corev1.NodeSpec{ProviderID: "aws:///" + machine.Zone + "/" + machine.ID, Taints: settings.Kubelet.Taints},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: machine.PrivateIP},
				{Type: corev1.NodeInternalDNS, Address: machine.PrivateDNSName},
				{Type: corev1.NodeHostName, Address: machine.PrivateDNSName},
			},
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: "v" + version, OSImage: machine.Image.Name, OperatingSystem: system, Architecture: architecture,
			},
		},
	}
}

// InstanceStopped ends an instance's kubelet, and then does the cloud node controller's work:
// the Node of a terminated instance is deleted, and that of a stopped one is tainted.
func (f *Fleet) InstanceStopped(machine awssim.Instance) {
	f.mu.Lock()
	running := f.instances[machine.ID]
	delete(f.instances, machine.ID)
	f.mu.Unlock()
	if running == nil {
		return
	}
	running.halt()
	go func() {
		<-running.halted
		for pause := time.Duration(0); sleep(f.ctx, pause); pause = nodeRemovalDelay {
			done, err := f.retire(machine, pause > 0)
			if done || apierrors.IsNotFound(err) {
				return
			}
			f.report(machine.PrivateDNSName, err)
		}
	}()
}

func (f *Fleet) retire(machine awssim.Instance, mayDelete bool) (done bool, err error) {
	nodes := f.client.CoreV1().Nodes()
	node, err := nodes.Get(f.ctx, machine.PrivateDNSName, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	now, exists := f.options.Cloud.Instance(machine.ID)
	if !strings.HasSuffix(node.Spec.ProviderID, "/"+machine.ID) || now.State == "running" {
		return true, nil
	}
	lost := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Reason: "NodeStatusUnknown", Message: "Kubelet stopped posting node status."}
	if setCondition(node, lost) {
		_, err = nodes.UpdateStatus(f.ctx, node, metav1.UpdateOptions{})
		return false, err
	}
	switch {
	case mayDelete && (!exists || now.State == "terminated"):
		err = nodes.Delete(f.ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
		return err == nil, err
	case now.State == "stopped" && !slices.ContainsFunc(node.Spec.Taints, isShutdownTaint):
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: shutdownTaint, Effect: corev1.TaintEffectNoSchedule})
		_, err = nodes.Update(f.ctx, node, metav1.UpdateOptions{})
	}
	return false, err
}

func isShutdownTaint(taint corev1.Taint) bool { return taint.Key == shutdownTaint }
