package userdata

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agext/levenshtein"
)

// Bottlerocket does not boot if one setting is unknown to it or has a value that it cannot read. The names and forms
// here are those of bottlerocket-settings-models 0.28. Since its releases add settings, a name that is not here passes
// unless it looks like a misspelling.

// form is what a setting's value must be. The zero form takes anything.
type form struct {
	// want completes "write ...".
	want  string
	takes func(value any) bool
	// members are the forms of a table's known keys. A closed table takes no others.
	members map[string]form
	closed  bool
}

var (
	aString  = form{want: "a string", takes: isA[string]}
	aBoolean = form{want: "true or false, without quotes", takes: isA[bool]}
	aNumber  = form{want: "a whole number, without quotes", takes: isA[int64]}
	aList    = form{want: "a list", takes: isA[[]any]}
	aTable   = form{want: "a table", takes: isA[map[string]any]}

	aQuantity  = stringForm(`a quantity in quotes, such as "100m" or "1Gi"`, bottlerocketQuantity.MatchString)
	aDuration  = stringForm(`a duration in quotes with the largest unit first, such as "1m30s"`, bottlerocketDuration.MatchString)
	aThreshold = stringForm(`a quantity or a percentage below 100 in quotes; "0%" turns a threshold off`, func(text string) bool {
		percent, relative := percentage(text)
		return relative && percent >= 0 && percent < 100 || bottlerocketQuantity.MatchString(text)
	})
	aCount = form{want: "a whole number from 0, without quotes", takes: func(value any) bool {
		number, ok := value.(int64)
		return ok && number >= 0
	}}
	aPercent = form{want: "a whole number from 0 to 100", takes: func(value any) bool {
		number, err := strconv.Atoi(fmt.Sprint(value))
		return err == nil && number >= 0 && number <= 100
	}}
	anAddressOrList = form{want: "an IP address or a list of them", takes: func(value any) bool {
		list, ok := value.([]any)
		if !ok {
			list = []any{value}
		}
		return !slices.ContainsFunc(list, func(member any) bool {
			_, err := netip.ParseAddr(fmt.Sprint(member))
			return err != nil
		})
	}}
	aTableOfStrings = form{want: "a table whose values are all in quotes", takes: func(value any) bool {
		members, ok := value.(map[string]any)
		return ok && !slices.ContainsFunc(slices.Collect(maps.Values(members)), func(member any) bool { return !isA[string](member) })
	}}
)

const (
	bottlerocketSignals   = "imagefs.available imagefs.inodesFree memory.available nodefs.available nodefs.inodesFree pid.available"
	bottlerocketResources = "cpu ephemeral-storage memory pid"
)

var bottlerocketSettings = openTable(
	named(aTable, `autoscaling aws boot bootstrap-commands bootstrap-containers cloudformation container-registry container-runtime
		container-runtime-plugins dns host-containers image-verifier-plugins kernel kubelet-device-plugins kubelet-dra-drivers
		measurement metrics network ntp nvidia-container-runtime oci-defaults oci-hooks pki updates`),
	named(aString, "motd"),
	named(openTable(
		named(aString, `api-server bootstrap-token cloud-provider cluster-certificate cluster-domain cluster-name container-runtime-endpoint
			hostname-override memory-reservation-policy memory-swap-behavior node-ip pod-infra-container-image provider-id reserved-cpus
			server-certificate server-key`),
		named(aBoolean, `cpu-cfs-quota-enforced device-ownership-from-security-context seccomp-default server-tls-bootstrap
			single-process-oom-kill standalone-mode static-pods-enabled`),
		named(aNumber, `container-log-max-files container-log-max-workers event-burst event-qps ids-per-pod kube-api-burst kube-api-qps
			max-parallel-image-pulls pod-pids-limit registry-burst registry-qps`),
		named(aCount, "eviction-max-pod-grace-period log-level max-pods"),
		named(aPercent, "image-gc-high-threshold-percent image-gc-low-threshold-percent"),
		named(aQuantity, "container-log-max-size"),
		named(aDuration, `container-log-monitor-interval cpu-manager-reconcile-period image-maximum-gc-age image-minimum-gc-age
			shutdown-grace-period shutdown-grace-period-for-critical-pods`),
		named(aList, "allowed-unsafe-sysctls cpu-manager-policy-options"),
		named(aTable, "credential-providers memory-manager-reserved-memory node-taints static-pods topology-manager-policy-options"),
		named(aTableOfStrings, "node-labels"),
		named(anAddressOrList, "cluster-dns-ip"),
		named(closedTable(aThreshold, bottlerocketSignals), "eviction-hard eviction-soft"),
		named(closedTable(aDuration, bottlerocketSignals), "eviction-soft-grace-period"),
		named(closedTable(aQuantity, bottlerocketResources), "kube-reserved system-reserved"),
		named(oneOf("aws", "tls"), "authentication-mode"),
		named(oneOf("none", "static", "None", "Static"), "cpu-manager-policy memory-manager-policy"),
		named(oneOf("private-dns-name", "instance-id"), "hostname-override-source"),
		named(oneOf("none", "restricted", "best-effort", "single-numa-node"), "topology-manager-policy"),
		named(oneOf("container", "pod"), "topology-manager-scope"),
		named(form{}, "memory-throttling-factor"),
	), "kubernetes"),
)

