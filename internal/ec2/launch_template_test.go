package ec2_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	ec2sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/sandbox/awssim"
)

// pruned drops what the SDK would not send, and security groups, whose ids vary.
func pruned(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			value[key] = pruned(inner)
			if inner == nil || inner == "" || key == "Groups" {
				delete(value, key)
			}
		}
	case []any:
		for i := range value {
			value[i] = pruned(value[i])
		}
	}
	return value
}

// expectTemplate compares the fields that the YAML names with those of the last template made.
func (a *account) expectTemplate(fields string) {
	a.t.Helper()
	var got, want map[string]any
	check(json.Unmarshal(must(json.Marshal(a.lastTemplate())), &got))
	check(yaml.Unmarshal([]byte(fields), &want))
	for key := range want {
		if diff := cmp.Diff(want[key], pruned(got[key])); diff != "" {
			a.t.Errorf("%s: %s", key, diff)
		}
	}
}

func TestEveryFieldReachesTheTemplate(t *testing.T) {
	a := start(t)
	a.mustLaunch(claimFor("m5.large", onDemand), a.class(""))
	a.expectTemplate(`
BlockDeviceMappings: [{DeviceName: /dev/xvda, Ebs: {Encrypted: true, VolumeSize: 20, VolumeType: gp3}}]
MetadataOptions: {HttpEndpoint: enabled, HttpProtocolIpv6: disabled, HttpPutResponseHopLimit: 1, HttpTokens: required, InstanceMetadataTags: disabled}
Monitoring: {Enabled: false}
CapacityReservationSpecification: {CapacityReservationPreference: none}
NetworkInterfaces: [{DeviceIndex: 0, NetworkCardIndex: 0, DeleteOnTermination: true}]`)

	a.mustLaunch(claimFor("m5.large,c8i.large", onDemand, v1.LabelInstanceTenancy+"=dedicated"), a.class(`
blockDeviceMappings:
- {deviceName: /dev/xvda, ebs: {volumeSize: 100G, volumeType: gp3, iops: 4000, throughput: 200, encrypted: true, kmsKeyID: alias/disks, deleteOnTermination: false}}
metadataOptions: {httpPutResponseHopLimit: 2, httpTokens: optional}
detailedMonitoring: true
associatePublicIPAddress: false
ipPrefixCount: 2
connectionTracking: {udpTimeout: 45}
cpuOptions: {nestedVirtualization: enabled}
context: reserved-for-aws`))
	a.expectTemplate(`
BlockDeviceMappings: [{DeviceName: /dev/xvda, Ebs: {VolumeSize: 94, VolumeType: gp3, Iops: 4000, Throughput: 200, Encrypted: true, KmsKeyId: alias/disks, DeleteOnTermination: false}}]
MetadataOptions: {HttpEndpoint: enabled, HttpProtocolIpv6: disabled, HttpPutResponseHopLimit: 2, HttpTokens: optional, InstanceMetadataTags: disabled}
Monitoring: {Enabled: true}
CpuOptions: {NestedVirtualization: enabled}
Placement: {Tenancy: dedicated}
NetworkInterfaces: [{DeviceIndex: 0, NetworkCardIndex: 0, DeleteOnTermination: true, AssociatePublicIpAddress: false, Ipv4PrefixCount: 2, ConnectionTrackingSpecification: {UdpTimeout: 45}}]`)
	equal(t, "context", *lastRequest[ec2sdk.CreateFleetInput](a).Context, "reserved-for-aws")

	a.mustLaunch(claimFor("c5n.18xlarge", onDemand), a.class("{ipPrefixCount: 1, networkInterfaces: [{interfaceType: interface}, {deviceIndex: 1, interfaceType: efa-only}]}"))
	a.expectTemplate(`NetworkInterfaces:
- {DeviceIndex: 0, NetworkCardIndex: 0, DeleteOnTermination: true, InterfaceType: interface, Ipv4PrefixCount: 1}
- {DeviceIndex: 1, NetworkCardIndex: 0, DeleteOnTermination: true, InterfaceType: efa-only}`)

	claim := claimFor("p5.48xlarge", onDemand)
	claim.Spec.Resources.Requests = corev1.ResourceList{v1.ResourceEFA: resource.MustParse("1")}
	a.mustLaunch(claim, a.class(""))
	nics := a.lastTemplate().NetworkInterfaces
	if len(nics) != 32 || *nics[0].DeviceIndex != 0 || *nics[31].DeviceIndex != 1 || *nics[31].NetworkCardIndex != 31 || *nics[31].InterfaceType != "efa" {
		t.Errorf("EFA interfaces are %s", must(json.Marshal(nics)))
	}
}

