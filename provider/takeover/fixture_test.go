package takeover_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
	"joiner.dev/joiner/sandbox/controlplane"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

const (
	clusterName = "sandbox"
	nodeRole    = "KarpenterNodeRole-sandbox"
	// patience is for loaded machines; a passing test never meets it.
	patience = 5 * time.Minute
)

// release is what sets one version's installation apart. No release's webhook runs here.
type release struct {
	version, namespace string
	// api is the version at which its objects are written.
	api                 string
	poolHash, classHash string
	clusterTag          string
}

var (
	// Its CRDs look for the webhook in kube-system, where it is not.
	release037 = release{"0.37.7", "karpenter", "v1beta1", "v2", "v2", "karpenter.sh/managed-by"}
	release10  = release{"1.0.11", "kube-system", "v1", "v3", "v3", "eks:eks-cluster-name"}
	release11  = release{"1.1.1", "autoscaling", "v1", "v3", "v4", "eks:eks-cluster-name"}
	release114 = release{"1.14.1", "kube-system", "v1", "v3", "v5", "eks:eks-cluster-name"}
)

// world is an API server and an account, in which a test builds what Karpenter would have.
type world struct {
	t     *testing.T
	plane *controlplane.ControlPlane
	kube  dynamic.Interface
	sim   *awssim.Sim
	aws   *infra.Clients
	// token is empty where the API server takes EKS's tokens. Only there do instances join.
	token string

	image, group, subnet, zone string
}

// bareWorld has no controllers and no kubelets.
func bareWorld(t *testing.T) *world {
	t.Parallel()
	plane := sandboxtest.StartAPIServer(t)
	cloud := awssimtest.Start(t, awssim.Config{}, awssim.Cluster{Name: clusterName, Endpoint: plane.Endpoint, CAPEM: plane.CAPEM})
	w := newWorld(t, plane, cloud.Sim, cloud.Config)
	sandboxtest.Eventually(t, patience, "the namespace kube-system", func() error {
		_, err := plane.Client.CoreV1().Namespaces().Get(t.Context(), "kube-system", metav1.GetOptions{})
		return err
	})
	w.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: terraform, namespace: kube-system}}`)
	w.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: terraform},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: kube-system, name: terraform}]}`)
	w.token = must(plane.Client.CoreV1().ServiceAccounts("kube-system").CreateToken(t.Context(), "terraform", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})).Status.Token
	return w
}

func newWorld(t *testing.T, plane *controlplane.ControlPlane, sim *awssim.Sim, config aws.Config) *world {
	w := worldWithoutNodeRole(t, plane, sim, config)
	role := w.role(nodeRole)
	w.instanceProfile(nodeRole)
	must(w.aws.EKS.CreateAccessEntry(t.Context(), &eks.CreateAccessEntryInput{ClusterName: new(clusterName), PrincipalArn: &role, Type: new("EC2_LINUX")}))
	return w
}

// instanceProfile makes the profile that launch gives its instances.
func (w *world) instanceProfile(role string) {
	must(w.aws.IAM.CreateInstanceProfile(w.t.Context(), &iam.CreateInstanceProfileInput{InstanceProfileName: new("sandbox_1")}))
	must(w.aws.IAM.AddRoleToInstanceProfile(w.t.Context(), &iam.AddRoleToInstanceProfileInput{InstanceProfileName: new("sandbox_1"), RoleName: &role}))
}

func worldWithoutNodeRole(t *testing.T, plane *controlplane.ControlPlane, sim *awssim.Sim, config aws.Config) *world {
	ctx := t.Context()
	w := &world{t: t, plane: plane, kube: dynamic.NewForConfigOrDie(plane.Config), sim: sim, aws: infra.NewClients(config)}
	record, _ := sim.Cluster(clusterName)
	w.image = *must(w.aws.SSM.GetParameter(ctx, &ssm.GetParameterInput{
		Name: new("/aws/service/eks/optimized-ami/" + record.Version + "/amazon-linux-2023/x86_64/standard/recommended/image_id"),
	})).Parameter.Value
	discovery := []ec2types.Filter{{Name: new("tag:karpenter.sh/discovery"), Values: []string{clusterName}}}
	w.group = *must(w.aws.EC2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{Filters: discovery})).SecurityGroups[0].GroupId
	subnet := must(w.aws.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: discovery})).Subnets[0]
	w.subnet, w.zone = *subnet.SubnetId, *subnet.AvailabilityZone
	return w
}

