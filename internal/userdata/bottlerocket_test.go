package userdata_test

import (
	"strings"
	"testing"

	"joiner.dev/joiner/internal/userdata"
	"joiner.dev/joiner/sandbox/boot"
)

func TestAmountsAreSpelledAsBottlerocketReadsThem(t *testing.T) {
	node := userdata.Node{ClusterName: "prod"}
	node.Kubelet.EvictionHard = map[string]string{"memory.available": "100%", "nodefs.available": "1E9", "pid.available": "10%"}
	node.Kubelet.EvictionSoft = map[string]string{"memory.available": "100.0%", "nodefs.available": "2Gi"}
	node.Kubelet.EvictionSoftGracePeriod = map[string]string{"memory.available": "30s1m", "nodefs.available": "0"}
	node.Kubelet.SystemReserved = map[string]string{"cpu": "5e-2"}
	text, err := userdata.Bottlerocket(node)
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		"'memory.available' = '0%'", "'nodefs.available' = '1G'", "'pid.available' = '10%'", "'nodefs.available' = '2Gi'",
		"'memory.available' = '90s'", "'nodefs.available' = '0s'", "cpu = '50m'",
	} {
		if !strings.Contains(text, line) {
			t.Errorf("%q is not in:\n%s", line, text)
		}
	}
	if _, err := boot.Parse("Bottlerocket", []byte(text)); err != nil {
		t.Error(err)
	}
}

func TestSettingsWithWhichBottlerocketDoesNotBootAreRefused(t *testing.T) {
	for custom, want := range map[string]string{
		`kubernetes.kube-api-qps = 30`:                             "",
		`kubernetes.image-gc-low-threshold-percent = 70`:           "",
		`kubernetes.max-pods = "replaced by ours"`:                 "",
		`host-containers.admin.enabled = true`:                     "",
		`kubernetes.kube-api-qps = "hunter2"`:                      "settings.kubernetes.kube-api-qps has a value with which Bottlerocket does not boot; write a whole number",
		`kubernetes.max-pod = 10`:                                  `the key "max-pod", with which Bottlerocket does not boot; write max-pods`,
		`kubernetes.podPidsLimit = 10`:                             "write pod-pids-limit",
		`host-container.admin.enabled = true`:                      "write host-containers",
		`kubernetes.node-labels.tier = 1`:                          "all in quotes",
		`kubernetes.eviction-soft."memory.available" = "100%"`:     `"0%" turns a threshold off`,
		`kubernetes.eviction-soft.memory.available = "5%"`:         "in quotes where there is a dot",
		`kubernetes.system-reserved.cpu = 1`:                       "a quantity in quotes",
		`kubernetes.shutdown-grace-period = "30"`:                  "a duration",
		`kubernetes.topology-manager-policy = "single-numa-nodes"`: "one of none, restricted",
	} {
		node := userdata.Node{ClusterName: "prod"}
		node.Custom = "settings." + custom
		text, err := userdata.Bottlerocket(node)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v, want %q", custom, err, want)
		}
		if want != "" {
			text = node.Custom
		}
		if _, err := boot.Parse("Bottlerocket", []byte(text)); (err == nil) != (want == "") {
			t.Errorf("%s: the simulated node disagrees: %v", custom, err)
		}
	}
}