func TestEachFamilyBootsItsOwnImage(t *testing.T) {
	a := start(t, func(s *setup) { s.cluster.Version = "1.32" })
	for _, c := range []struct{ alias, instanceType, image, text string }{
		{"al2023@latest", "g5.xlarge", "AL2023 nvidia", "kind: NodeConfig"},
		{"al2023@v20251103", "inf2.xlarge", "AL2023 neuron", "kind: NodeConfig"},
		{"al2@v20250915", "m6g.large", "AL2 standard", "/etc/eks/bootstrap.sh 'test'"},
		{"al2@latest", "inf2.xlarge", "AL2 nvidia", "--max-pods=58"},
		{"bottlerocket@v1.45.0", "inf2.xlarge", "Bottlerocket standard", "max-pods = 58"},
		{"bottlerocket@latest", "g5.xlarge", "Bottlerocket nvidia", "cluster-name = 'test'"},
		{"windows2022@latest", "m5.large", "Windows2022 standard", "--max-pods=110"},
	} {
		actual, _ := a.Instance(a.mustLaunch(claimFor(c.instanceType, onDemand), a.class("amiSelectorTerms: [{alias: "+c.alias+"}]")).Instance.ID)
		equal(t, c.alias, actual.Image.Family+" "+actual.Image.Variant+" "+actual.Image.KubernetesVersion, c.image+" 1.32")
		equal(t, c.alias+" has "+c.text, strings.Contains(string(actual.UserData), c.text), true)
	}
	actual, _ := a.Instance(a.mustLaunch(claimFor("m5.large", onDemand), a.class(`{amiFamily: Custom, userData: " as\r\nit is"}`)).Instance.ID)
	equal(t, "Custom user data", string(actual.UserData), " as\r\nit is")
}

func TestIPv6Cluster(t *testing.T) {
	a := start(t, func(s *setup) {
		s.cluster.ServiceCIDR = "fd00:10::/108"
		s.options.ClusterDNS = func(context.Context) (string, error) { return "fd00:10::a", nil }
	})
	actual, _ := a.Instance(a.mustLaunch(claimFor("m5.large", onDemand), a.class("ipPrefixCount: 1")).Instance.ID)
	a.expectTemplate("NetworkInterfaces: [{DeviceIndex: 0, NetworkCardIndex: 0, DeleteOnTermination: true, Ipv6AddressCount: 1, PrimaryIpv6: true, Ipv6PrefixCount: 1}]")
	if text := string(actual.UserData); actual.IPv6Address == "" || !strings.Contains(text, "cidr: fd00:10::/108") || !strings.Contains(text, "- fd00:10::a") {
		t.Errorf("the address is %q, and the user data:\n%s", actual.IPv6Address, text)
	}
}

func TestValidationVerdicts(t *testing.T) {
	a := start(t)
	for _, action := range []string{"CreateLaunchTemplate", "CreateFleet", "RunInstances"} {
		check(a.Inject(awssim.Fault{Action: "ec2:" + action, Kind: awssim.Deny}))
		a.expectError(a.cloud.Validator.Validate(a.ctx, a.class("")), ec2.Configuration, action+"AuthCheckFailed", "ec2:"+action)
		a.ClearFaults()
	}
	for fields, want := range map[string][2]string{
		"userData: " + strings.Repeat("x", 16000):                                 {"UserDataSizeLimitExceeded", "16000 are spec.userData"},
		"{amiSelectorTerms: [{alias: bottlerocket@latest}], userData: 'echo hi'}": {"UserDataInvalid", "TOML"},
		"kubelet: {evictionSoftGracePeriod: {pid.available: '90'}}":               {"KubeletConfigurationInvalid", "1m30s"},
		"tags: {'aws:x': z}":                   {"TagValidationFailed", `"aws:x"`},
		"kubelet: {kubeReserved: {cpu: lots}}": {"KubeletConfigurationInvalid", "kubeReserved.cpu"},
		"networkInterfaces: [{networkCardIndex: 99, interfaceType: 'interface'}]\n": {"NoCompatibleInstanceTypes", "networkInterfaces"},
	} {
		a.expectError(a.cloud.Validator.Validate(a.ctx, a.class(fields)), ec2.Configuration, want[0], want[1])
	}
	a.expectError(a.cloud.Validator.Validate(a.ctx, a.class("instanceProfile: unknown")), ec2.Transient, "InstanceProfileNameInvalid", "unknown")

	a.ResetCalls()
	check(a.cloud.Validator.Validate(a.ctx, a.class("")))
	check(a.cloud.Validator.Validate(a.ctx, a.class("")))
	equal(t, "dry runs for two validations", a.CallCounts()["ec2:RunInstances"], 1)
	equal(t, "instances", len(a.Instances()), 0)

	a.options.DisableDryRun = true
	a.restart()
	check(a.Inject(awssim.Fault{Action: "ec2:Create*", Kind: awssim.Deny}))
	check(a.cloud.Validator.Validate(a.ctx, a.class("")))
}