func (w *world) role(name string) (arn string) {
	const trust = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:AssumeRole","Principal":{"Service":"ec2.amazonaws.com"}}]}`
	return *must(w.aws.IAM.CreateRole(w.t.Context(), &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: new(trust)})).Role.Arn
}

func (w *world) connect() *install.Cluster {
	return must(install.ConnectWhenReady(w.t.Context(), w.aws, clusterName, install.Override{Token: w.token}))
}

// context ends a call that would wait for ever.
func (w *world) context() context.Context {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	w.t.Cleanup(cancel)
	return ctx
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func parse(format string, args ...any) *install.Object {
	o := &install.Object{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, strings.ReplaceAll(format, "\t", " "), args...), o); err != nil {
		panic(err)
	}
	return o
}

func (w *world) client(kind schema.GroupVersionKind, namespace string) dynamic.ResourceInterface {
	return w.kube.Resource(schema.ParseGroupResource(install.CRDName(kind)).WithVersion(kind.Version)).Namespace(namespace)
}

// create waits for a new CRD to be served, and writes the object's status too.
func (w *world) create(format string, args ...any) *install.Object {
	w.t.Helper()
	return w.createObject(parse(format, args...))
}

func (w *world) createObject(o *install.Object) (live *install.Object) {
	w.t.Helper()
	client := w.client(o.GroupVersionKind(), o.GetNamespace())
	sandboxtest.Eventually(w.t, patience, "the kind of "+install.Title(o), func() (err error) {
		if live, err = client.Create(w.t.Context(), o, metav1.CreateOptions{FieldManager: "karpenter"}); apierrors.IsNotFound(err) {
			return err
		}
		w.check(err)
		return nil
	})
	if status := o.Object["status"]; status != nil && o.GetKind() != crdKind.Kind {
		return w.patch(live, string(must(json.Marshal(map[string]any{"status": status}))), "status")
	}
	return live
}

func (w *world) patch(o *install.Object, text string, subresource ...string) *install.Object {
	w.t.Helper()
	live, err := w.client(o.GroupVersionKind(), o.GetNamespace()).Patch(w.t.Context(), o.GetName(), types.MergePatchType,
		must(yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))), metav1.PatchOptions{FieldManager: "karpenter"}, subresource...)
	w.check(err)
	return live
}

func (w *world) get(kind schema.GroupVersionKind, namespace, name string) *install.Object {
	w.t.Helper()
	live, err := w.client(kind, namespace).Get(w.t.Context(), name, metav1.GetOptions{})
	w.check(err)
	return live
}

func (w *world) list(kind schema.GroupVersionKind, selector string) (items []install.Object) {
	w.t.Helper()
	sandboxtest.Eventually(w.t, patience, "a list of "+kind.Kind, func() error {
		list, err := w.client(kind, "").List(w.t.Context(), metav1.ListOptions{LabelSelector: selector})
		if err == nil {
			items = list.Items
		}
		return err
	})
	return items
}

// field prints what lies at a path, whose parts are separated by spaces.
func field(o *install.Object, path string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Fields(path)...)
	return fmt.Sprint(value)
}

const absent = "<nil>"

func (w *world) has(o *install.Object, want map[string]string) {
	w.t.Helper()
	for path, value := range want {
		if got := field(o, path); got != value {
			w.t.Errorf("%s: %s is %s, want %s", install.Title(o), path, got, value)
		}
	}
}

func (w *world) says(text string, phrases ...string) {
	w.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			w.t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

var (
	crdKind        = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	deploymentKind = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
	leaseKind      = schema.GroupVersionKind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}
	nodeKind       = schema.GroupVersionKind{Version: "v1", Kind: "Node"}
	podKind        = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
	secretKind     = schema.GroupVersionKind{Version: "v1", Kind: "Secret"}
)

