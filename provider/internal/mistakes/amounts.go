package mistakes

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	v1 "joiner.dev/joiner/internal/api/v1"
)

const (
	// leastBytes is below any memory or disk that anyone means, and above most numbers that lack their unit.
	leastBytes = 1 << 20
	// mostReservedCPUs is far above what a node's daemons need, and below the millicores that people usually reserve.
	mostReservedCPUs = 32
)

var extendedResources = []string{
	string(v1.ResourceNVIDIAGPU), string(v1.ResourceAMDGPU), string(v1.ResourceHabanaGaudi), string(v1.ResourceNeuron),
	string(v1.ResourceNeuronCore), string(v1.ResourceEFA), string(v1.ResourcePodENI), string(v1.ResourcePrivateIPv4Address),
}

// checkResources takes the unit that an amount of bytes most likely lacks, and any further names that the map allows.
func checkResources(amounts node, unit string, further ...string) {
	standard := append([]string{"cpu", "memory", "ephemeral-storage", "pods"}, further...)
	for _, entry := range amounts.entries() {
		switch name := entry.key; {
		case name == "cpu":
			checkCPU(entry)
		case name == "memory", name == "ephemeral-storage", strings.HasPrefix(name, "hugepages-"):
			checkBytes(entry, unit)
		case strings.Contains(name, "/"):
			checkExtendedName(entry)
		case !slices.Contains(standard, name):
			entry.report("there is no such resource; the name of an extended one has a domain. %s", advice(name, append(standard, string(v1.ResourceNVIDIAGPU))))
		}
		if amount, _, ok := quantity(entry); ok && amount.Sign() < 0 {
			entry.report("an amount cannot be negative.")
		}
	}
}

// checkExtendedName allows for real names that are one letter apart, as nvidia.com/gpu and nvidia.com/pgpu are.
func checkExtendedName(entry node) {
	for _, right := range extendedResources {
		slips := []string{right, right + "s", strings.Replace(right, ".com/", "/", 1)}
		if entry.key != right && slices.ContainsFunc(slips, func(slip string) bool { return strings.EqualFold(slip, entry.key) }) {
			entry.report("no instance type has this resource. Did you mean %q?", right)
		}
	}
}

func checkKubelet(kubelet node) {
	for _, name := range []string{"kube_reserved", "system_reserved"} {
		for _, entry := range kubelet.child(name).entries() {
			switch amount, number, ok := quantity(entry); {
			case entry.key == "memory":
				checkBytes(entry, "Mi")
			case entry.key == "ephemeral-storage":
				checkBytes(entry, "Gi")
			case entry.key == "cpu" && ok && amount.Value() > mostReservedCPUs:
				entry.report(`this reserves %d whole CPUs on each node. Did you mean "%sm"?`, amount.Value(), number)
			}
		}
	}
	for _, name := range []string{"eviction_hard", "eviction_soft"} {
		for _, entry := range kubelet.child(name).entries() {
			if entry.key == "memory.available" {
				checkBytes(entry, "Mi")
			} else if strings.HasSuffix(entry.key, "fs.available") {
				checkBytes(entry, "%")
			}
		}
	}
}

func checkBytes(n node, unit string) {
	if amount, number, ok := quantity(n); ok && amount.Sign() > 0 && amount.Value() < leastBytes {
		if text, _ := n.text(); strings.HasSuffix(text, "m") {
			unit = "Mi"
		}
		n.report("%q is %s bytes. Did you mean %q?", n.value, amount.AsDec(), number+unit)
	}
}

func checkCPU(n node) {
	text, _ := n.text()
	if _, number, ok := quantity(n); ok && strings.ContainsAny(text, "KMGTP") {
		n.report("%q has a unit of memory. Did you mean %q CPUs, or %q for thousandths of one?", text, number, number+"m")
	}
}

// quantity also returns the number without its unit.
func quantity(n node) (amount resource.Quantity, number string, ok bool) {
	text, _ := n.text()
	amount, err := resource.ParseQuantity(text)
	return amount, strings.TrimRight(text, "numkKMGTPEi"), err == nil
}
