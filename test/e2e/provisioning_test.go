package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "joiner.dev/joiner/internal/api/v1"
)

func spreadOver(key, name string, when corev1.UnsatisfiableConstraintAction) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		pod.TopologySpreadConstraints = append(pod.TopologySpreadConstraints,
			corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: when, LabelSelector: app(name)})
	}
}

func apartFrom(key, name string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: app(name)}},
		}}
	}
}

func nodeTerm(key string, operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
}

func TestEveryConstraintReachesRunning(t *testing.T) {
	s := shared(t).scenario(t)
	s.pool("general", requiring(corev1.LabelArchStable, "amd64", "arm64"), requiring(v1.LabelInstanceFamily, "c5", "m5", "r5", "m6g"), requiring("team", "red", "blue"))
	s.pool("gpu", requiring(v1.LabelInstanceFamily, "g4dn"), func(pool *v1.NodePool) {
		pool.Spec.Template.Spec.Taints = append(pool.Spec.Template.Spec.Taints, corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule})
	})
	s.create(
		&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "agent"}, Spec: appsv1.DaemonSetSpec{Selector: app("agent"), Template: s.template("agent", "200m", "256Mi")}},
		&storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: s.name}, Provisioner: "ebs.csi.aws.com", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
			AllowedTopologies: []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: []string{"us-east-1b"}}}}},
		},
	)
	eventually(t, "the DaemonSet to be seen", func() error {
		var set appsv1.DaemonSet
		if err := s.kube.Get(t.Context(), client.ObjectKey{Namespace: s.name, Name: "agent"}, &set); err != nil || set.Status.ObservedGeneration > 0 {
			return err
		}
		return fmt.Errorf("its status is %v", set.Status)
	})

	total := 0
	deploy := func(name string, replicas int32, cpu, memory string, edits ...func(*corev1.PodSpec)) {
		s.deploy(name, replicas, cpu, memory, edits...)
		total += int(replicas)
	}
	deploy("plain", 12, "500m", "1Gi")
	deploy("zones", 6, "500m", "512Mi", spreadOver(corev1.LabelTopologyZone, "zones", corev1.DoNotSchedule))
	deploy("hosts", 4, "250m", "256Mi", spreadOver(corev1.LabelHostname, "hosts", corev1.ScheduleAnyway))
	deploy("alone", 3, "1", "1Gi", apartFrom(corev1.LabelHostname, "alone"))
	deploy("one-a-zone", 3, "250m", "256Mi", apartFrom(corev1.LabelTopologyZone, "one-a-zone"))
	deploy("beside", 3, "250m", "256Mi", func(pod *corev1.PodSpec) {
		pod.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelTopologyZone, LabelSelector: app("arm")}},
		}}
	})
	deploy("arm", 2, "500m", "512Mi", func(pod *corev1.PodSpec) { pod.NodeSelector[corev1.LabelArchStable] = "arm64" })
	deploy("blue", 2, "500m", "512Mi", func(pod *corev1.PodSpec) { pod.NodeSelector["team"] = "blue" })
	deploy("picky", 2, "500m", "512Mi", func(pod *corev1.PodSpec) {
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
				nodeTerm(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, "nowhere"), nodeTerm(v1.LabelInstanceCPU, corev1.NodeSelectorOpGt, "4"),
			}},
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: nodeTerm("absent", corev1.NodeSelectorOpExists)}},
		}}
	})
	deploy("port", 3, "100m", "128Mi", func(pod *corev1.PodSpec) {
		pod.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
	})
	deploy("sidecar", 2, "500m", "512Mi", func(pod *corev1.PodSpec) {
		sidecar, setup := pod.Containers[0], pod.Containers[0]
		sidecar.Name, sidecar.RestartPolicy = "sidecar", new(corev1.ContainerRestartPolicyAlways)
		setup.Name, setup.Resources = "setup", corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}}
		pod.InitContainers = []corev1.Container{sidecar, setup}
	})
	deploy("gpu", 2, "1", "2Gi", func(pod *corev1.PodSpec) {
		pod.Containers[0].Resources.Limits = corev1.ResourceList{v1.ResourceNVIDIAGPU: resource.MustParse("1")}
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: "gpu", Operator: corev1.TolerationOpExists})
	})
	deploy("volume", 2, "250m", "256Mi", func(pod *corev1.PodSpec) {
		pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
			VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: &s.name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			}},
		}}}}
	})

	s.awaitRunning(total)
	s.requireNoEmptyNode()
	if disagreements := s.events("NominationFailed"); len(disagreements) > 0 {
		t.Errorf("the scheduler disagreed with the plan: %s", disagreements[0].Message)
	}
}

// requireNoEmptyNode allows for the odd node that boots after the scheduler has squeezed its pod in
// elsewhere, but only if it then goes as empty nodes do by default.
func (s *scenario) requireNoEmptyNode() {
	s.t.Helper()
	empty := func() []v1.NodeClaim {
		used := map[string]bool{}
		for _, pod := range s.pods() {
			used[pod.Spec.NodeName] = true
		}
		return slices.DeleteFunc(s.claims(), func(claim v1.NodeClaim) bool { return used[claim.Status.NodeName] })
	}
	unused := empty()
	if all := len(s.claims()); len(unused) > all/5 {
		s.t.Fatalf("%d of %d nodes were launched and run no pod, such as %s", len(unused), all, unused[0].Name)
	}
	for _, claim := range unused {
		pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: claim.Labels[v1.LabelNodePool]}}
		s.patch(pool, `{"spec":{"disruption":{"consolidationPolicy":"WhenEmpty","consolidateAfter":"0s"}}}`)
	}
	eventually(s.t, "no node to be left empty", func() error {
		if left := empty(); len(left) > 0 {
			return fmt.Errorf("%s runs no pod", left[0].Name)
		}
		return nil
	})
}