// chart has the parts of Karpenter's chart that a takeover meets. It has no Service, so the API server never dials a webhook.
func (r release) chart() []*install.Object {
	return []*install.Object{
		parse(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: karpenter, namespace: %s, labels: {app.kubernetes.io/name: karpenter}}}`, r.namespace),
		parse(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: karpenter, namespace: %s, labels: {app.kubernetes.io/name: karpenter}},
			spec: {replicas: 2, selector: {matchLabels: {app.kubernetes.io/name: karpenter}}, template: {
				metadata: {labels: {app.kubernetes.io/name: karpenter}, annotations: {sandbox.joiner.dev/shutdown-seconds: "2"}},
				spec: {serviceAccountName: karpenter, tolerations: [{operator: Exists}],
					affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]}]}}},
					containers: [{name: controller, image: "registry.example.com/karpenter/controller:%s", env: [
						{name: CLUSTER_NAME, value: sandbox}, {name: RESERVED_ENIS, value: "1"}, {name: BATCH_MAX_DURATION, value: 10000ms}]}]}}}}`, r.namespace, r.version),
	}
}

// helmInstall leaves what `helm install` does: the objects with Helm's marks, and the record of the release.
func (w *world) helmInstall(name, namespace string, objects ...*install.Object) {
	var manifest string
	for _, o := range objects {
		manifest += "---\n# Source: " + name + "/templates/object.yaml\n" + string(must(yaml.Marshal(o.Object)))
		w.check(unstructured.SetNestedField(o.Object, "Helm", "metadata", "labels", "app.kubernetes.io/managed-by"))
		w.check(unstructured.SetNestedField(o.Object, name, "metadata", "annotations", "meta.helm.sh/release-name"))
		w.check(unstructured.SetNestedField(o.Object, namespace, "metadata", "annotations", "meta.helm.sh/release-namespace"))
		w.createObject(o)
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	w.check(json.NewEncoder(writer).Encode(map[string]any{"name": name, "namespace": namespace, "version": 1, "manifest": manifest}))
	w.check(writer.Close())
	w.create(`{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, stringData: {release: %q},
		metadata: {name: sh.helm.release.v1.%[2]s.v1, namespace: %[3]s, labels: {owner: helm, name: %[2]s}}}`, base64.StdEncoding.EncodeToString(packed.Bytes()), name, namespace)
}

func gunzip(packed []byte) []byte {
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))
}

// helmWouldDelete lists the kinds in a release's record, which is all that an uninstall goes by.
func (w *world) helmWouldDelete(name, namespace string) (kinds []string) {
	secret := must(w.plane.Client.CoreV1().Secrets(namespace).Get(w.t.Context(), "sh.helm.release.v1."+name+".v1", metav1.GetOptions{}))
	var record struct{ Manifest string }
	w.check(json.Unmarshal(gunzip(must(base64.StdEncoding.DecodeString(string(secret.Data["release"])))), &record))
	for line := range strings.Lines(record.Manifest) {
		if kind, ok := strings.CutPrefix(line, "kind: "); ok {
			kinds = append(kinds, strings.TrimSpace(kind))
		}
	}
	return kinds
}

// install puts in the release's two charts and its lease.
func (w *world) install(r release) { w.installWith(r, r.crds(w.t)) }

// installUpgraded leaves the CRDs at 0.37, from where the test moves them on.
func (w *world) installUpgraded(r release) { w.installWith(r, release037.crds(w.t)) }

