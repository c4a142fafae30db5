package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/boot"
	"joiner.dev/joiner/sandbox/controlplane"
	"joiner.dev/joiner/sandbox/kubelet"
	"joiner.dev/joiner/sandbox/podrunner"
	"joiner.dev/joiner/sandbox/process"
	"joiner.dev/joiner/sandbox/programs"
)

var (
	clusterName = regexp.MustCompile(`^[0-9A-Za-z][\w-]{0,99}$`)
	systemNodes = []string{"system-a", "system-b"}
)

// Cluster is one EKS cluster with everything that runs in it.
type Cluster struct {
	*controlplane.ControlPlane
	Name        string
	Nodes       *kubelet.Fleet
	Controllers *podrunner.Runner

	sandbox *Sandbox
	log     *os.File
	// deleted is touched only by the simulator's hook.
	deleted bool
}

func (c *Cluster) start(ctx context.Context, installed programs.Kubernetes) (err error) {
	s := c.sandbox
	dir := filepath.Join(s.Dir, "clusters", c.Name)
	serviceCIDR := cmp.Or(s.options.Cluster.ServiceCIDR, controlplane.DefaultServiceCIDR)
	c.ControlPlane, err = controlplane.Start(ctx, controlplane.Options{
		Programs: installed, Group: s.group, Dir: dir, Name: c.Name, ServiceCIDR: serviceCIDR,
		Issuer: s.options.Cluster.Issuer, TokenWebhook: s.AWSURL + webhookPath + c.Name, Audit: s.options.Audit,
		Scoring: s.options.Cluster.Scoring, ScoringWeights: s.options.Cluster.ScoringWeights,
	})
	if err != nil {
		return err
	}
	system, err := kubernetes.NewForConfig(c.SystemConfig)
	if err != nil {
		return err
	}
	c.Controllers, err = podrunner.Start(ctx, podrunner.Options{
		Binary: filepath.Join(s.options.BinDir, "joiner"), Programs: s.options.Programs,
		Group: s.group, Dir: filepath.Join(dir, "pods"), LogDir: c.LogDir(),
		Nodes: systemNodes, Client: system, WriteKubeconfig: c.WriteTokenKubeconfig, AWSURL: s.AWSURL, Region: s.AWS.Region(),
		RegistryPassword: s.AWS.RegistryPassword,
		HasPodIdentity: func(namespace, name string) bool {
			_, associated := s.AWS.PodIdentityRole(awssim.ServiceAccount{Cluster: c.Name, Namespace: namespace, Name: name})
			return associated
		},
	})
	if err != nil {
		return err
	}
	if c.log, err = os.Create(filepath.Join(c.LogDir(), "kubelet.log")); err != nil {
		return err
	}
	c.Nodes, err = kubelet.Start(ctx, kubelet.Options{
		Config:  c.SystemConfig,
		Cluster: boot.Cluster{Name: c.Name, Endpoint: c.Endpoint, CAPEM: c.CAPEM, ServiceCIDR: serviceCIDR},
		Version: c.Version, Cloud: s.AWS, Catalog: s.catalog, BootTime: s.options.BootTime, Zone: s.AWS.Region() + "a",
		Runtime: c.Controllers, Log: log.New(c.log, "", log.LstdFlags),
	})
	if err != nil {
		return err
	}
	for i := range systemNodes {
		if err := c.Nodes.AddNode(ctx, c.systemNode(i)); err != nil {
			return err
		}
	}
	if err := addDNSService(ctx, system, serviceCIDR); err != nil {
		return err
	}
	return awaitSchedulable(ctx, system)
}

// systemNode is a node of the small managed node group that an EKS cluster keeps for its add-ons.
func (c *Cluster) systemNode(i int) *corev1.Node {
	name, region := systemNodes[i], c.sandbox.AWS.Region()
	zone := region + string(rune('a'+i))
	resources := func(cpu, memory, storage string) corev1.ResourceList {
		return corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory),
			corev1.ResourceEphemeralStorage: resource.MustParse(storage), corev1.ResourcePods: resource.MustParse("58"),
		}
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH,
			corev1.LabelTopologyRegion: region, corev1.LabelTopologyZone: zone, corev1.LabelInstanceTypeStable: "m5.xlarge",
			"eks.amazonaws.com/nodegroup": "system",
		}},
		Spec: corev1.NodeSpec{
			ProviderID: fmt.Sprintf("aws:///%s/i-%017x", zone, i+1),
			Taints:     []corev1.Taint{{Key: "CriticalAddonsOnly", Value: "true", Effect: corev1.TaintEffectNoSchedule}},
		},
		Status: corev1.NodeStatus{
			Capacity: resources("4", "15155Mi", "20Gi"), Allocatable: resources("3920m", "14162Mi", "17Gi"),
			// The API server dials only addresses of the second kind.
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: process.Loopback}, {Type: corev1.NodeExternalDNS, Address: process.Loopback}},
			NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: "v" + c.Version, OperatingSystem: "linux", Architecture: "amd64"},

			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(c.Controllers.KubeletPort())}},
		},
	}
}

// addDNSService makes kube-dns at the tenth address of the range, where EKS puts it.
func addDNSService(ctx context.Context, client kubernetes.Interface, serviceCIDR string) error {
	prefix, err := netip.ParsePrefix(serviceCIDR)
	if err != nil {
		return err
	}
	address := prefix.Addr()
	for range 10 {
		address = address.Next()
	}
	selector := map[string]string{"k8s-app": "kube-dns"}
	_, err = client.CoreV1().Services(metav1.NamespaceSystem).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-dns", Labels: selector},
		Spec:       corev1.ServiceSpec{ClusterIP: address.String(), Selector: selector, Ports: []corev1.ServicePort{{Name: "dns", Port: 53, Protocol: corev1.ProtocolUDP}}},
	}, metav1.CreateOptions{})
	return err
}

// awaitSchedulable waits for the controller manager to lift the taint that every new node gets.
func awaitSchedulable(ctx context.Context, client kubernetes.Interface) error {
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		return err == nil && !slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) > 1 }), err
	})
}

// follow brings the cluster into line with what EKS says of it.
func (c *Cluster) follow(record awssim.Cluster) {
	c.setDeleted(record.Deleted)
	if err := c.SetScoring(record.Scoring, record.ScoringWeights); err != nil {
		log.Printf("cluster %s: changing kube-scheduler's scoring: %v", c.Name, err)
	}
}

// setDeleted makes a cluster that EKS has deleted go dark, and one that is created again come back.
func (c *Cluster) setDeleted(deleted bool) {
	if deleted != c.deleted {
		c.deleted = deleted
		c.SetReachable(!deleted)
		c.Controllers.HoldDown(deleted)
	}
}

func (c *Cluster) stop() {
	if c.Nodes != nil {
		c.Nodes.Stop()
	}
	if c.Controllers != nil {
		c.Controllers.Stop()
	}
	if c.ControlPlane != nil {
		c.Stop()
	}
	_ = c.log.Close()
}
