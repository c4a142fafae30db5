package sandbox_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

func createRole(tb testing.TB, box *sandboxtest.Sandbox, name, principal string) (arn *string) {
	trust := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":["sts:AssumeRole","sts:TagSession","sts:AssumeRoleWithWebIdentity"],"Principal":` + principal + `}]}`
	return must(iam.NewFromConfig(box.AWSConfig()).CreateRole(tb.Context(), &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust})).Role.Arn
}

// launch starts m5.large instances under a new role. They cannot join until admit is called.
func launch(tb testing.TB, box *sandboxtest.Sandbox, name, labels string, count int32) (ids []string, admit func()) {
	ctx, config := tb.Context(), box.AWSConfig()
	role := createRole(tb, box, name, `{"Service":"ec2.amazonaws.com"}`)
	must(iam.NewFromConfig(config).CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: &name}))
	must(iam.NewFromConfig(config).AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &name}))
	record, _ := box.AWS.Cluster(box.Name)
	image := must(ssm.NewFromConfig(config).GetParameter(ctx, &ssm.GetParameterInput{
		Name: aws.String("/aws/service/eks/optimized-ami/" + record.Version + "/amazon-linux-2023/x86_64/standard/recommended/image_id"),
	}))
	userData := fmt.Appendf(nil, `apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: %s, apiServerEndpoint: %q, certificateAuthority: %s, cidr: %s}
  kubelet: {flags: ["--node-labels=%s"]}
`, box.Name, box.Endpoint, base64.StdEncoding.EncodeToString(box.CAPEM), record.ServiceCIDR, labels)
	compute := ec2.NewFromConfig(config)
	must(compute.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{LaunchTemplateName: &name, LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
		ImageId: image.Parameter.Value, UserData: aws.String(base64.StdEncoding.EncodeToString(userData)),
		IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &name},
	}}))
	fleet := must(compute.CreateFleet(ctx, &ec2.CreateFleetInput{
		Type:                        ec2types.FleetTypeInstant,
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{TotalTargetCapacity: &count, DefaultTargetCapacityType: "on-demand"},
		LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: &name, Version: aws.String("$Latest")},
			Overrides:                   []ec2types.FleetLaunchTemplateOverridesRequest{{InstanceType: "m5.large", SubnetId: must(compute.DescribeSubnets(ctx, nil)).Subnets[0].SubnetId}},
		}},
	}))
	for _, launched := range fleet.Instances {
		ids = append(ids, launched.InstanceIds...)
	}
	if len(ids) != int(count) {
		tb.Fatalf("launched %d of %d instances: %s", len(ids), count, must(yaml.Marshal(fleet.Errors)))
	}
	return ids, func() {
		must(eks.NewFromConfig(config).CreateAccessEntry(ctx, &eks.CreateAccessEntryInput{ClusterName: &box.Name, PrincipalArn: role, Type: aws.String("EC2_LINUX")}))
	}
}

// joinedNode returns a new instance's id and node, which has the label test=name.
func joinedNode(t *testing.T, box *sandboxtest.Sandbox, name string) (id string, node *corev1.Node) {
	ids, admit := launch(t, box, name, "test="+name, 1)
	eventually(t, "the missing access entry to be reported", func() error {
		return expect(strings.Contains(box.Nodes.JoinErrors()[ids[0]], "access entry"), box.Nodes.JoinErrors())
	})
	admit()
	instance, _ := box.AWS.Instance(ids[0])
	eventually(t, "the node", func() (err error) {
		node, err = box.Client.CoreV1().Nodes().Get(t.Context(), instance.PrivateDNSName, metav1.GetOptions{})
		return err
	})
	return ids[0], node
}

func createPod(t *testing.T, box *sandboxtest.Sandbox, manifest string) {
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(manifest), &pod); err != nil {
		t.Fatal(err)
	}
	must(box.Client.CoreV1().Pods("default").Create(t.Context(), &pod, metav1.CreateOptions{}))
}

// awaitPod waits until a pod is as wanted. A pod that is gone is given as nil.
func awaitPod(t *testing.T, box *sandboxtest.Sandbox, name, what string, wanted func(*corev1.Pod) bool) {
	t.Helper()
	eventually(t, name+" to be "+what, func() error {
		pod, err := box.Client.CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return expect(wanted(nil), "no pod")
		}
		return expect(err == nil && wanted(pod), pod.Status)
	})
}

func gone(pod *corev1.Pod) bool { return pod == nil }

func readiness(status corev1.ConditionStatus) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady {
				return condition.Status == status
			}
		}
		return false
	}
}

