package sandbox_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/transport/http"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/controlplane"
	"joiner.dev/joiner/sandbox/podrunner"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

func createController(t *testing.T, box *sandboxtest.Sandbox, name, crash string, accountAnnotations map[string]string) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: accountAnnotations}}
	must(box.Client.CoreV1().ServiceAccounts("default").Create(t.Context(), account, metav1.CreateOptions{}))
	createPod(t, box, fmt.Sprintf(`
metadata: {name: %[1]s}
spec:
  serviceAccountName: %[1]s
  tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
  nodeSelector: {eks.amazonaws.com/nodegroup: system}
  containers:
    - name: controller
      image: registry.example.com/%[1]s
      args: [run, $(POD)]
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {limits: {memory: 1Gi}}
      ports: [{name: http, containerPort: 8081}]
      readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 30}
      env:
        - {name: CRASH, value: %[2]q}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
`, name, crash))
}

// awaitController waits for a ready process that runs as its own service account and role.
func awaitController(t *testing.T, box *sandboxtest.Sandbox, name string, restarts int) (found podrunner.Process) {
	t.Helper()
	eventually(t, "a ready process", func() error {
		processes := box.Controllers.Processes()
		at := slices.IndexFunc(processes, func(p podrunner.Process) bool { return p.Pod == name && p.Ready && p.Restarts == restarts })
		if at >= 0 {
			found = processes[at]
		}
		return expect(at >= 0, processes)
	})
	awaitPod(t, box, name, "ready", readiness(corev1.ConditionTrue))
	report := must(box.Controllers.Scrape(t.Context(), name))
	for _, want := range []string{"system:serviceaccount:default:" + name, ":assumed-role/" + name + "/", "[run " + name + "] 1024", raceOptions} {
		if !strings.Contains(report, want) {
			t.Errorf("the process reports %q, without %q", report, want)
		}
	}
	return found
}

func awaitWaiting(t *testing.T, box *sandboxtest.Sandbox, name, reason, lastMessage string) {
	t.Helper()
	awaitPod(t, box, name, reason, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			last := status.LastTerminationState.Terminated
			return status.State.Waiting != nil && status.State.Waiting.Reason == reason &&
				(lastMessage == "" || last != nil && last.ExitCode == 1 && strings.Contains(last.Message, lastMessage))
		})
	})
}

func TestAControllerRunsUnderPodIdentity(t *testing.T) {
	box, name := shared(t), "identified"
	must(eks.NewFromConfig(box.AWSConfig()).CreatePodIdentityAssociation(t.Context(), &eks.CreatePodIdentityAssociationInput{
		ClusterName: &box.Name, Namespace: aws.String("default"), ServiceAccount: &name, RoleArn: createRole(t, box, name, `{"Service":"pods.eks.amazonaws.com"}`),
	}))
	box.AWS.Advance(awssim.AssociationLag)
	box.Controllers.FailPulls(name)
	createController(t, box, name, "", nil)
	awaitWaiting(t, box, name, "ImagePullBackOff", "")
	box.Controllers.FailPulls("")
	awaitController(t, box, name, 0)
	if logs := box.Kubectl(t, "", "logs", name); !strings.Contains(logs, "assumed-role") {
		t.Errorf("kubectl logs printed %q", logs)
	}
	if !slices.ContainsFunc(must(box.Requests()), func(r controlplane.Request) bool {
		return r.User == "system:serviceaccount:default:"+name && r.Resource == "selfsubjectreviews"
	}) {
		t.Error("the audit log lacks the controller's request")
	}

	if err := box.Controllers.Kill(name); err != nil {
		t.Fatal(err)
	}
	second := awaitController(t, box, name, 1)
	box.Kubectl(t, "", "delete", "pod", name, "--timeout=3m")
	if syscall.Kill(second.PID, 0) == nil {
		t.Error("the process outlived its pod")
	}
}

func TestAControllerRunsUnderWebIdentity(t *testing.T) {
	box, name := shared(t), "federated"
	providers := must(iam.NewFromConfig(box.AWSConfig()).ListOpenIDConnectProviders(t.Context(), nil)).OpenIDConnectProviderList
	role := createRole(t, box, name, `{"Federated":"`+*providers[0].Arn+`"}`)
	createController(t, box, name, "", map[string]string{"eks.amazonaws.com/role-arn": *role})
	awaitController(t, box, name, 0)
}

func TestACrashIsReportedAsAKubeletWould(t *testing.T) {
	box := shared(t)
	createController(t, box, "broken", "bad setting", nil)
	awaitWaiting(t, box, "broken", "CrashLoopBackOff", "crashing: bad setting")
	box.Kubectl(t, "", "delete", "pod", "broken", "--timeout=3m")
}

func TestTheAPIServerKnowsEKSTokens(t *testing.T) {
	box := shared(t)
	listNodes := func(cluster string) error {
		signed := must(sts.NewPresignClient(sts.NewFromConfig(box.AWSConfig(), func(o *sts.Options) { o.BaseEndpoint = nil })).PresignGetCallerIdentity(t.Context(), nil,
			sts.WithPresignClientFromClientOptions(sts.WithAPIOptions(http.SetHeaderValue("x-k8s-aws-id", cluster), http.SetHeaderValue("X-Amz-Expires", "60")))))
		_, err := kubernetes.NewForConfigOrDie(&rest.Config{
			Host: box.Endpoint, TLSClientConfig: rest.TLSClientConfig{CAData: box.CAPEM},
			BearerToken: "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(signed.URL)),
		}).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		return err
	}
	if err := listNodes(box.Name); err != nil {
		t.Errorf("with the administrator's token: %v", err)
	}
	if err := listNodes("another"); !apierrors.IsUnauthorized(err) {
		t.Errorf("with a token for another cluster: got %v, want Unauthorized", err)
	}
}