func TestValidationFindsATypeThatThePolicyAllows(t *testing.T) {
	a := start(t)
	allowOnly := func(types string) {
		must(a.iam.PutRolePolicy(a.ctx, &iam.PutRolePolicyInput{RoleName: new("controller"), PolicyName: new("types"), PolicyDocument: new(`{"Version": "2012-10-17", "Statement": [
			{"Effect": "Deny", "Action": "ec2:RunInstances", "Resource": "arn:aws:ec2:*:*:instance/*", "Condition": {"StringNotLike": {"ec2:InstanceType": "` + types + `"}}}]}`)}))
	}
	allowOnly("c*")
	class := a.class("")
	equal(t, "the first try is refused", ec2.IsUnauthorized(a.cloud.Validator.Validate(a.ctx, class)), true)
	check(a.cloud.Validator.Validate(a.ctx, class))
	a.pass(31 * time.Minute)
	check(a.cloud.Validator.Validate(a.ctx, class))

	allowOnly("g5.*")
	a.restart()
	pool := &v1.NodePool{}
	pool.Spec.Template.Spec.Requirements = claimFor("g5.xlarge").Spec.Requirements
	check(a.cloud.Validator.Validate(a.ctx, class, pool))
}

func TestNodesKnowTheDNSAddressBeforeItsServiceExists(t *testing.T) {
	for services, want := range map[string]string{"192.168.64.0/20": "192.168.64.10", "fd00:10::/108": "fd00:10::a"} {
		t.Run(want, func(t *testing.T) {
			a := start(t, func(s *setup) { s.cluster.Version, s.cluster.ServiceCIDR = "1.32", services })
			for alias, form := range map[string]string{"al2": "--dns-cluster-ip '%s'", "bottlerocket": "cluster-dns-ip = '%s'", "windows2022": "-DNSClusterIP '%s'"} {
				actual, _ := a.Instance(a.mustLaunch(claimFor("m5.large", onDemand), a.class("amiSelectorTerms: [{alias: "+alias+"@latest}]")).Instance.ID)
				if !strings.Contains(string(actual.UserData), fmt.Sprintf(form, want)) {
					t.Errorf("%s does not get the address:\n%s", alias, actual.UserData)
				}
			}
		})
	}
}

func TestEnclavesTakeATypeThatHasThem(t *testing.T) {
	a := start(t)
	claim := claimFor("m5.large,m5.xlarge", onDemand)
	claim.Annotations = map[string]string{v1.AnnotationCapacityOverlayApplied: "true"}
	claim.Spec.Resources.Requests = corev1.ResourceList{v1.ResourceNIPSlots: resource.MustParse("1")}
	equal(t, "type", a.mustLaunch(claim, a.class("")).Instance.Type, "m5.xlarge")
	a.expectTemplate("EnclaveOptions: {Enabled: true}")
}

func TestIsolatedRegionsGetNoIPv6MetadataSetting(t *testing.T) {
	a := start(t, func(s *setup) { s.config.Region = "us-iso-east-1" })
	a.mustLaunch(claimFor("m5.large", onDemand), a.class("role: nodes"))
	a.expectTemplate("MetadataOptions: {HttpEndpoint: enabled, HttpPutResponseHopLimit: 1, HttpTokens: required, InstanceMetadataTags: disabled}")
	equal(t, "sources", a.priceSources(), "built-in spot-history")
}

func TestValidationTriesWhatThePoolsWouldLaunch(t *testing.T) {
	a := start(t)
	must(a.iam.PutRolePolicy(a.ctx, &iam.PutRolePolicyInput{RoleName: new("controller"), PolicyName: new("tenancy"), PolicyDocument: new(`{"Version": "2012-10-17", "Statement": [
		{"Effect": "Deny", "Action": "ec2:RunInstances", "Resource": "arn:aws:ec2:*:*:instance/*", "Condition": {"StringNotEquals": {"ec2:Tenancy": "dedicated"}}}]}`)}))
	class := a.class("networkInterfaces: [{interfaceType: interface}, {deviceIndex: 1, interfaceType: efa-only}]")
	equal(t, "shared tenancy is refused", ec2.IsUnauthorized(a.cloud.Validator.Validate(a.ctx, class)), true)
	pool := &v1.NodePool{}
	pool.Spec.Template.Spec.Requirements = claimFor("c5n.18xlarge", v1.LabelInstanceTenancy+"=dedicated").Spec.Requirements
	check(a.cloud.Validator.Validate(a.ctx, class, pool))
	nics := lastRequest[ec2sdk.RunInstancesInput](a).NetworkInterfaces
	if len(nics) != 2 || *nics[1].InterfaceType != "efa-only" || *nics[1].SubnetId != *nics[0].SubnetId {
		t.Errorf("the dry run's interfaces are %s", must(json.Marshal(nics)))
	}
}
