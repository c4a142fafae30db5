package ec2_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"joiner.dev/joiner/internal/ec2"
)

func TestExpressionsAndFurtherKubeletFieldsReachTheNode(t *testing.T) {
	a := start(t)
	class := a.class(`kubelet: {maxPods: vcpus * 10, kubeReserved: {memory: max_pods * 16, cpu: 100m}, registryPullQPS: 12, reservedSystemCPUs: "0"}`)
	check(a.cloud.Validator.Validate(a.ctx, class))
	for name, want := range map[string][4]string{"m5.large": {"maxPods: 20", "memory: 320Mi", "7157Mi", "1"}, "m5.xlarge": {"maxPods: 40", "memory: 640Mi", "14415Mi", "3"}} {
		launched := a.mustLaunch(claimFor(name, onDemand), class)
		text := string(must(base64.StdEncoding.DecodeString(*a.lastTemplate().UserData)))
		for _, line := range []string{want[0], want[1], "cpu: 100m", "registryPullQPS: 12", "registerWithTaints"} {
			if !strings.Contains(text, line) {
				t.Errorf("%s lacks %q:\n%s", name, line, text)
			}
		}
		equal(t, "memory of "+name, launched.Allocatable.Memory().String(), want[2])
		equal(t, "CPU of "+name, launched.Allocatable.Cpu().String(), want[3])
	}

	picky := a.class("kubelet: {maxPods: vcpus * 10 - 30}")
	a.expectAvailable(picky, false, "m5.large a on-demand")
	a.expectAvailable(picky, true, "m5.xlarge a on-demand")
	a.expectError(a.cloud.Validator.Validate(a.ctx, a.class("kubelet: {maxPods: 0 - vcpus}")), ec2.Configuration, "KubeletConfigurationInvalid", "kubelet.maxPods is -2 for")
}

func TestEnclaves(t *testing.T) {
	a := start(t)
	class := a.class("enclaveOptions: {enabled: true}")
	equal(t, "type", a.mustLaunch(claimFor("m5.large,m5.xlarge", onDemand), class).Instance.Type, "m5.xlarge")
	a.expectTemplate("EnclaveOptions: {Enabled: true}")
	a.expectAvailable(class, false, "m5.large a on-demand")
}

func TestAClassIsRefusedSettingsThatItsBottlerocketLacks(t *testing.T) {
	a := start(t, func(s *setup) { s.cluster.Version = "1.30" })
	on := func(release, fields string) error {
		return a.cloud.Validator.Validate(a.ctx, a.class("{amiSelectorTerms: [{alias: bottlerocket@"+release+"}], "+fields+"}"))
	}
	const raid, pids = "instanceStorePolicy: RAID0", "kubelet: {systemReserved: {pid: '1000'}}"
	a.expectError(on("v1.20.5", raid), ec2.Configuration, "UserDataInvalid", "needs Bottlerocket 1.22 or later, and the class has an image of 1.20")
	a.expectError(on("v1.45.0", pids), ec2.Configuration, "UserDataInvalid", "pid in system-reserved needs Bottlerocket 1.50")
	check(on("v1.45.0", raid))
	check(on("v1.50.0", pids))
}