func TestAnInstanceJoinsRunsPodsAndDies(t *testing.T) {
	box := shared(t)
	id, node := joinedNode(t, box, "life")
	zone := node.Labels[corev1.LabelTopologyZone]
	if node.Spec.ProviderID != "aws:///"+zone+"/"+id || node.Labels["test"] != "life" || node.Status.Allocatable.Cpu().String() != "1930m" {
		t.Errorf("the node is %+v", node)
	}
	box.Kubectl(t, `
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: ebs}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: ebs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
`, "create", "-f", "-")
	createPod(t, box, `{metadata: {name: stateful}, spec: {nodeSelector: {test: life}, containers: [{name: c, image: i}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}`)
	awaitPod(t, box, "stateful", "ready", readiness(corev1.ConditionTrue))
	attachments := func(want int) func() error {
		return func() error {
			list := must(box.Client.StorageV1().VolumeAttachments().List(t.Context(), metav1.ListOptions{})).Items
			return expect(len(list) == want && (want == 0 || list[0].Status.Attached), list)
		}
	}
	eventually(t, "the volume to attach", attachments(1))
	box.Kubectl(t, "", "delete", "pod", "stateful", "--timeout=3m")
	eventually(t, "the volume to detach", attachments(0))
	must(box.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), node.Name, metav1.GetOptions{}))

	if err := box.AWS.TerminateInstance(id); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the node to go", func() error {
		_, err := box.Client.CoreV1().Nodes().Get(t.Context(), node.Name, metav1.GetOptions{})
		return expect(apierrors.IsNotFound(err), err)
	})
}

func TestAKubeletCannotGiveItselfARestrictedLabel(t *testing.T) {
	box := shared(t)
	ids, admit := launch(t, box, "restricted", "node-restriction.kubernetes.io/trusted=yes", 1)
	admit()
	eventually(t, "the refusal", func() error {
		return expect(strings.Contains(box.Nodes.JoinErrors()[ids[0]], "not allowed to set the following labels"), box.Nodes.JoinErrors())
	})
}

func TestPodAndNodeFaults(t *testing.T) {
	box := shared(t)
	_, node := joinedNode(t, box, "faults")
	for name, annotation := range map[string]string{"stuck": "never-terminates: 'true'", "unready": "never-ready: 'true'", "job": "run-seconds: '1'", "slow": "shutdown-seconds: '3'"} {
		createPod(t, box, fmt.Sprintf(`{metadata: {name: %s, annotations: {sandbox.joiner.dev/%s}}, spec: {nodeSelector: {test: faults}, containers: [{name: c, image: i}]}}`, name, annotation))
	}
	awaitPod(t, box, "unready", "unready", readiness(corev1.ConditionFalse))
	awaitPod(t, box, "job", "done", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	awaitPod(t, box, "stuck", "ready", readiness(corev1.ConditionTrue))
	awaitPod(t, box, "slow", "ready", readiness(corev1.ConditionTrue))

	if err := box.Nodes.SetCondition(node.Name, corev1.NodeReady, corev1.ConditionFalse, time.Hour); err != nil {
		t.Fatal(err)
	}
	awaitPod(t, box, "slow", "unready with its node", readiness(corev1.ConditionFalse))
	box.Nodes.ClearFaults()
	awaitPod(t, box, "slow", "ready again", readiness(corev1.ConditionTrue))

	asked := time.Now()
	box.Kubectl(t, "", "delete", "pod", "stuck", "slow", "--wait=false")
	awaitPod(t, box, "slow", "gone", gone)
	// Deletion times are kept to the second.
	if took := time.Since(asked); took < 2*time.Second {
		t.Errorf("a pod that needs 3s to stop was gone in %s", took)
	}
	awaitPod(t, box, "stuck", "still there", func(pod *corev1.Pod) bool { return pod != nil && pod.DeletionTimestamp != nil })
}

func BenchmarkFiveHundredNodes(b *testing.B) {
	const nodes, pods = 500, 10_000
	for b.Loop() {
		box := sandboxtest.Start(b, sandbox.Options{BinDir: binDir})
		_, admit := launch(b, box, "many", "test=many", nodes)
		admit()
		var workload appsv1.ReplicaSet
		manifest := fmt.Appendf(nil, `{metadata: {name: many}, spec: {replicas: %d, selector: {matchLabels: {app: many}},
			template: {metadata: {labels: {app: many}}, spec: {containers: [{name: c, image: i}]}}}}`, pods)
		if err := yaml.Unmarshal(manifest, &workload); err != nil {
			b.Fatal(err)
		}
		sets := box.Client.AppsV1().ReplicaSets("default")
		must(sets.Create(b.Context(), &workload, metav1.CreateOptions{}))
		sandboxtest.Eventually(b, 30*time.Minute, "every pod to be ready", func() error {
			ready := must(sets.Get(b.Context(), "many", metav1.GetOptions{})).Status.ReadyReplicas
			return expect(ready == pods, ready)
		})
	}
}
