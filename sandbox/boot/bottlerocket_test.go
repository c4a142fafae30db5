package boot

import (
	"strings"
	"testing"
)

func TestBottlerocketRefusesWhatItsModelLacks(t *testing.T) {
	for line, want := range map[string]string{
		`eviction-hard = {"memory.available" = "99.5%", "nodefs.available" = "1e9"}`: "",
		`shutdown-grace-period = "1h2m3.5s10ms"`:                                     "",
		`image-gc-low-threshold-percent = "70"`:                                      "",
		`cluster-dns-ip = ["10.0.0.10", "fd00::a"]`:                                  "",
		"[settings.host-containers.admin]\nenabled = true":                           "",

		`eviction-hard = {"memory.available" = "100%"}`:            "eviction-hard.memory.available has an invalid value",
		`eviction-soft = {"containerfs.available" = "5%"}`:         `unknown field "containerfs.available"`,
		`eviction-soft-grace-period = {"pid.available" = "30s1m"}`: "pid.available has an invalid value",
		`eviction-max-pod-grace-period = -1`:                       "invalid value",
		`kube-reserved = {memory = "1e+9"}`:                        "kube-reserved.memory has an invalid value",
		`shutdown-grace-period = ""`:                               "invalid value",
		`kube-api-qps = "30"`:                                      "kube-api-qps has an invalid value",
		`image-gc-low-threshold-percent = 101`:                     "invalid value",
		`cluster-dns-ip = "kube-dns"`:                              "invalid value",
		`pods-per-core = 4`:                                        `settings.kubernetes has the unknown field "pods-per-core"`,
		"[settings.host-container.admin]\nenabled = true":          `settings has the unknown field "host-container"`,
	} {
		_, err := join("Bottlerocket", forms["Bottlerocket"]+line)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestAnOlderBottlerocketRefusesLaterSettings(t *testing.T) {
	const commands = "[settings.bootstrap-commands.disks]\ncommands = "
	for _, c := range []struct{ line, refusing, taking string }{
		{`kube-reserved = {pid = "1000"}`, "1.49.0", "1.50.0"},
		{commands + `[["apiclient", "ephemeral-storage", "init"]]`, "1.20.5", "1.22.0"},
		{commands + `[["apiclient", "ephemeral-storage", "bind"]]`, "1.45.0", "1.46.0"},
	} {
		settings, err := join("Bottlerocket", forms["Bottlerocket"]+c.line)
		if err != nil {
			t.Fatal(err)
		}
		on := func(release string) error {
			return settings.BootsOn("bottlerocket-aws-k8s-1.30-x86_64-v" + release + "-0a1b2c3d")
		}
		if on(c.refusing) == nil || on(c.taking) != nil {
			t.Errorf("%s: %s gives %v, and %s gives %v", c.line, c.refusing, on(c.refusing), c.taking, on(c.taking))
		}
	}
}