func isA[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func stringForm(want string, takes func(string) bool) form {
	return form{want: want, takes: func(value any) bool {
		text, ok := value.(string)
		return ok && takes(text)
	}}
}

func oneOf(words ...string) form {
	return stringForm("one of "+strings.Join(words, ", "), func(text string) bool { return slices.Contains(words, text) })
}

func named(f form, names string) map[string]form {
	members := map[string]form{}
	for name := range strings.FieldsSeq(names) {
		members[name] = f
	}
	return members
}

func openTable(groups ...map[string]form) form {
	table := aTable
	table.members = map[string]form{}
	for _, group := range groups {
		maps.Copy(table.members, group)
	}
	return table
}

func closedTable(member form, names string) form {
	table := openTable(named(member, names))
	table.closed = true
	return table
}

// check does not quote values, which may be secret.
func (f form) check(path string, value any) error {
	if f.takes != nil && !f.takes(value) {
		return fmt.Errorf("%s has a value with which Bottlerocket does not boot; write %s", path, f.want)
	}
	table, _ := value.(map[string]any)
	known := slices.Sorted(maps.Keys(f.members))
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if member, ok := f.members[key]; ok {
			if err := member.check(path+"."+key, table[key]); err != nil {
				return err
			}
		} else if f.closed {
			return fmt.Errorf("%s has the key %q, with which Bottlerocket does not boot; it takes %s, in quotes where there is a dot", path, key, strings.Join(known, ", "))
		} else if i := slices.IndexFunc(known, func(name string) bool { return misspells(key, name) }); i >= 0 {
			return fmt.Errorf("%s has the key %q, with which Bottlerocket does not boot; write %s", path, key, known[i])
		}
	}
	return nil
}

var separators = regexp.MustCompile(`[-_]`)

// misspells allows for other case and separators, and in a longer name for one wrong letter.
func misspells(key, name string) bool {
	key, name = separators.ReplaceAllString(strings.ToLower(key), ""), separators.ReplaceAllString(name, "")
	return key == name || len(name) > 6 && levenshtein.Distance(key, name, nil) == 1
}

// The minor releases of Bottlerocket 1 that added what a class can ask for.
const bootstrapCommandsSince, reservedPIDsSince = 22, 50

// checkRelease takes the merged settings, and the minor of the oldest release that will read them, or 0.
func checkRelease(settings map[string]any, minor int) error {
	tooOld := func(what string, since int) error {
		return fmt.Errorf("%s needs Bottlerocket 1.%d or later, and the class has an image of 1.%d, which would not boot; select later images, or remove the setting", what, since, minor)
	}
	if minor == 0 {
		return nil
	}
	if minor < bootstrapCommandsSince && settings["bootstrap-commands"] != nil {
		return tooOld("instanceStorePolicy RAID0, like any of settings.bootstrap-commands,", bootstrapCommandsSince)
	}
	kubernetes, _ := settings["kubernetes"].(map[string]any)
	for _, name := range []string{"kube-reserved", "system-reserved"} {
		if reserved, _ := kubernetes[name].(map[string]any); minor < reservedPIDsSince && reserved["pid"] != nil {
			return tooOld("pid in "+name, reservedPIDsSince)
		}
	}
	return nil
}