func (w *world) installWith(r release, crds []*install.Object) {
	if r.namespace != "kube-system" {
		w.create(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, r.namespace)
	}
	w.helmInstall("karpenter-crd", r.namespace, crds...)
	w.helmInstall("karpenter", r.namespace, r.chart()...)
	w.create(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: karpenter-leader-election, namespace: %s},
		spec: {holderIdentity: karpenter-0, leaseDurationSeconds: 15, renewTime: %q}}`, r.namespace, time.Now().UTC().Format(metav1.RFC3339Micro))
}

// upgradeCRDs applies another release's CRDs over those that are there.
func (w *world) upgradeCRDs(r release) {
	for _, crd := range r.crds(w.t) {
		must(w.client(crdKind, "").Apply(w.t.Context(), crd.GetName(), crd, metav1.ApplyOptions{FieldManager: "upgrade", Force: true}))
	}
}

const kubeletAnnotation = "compatibility.karpenter.sh/v1beta1-kubelet-conversion"

// leftovers is true of the release whose v1 objects keep v1beta1's settings in annotations.
func (r release) leftovers() bool { return r == release10 }

func (w *world) class(r release, name string) *install.Object {
	image := `amiSelectorTerms: [{alias: al2023@latest}]`
	if r.api == "v1beta1" {
		image = `amiFamily: AL2023`
	}
	return w.create(`{apiVersion: karpenter.k8s.aws/%s, kind: EC2NodeClass, metadata: {name: %s, finalizers: [karpenter.k8s.aws/termination],
			annotations: {karpenter.k8s.aws/ec2nodeclass-hash: "1111", karpenter.k8s.aws/ec2nodeclass-hash-version: %s}},
		spec: {%s, role: %s, subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]},
		status: {instanceProfile: sandbox_1, subnets: [{id: %s, zone: %s}], securityGroups: [{id: %s}],
			amis: [{id: %s, requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]}]}}`,
		r.api, name, r.classHash, image, nodeRole, w.subnet, w.zone, w.group, w.image)
}

func (r release) classReference() string {
	if r.api == "v1beta1" {
		return `{name: default}`
	}
	return `{group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}`
}

// pool takes kubelet settings as JSON, or "". They are left out for a release that has no place for them in a pool.
func (w *world) pool(r release, name, disruption, kubelet string) *install.Object {
	pool := parse(`{apiVersion: karpenter.sh/%s, kind: NodePool, metadata: {name: %s, annotations: {karpenter.sh/nodepool-hash: "2222", karpenter.sh/nodepool-hash-version: %s}},
		spec: {disruption: %s, template: {spec: {nodeClassRef: %s, requirements: [
			{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}, {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]}}}}`,
		r.api, name, r.poolHash, disruption, r.classReference())
	if kubelet != "" && r.api == "v1beta1" {
		w.check(unstructured.SetNestedField(pool.Object, parse(`{kind: Kubelet, settings: %s}`, kubelet).Object["settings"], "spec", "template", "spec", "kubelet"))
	} else if kubelet != "" && r.leftovers() {
		w.check(unstructured.SetNestedField(pool.Object, kubelet, "metadata", "annotations", kubeletAnnotation))
		w.check(unstructured.SetNestedField(pool.Object, `{"name":"default"}`, "metadata", "annotations", "compatibility.karpenter.sh/v1beta1-nodeclass-reference"))
	}
	return w.createObject(pool)
}

func (w *world) launch(r release, pool, name string) awssim.Instance {
	ctx := w.t.Context()
	record, _ := w.sim.Cluster(clusterName)
	userData := fmt.Appendf(nil, `apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: sandbox, apiServerEndpoint: %q, certificateAuthority: %s, cidr: %s}
  kubelet: {flags: ["--node-labels=karpenter.sh/nodepool=%s"]}