// The pods fill their nodes exactly as planned, and not as the scheduler spreads them.
func TestLeftoverPodsGetNodes(t *testing.T) {
	s := shared(t).scenario(t)
	s.pool("small", requiring(corev1.LabelInstanceTypeStable, "m5.xlarge"))
	s.deploy("small", 16, "450m", "128Mi")
	s.deploy("large", 8, "2900m", "128Mi")
	s.awaitRunning(24)
	s.requireNoEmptyNode()
	if failures := s.events("FailedScheduling"); len(failures) > 0 {
		t.Errorf("a pod that lost its place was given up on: %s", failures[0].Message)
	}
}

func TestLimitsHold(t *testing.T) {
	s := shared(t).scenario(t)
	pool := s.pool("capped", func(pool *v1.NodePool) {
		pool.Spec.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("12"), v1.ResourceNodes: resource.MustParse("3")}
	})
	within := func() error {
		claims := s.claims()
		var cpu int64
		for _, claim := range claims {
			cpu += claim.Status.Capacity.Cpu().Value()
		}
		if cpu > 12 || len(claims) > 3 {
			return fmt.Errorf("the pool has %d CPUs on %d nodes", cpu, len(claims))
		}
		return nil
	}
	// Each arrives while the claims of the one before are still launching.
	for i := range 4 {
		s.deploy(fmt.Sprint("wave-", i), 5, "1", "1Gi")
		consistently(t, 1500*time.Millisecond, "the pool to stay within its limits", within)
	}
	s.awaitEvent("FailedScheduling", "limit")
	consistently(t, 12*time.Second, "the pool to stay within its limits", within)
	if len(s.claims()) == 0 {
		t.Fatal("nothing was launched within the limits")
	}

	s.patch(pool, `{"spec":{"limits":null}}`)
	s.awaitRunning(20)
}

func TestUnplaceablePodsAreToldOnce(t *testing.T) {
	s := shared(t).scenario(t)
	pool := s.pool("only")
	// The event goes to the oldest waiting pod, by name within a second, so the gates let that one wait first.
	s.deploy("huge", 6, "1000", "1Gi", func(pod *corev1.PodSpec) {
		pod.SchedulingGates = []corev1.PodSchedulingGate{{Name: scenarioKey}}
	})
	var pods []corev1.Pod
	eventually(t, "all the pods to exist", func() error {
		if pods = s.pods(); len(pods) != 6 {
			return fmt.Errorf("there are %d", len(pods))
		}
		return nil
	})
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	const ungate = `{"spec":{"schedulingGates":null}}`
	s.patch(&pods[0], ungate)
	event := s.awaitEvent("FailedScheduling", pool.Name)
	for _, pod := range pods[1:] {
		s.patch(&pod, ungate)
	}
	if !strings.Contains(event.Message, "cpu") {
		t.Errorf("the event does not name the resource: %s", event.Message)
	}
	consistently(t, 12*time.Second, "one event for the workload and no node", func() error {
		if events, claims := s.events("FailedScheduling"), s.claims(); len(events) != 1 || len(claims) != 0 {
			return fmt.Errorf("there are %d events and %d claims", len(events), len(claims))
		}
		return nil
	})
}

func TestStaticPoolKeepsItsReplicas(t *testing.T) {
	s := shared(t).scenario(t)
	pool := s.pool("static", requiring(corev1.LabelInstanceTypeStable, "m5.large"), func(pool *v1.NodePool) { pool.Spec.Replicas = new(int64(3)) })
	awaitNodes := func(want int) {
		t.Helper()
		eventually(t, fmt.Sprintf("%d nodes", want), func() error {
			must(t, s.kube.Get(t.Context(), client.ObjectKeyFromObject(pool), pool))
			if claims, nodes := len(s.claims()), len(s.nodes()); claims != want || nodes != want || pool.Status.Nodes != int64(want) {
				return fmt.Errorf("there are %d claims and %d nodes, and the status says %d", claims, nodes, pool.Status.Nodes)
			}
			return nil
		})
	}
	awaitNodes(3)
	eventually(t, "the status to show 6 CPUs", func() error {
		must(t, s.kube.Get(t.Context(), client.ObjectKeyFromObject(pool), pool))
		if cpu := pool.Status.Resources.Cpu().Value(); cpu != 6 {
			return fmt.Errorf("it shows %d", cpu)
		}
		return nil
	})
	s.deploy("tenant", 1, "100m", "128Mi")
	s.awaitRunning(1)
	occupied := s.pods()[0].Spec.NodeName

	s.Kubectl(t, "", "scale", "nodepool", pool.Name, "--replicas=1")
	awaitNodes(1)
	if kept := s.nodes()[0].Name; kept != occupied {
		t.Errorf("scaling down kept the empty node %s instead of %s", kept, occupied)
	}

	lost := s.claims()[0]
	must(t, s.kube.Delete(t.Context(), &lost))
	eventually(t, "the deleted node to be replaced", func() error {
		if claims := s.claims(); len(claims) != 1 || claims[0].Name == lost.Name {
			return fmt.Errorf("there are %d claims", len(claims))
		}
		return s.running(1)
	})
	if launched := s.launched(pool); launched != 4 {
		t.Errorf("%d instances were launched, want 4", launched)
	}
}