`, w.plane.Endpoint, base64.StdEncoding.EncodeToString(w.plane.CAPEM), record.ServiceCIDR, pool)
	var tags []ec2types.Tag
	for key, value := range map[string]string{
		"kubernetes.io/cluster/sandbox": "owned", r.clusterTag: clusterName, "karpenter.sh/nodepool": pool, "karpenter.sh/nodeclaim": name, "karpenter.k8s.aws/ec2nodeclass": "default",
	} {
		tags = append(tags, ec2types.Tag{Key: &key, Value: &value})
	}
	must(w.aws.EC2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{LaunchTemplateName: &name, LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
		ImageId: &w.image, UserData: new(base64.StdEncoding.EncodeToString(userData)), SecurityGroupIds: []string{w.group},
		IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: new("sandbox_1")},
	}}))
	fleet := must(w.aws.EC2.CreateFleet(ctx, &ec2.CreateFleetInput{
		Type:                        ec2types.FleetTypeInstant,
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{TotalTargetCapacity: new(int32(1)), DefaultTargetCapacityType: "on-demand"},
		TagSpecifications:           []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeInstance, Tags: tags}},
		LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: &name, Version: new("$Latest")},
			Overrides:                   []ec2types.FleetLaunchTemplateOverridesRequest{{InstanceType: "m5.large", SubnetId: &w.subnet}},
		}},
	}))
	instance, _ := w.sim.Instance(fleet.Instances[0].InstanceIds[0])
	return instance
}

// machine is one of Karpenter's nodes.
type machine struct {
	instance    awssim.Instance
	claim, node *install.Object
}

// machine launches an instance and gives it the claim, labels, owners and hashes that the release would.
func (w *world) machine(r release, pool *install.Object, name string) machine {
	instance := w.launch(r, pool.GetName(), name)
	providerID := "aws:///" + instance.Zone + "/" + instance.ID
	// Even 1.0 left the references that it found.
	owners := "v1"
	if r.api == "v1beta1" || r.leftovers() {
		owners = "v1beta1"
	}
	marks := fmt.Sprintf(`finalizers: [karpenter.sh/termination],
		annotations: {karpenter.sh/nodepool-hash: "2222", karpenter.sh/nodepool-hash-version: %s, karpenter.k8s.aws/tagged: "true",
			karpenter.k8s.aws/ec2nodeclass-hash: "1111", karpenter.k8s.aws/ec2nodeclass-hash-version: %s},
		labels: {karpenter.sh/nodepool: %s, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: m5.large, topology.kubernetes.io/zone: %s,
			kubernetes.io/arch: amd64, kubernetes.io/os: linux, karpenter.k8s.aws/instance-family: m5, karpenter.k8s.aws/instance-cpu: "2"`, r.poolHash, r.classHash, pool.GetName(), instance.Zone)
	if r == release11 || r == release114 {
		marks += ", karpenter.k8s.aws/ec2nodeclass: default"
	}
	var conditions []string
	for _, name := range []string{"Launched", "Registered", "Initialized", "Ready"} {
		detail := fmt.Sprintf(`reason: %s, message: ""`, name)
		if r.api == "v1beta1" {
			detail = "" // As 0.36 and earlier wrote them.
		}
		conditions = append(conditions, fmt.Sprintf(`{type: %s, status: "True", lastTransitionTime: %q, %s}`, name, time.Now().UTC().Format(time.RFC3339), detail))
	}
	claim := w.create(`{apiVersion: karpenter.sh/%s, kind: NodeClaim, metadata: {name: %s, %s},
			ownerReferences: [{apiVersion: karpenter.sh/%s, kind: NodePool, name: %s, uid: %s, blockOwnerDeletion: true}]},
		spec: {nodeClassRef: %s, requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]},
		status: {providerID: %q, imageID: %s, nodeName: %s, capacity: {cpu: "2", memory: 7577Mi, pods: "29"}, allocatable: {cpu: 1930m, memory: 6903Mi, pods: "29"}, conditions: [%s]}}`,
		r.api, name, marks, owners, pool.GetName(), pool.GetUID(), r.classReference(), providerID, w.image, instance.PrivateDNSName, strings.Join(conditions, ", "))

	if w.token != "" {
		w.create(`{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {providerID: %q}}`, instance.PrivateDNSName, providerID)
	}
	sandboxtest.Eventually(w.t, patience, "the instance to join", func() error {
		_, err := w.client(nodeKind, "").Get(w.t.Context(), instance.PrivateDNSName, metav1.GetOptions{})
		return err
	})
	node := w.patch(install.Named(nodeKind, "", instance.PrivateDNSName), fmt.Sprintf(`{metadata: {%s, karpenter.sh/registered: "true", karpenter.sh/initialized: "true"},
		ownerReferences: [{apiVersion: karpenter.sh/%s, kind: NodeClaim, name: %s, uid: %s, blockOwnerDeletion: true}]}}`, marks, owners, name, claim.GetUID()))
	return machine{instance, claim, node}
}

// saved returns what a takeover put in one set of Secrets.
func (w *world) saved(set string) (objects []*install.Object) {
	var packed []byte
	for _, secret := range w.list(secretKind, "joiner.dev/saved="+set) {
		packed = append(packed, must(base64.StdEncoding.DecodeString(field(&secret, "data part")))...)
	}
	for _, document := range strings.Split("\n"+string(gunzip(packed)), "\n---\n")[1:] {
		o := &install.Object{}
		w.check(yaml.Unmarshal([]byte(document), o))
		objects = append(objects, o)
	}
	return objects
}

func named(objects []*install.Object, title string) *install.Object {
	if i := slices.IndexFunc(objects, func(o *install.Object) bool { return install.Title(o) == title }); i >= 0 {
		return objects[i]
	}
	return &install.Object{}
}
