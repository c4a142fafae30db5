package mistakes

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/provider/internal/spelling"
)

// closedLabels can have no other values.
var closedLabels = map[string][]string{
	v1.LabelCapacityType:                         {v1.CapacityTypeOnDemand, v1.CapacityTypeSpot, v1.CapacityTypeReserved},
	corev1.LabelArchStable:                       {"amd64", "arm64"},
	corev1.LabelOSStable:                         {string(corev1.Linux), string(corev1.Windows)},
	v1.LabelInstanceTenancy:                      {v1.TenancyDefault, v1.TenancyDedicated},
	v1.LabelInstanceHypervisor:                   {"nitro", "xen", ""}, // Bare metal has none.
	v1.LabelCapacityReservationType:              {awsv1.ReservationTypeDefault, awsv1.ReservationTypeCapacityBlock},
	v1.LabelCapacityReservationInterruptible:     {"true", "false"},
	v1.LabelInstanceCapabilityFlex:               {"true", "false"},
	v1.LabelInstanceEncryptionInTransitSupported: {"true", "false"},
}

// openLabels may gain values, so only a near miss of these is a mistake.
var openLabels = map[string][]string{
	v1.LabelInstanceCPUManufacturer:         {"amd", "aws", "intel"},
	v1.LabelInstanceGPUManufacturer:         {"amd", "habana", "nvidia"},
	v1.LabelInstanceAcceleratorManufacturer: {"aws"},
}

var numericLabels = []string{
	v1.LabelInstanceGeneration, v1.LabelInstanceCPU, v1.LabelInstanceCPUSustainedClockSpeedMhz, v1.LabelInstanceMemory,
	v1.LabelInstanceLocalNVMe, v1.LabelInstanceEBSBandwidth, v1.LabelInstanceNetworkBandwidth, v1.LabelInstanceGPUCount,
	v1.LabelInstanceGPUMemory, v1.LabelInstanceAcceleratorCount, v1.LabelPlacementGroupPartition,
}

// leastMemoryMiB is that of the nano sizes.
const leastMemoryMiB = 512

var (
	regionName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)
	zoneName   = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+[a-z]$`)
	zoneID     = regexp.MustCompile(`^[a-z]+\d+-az\d+$`)
	familyName = regexp.MustCompile(`^[a-z]+\d`)
)

func checkRequirements(requirements node) {
	for _, requirement := range requirements.items() {
		key, _ := requirement.child("key").text()
		checkLabelKey(requirement.child("key"), key)
		key = v1.NormalizeLabel(key)
		operator, _ := requirement.child("operator").text()
		if slices.Contains([]string{"Gt", "Gte", "Lt", "Lte"}, operator) && v1.IsWellKnownLabel(key) && key != v1.LabelNodePool && !slices.Contains(numericLabels, key) {
			requirement.child("operator").report("%s compares numbers, and %s is not one. Use In or NotIn.", operator, key)
			continue
		}
		for _, value := range requirement.child("values").items() {
			checkLabelValue(value, key)
			if slices.Contains([]string{"In", "Lt", "Lte"}, operator) && key == v1.LabelInstanceMemory {
				checkMemoryMiB(value)
			}
		}
	}
}

func checkNodeLabels(labels node) {
	checkJoinerKeys(labels, "")
	for _, entry := range labels.entries() {
		checkLabelKey(entry, entry.key)
		checkLabelValue(entry, v1.NormalizeLabel(entry.key))
	}
}

func checkLabelKey(at node, key string) {
	meant, misspelt := misspeltKey(key, v1.WellKnownLabels())
	// The API refuses a reserved label, so a looser guess refuses nothing more.
	if _, name, _ := strings.Cut(key, "/"); !misspelt && v1.IsRestrictedLabel(key) {
		for _, label := range v1.WellKnownLabels() {
			if strings.HasSuffix(label, "/"+name) {
				meant, misspelt = label, true
			}
		}
	}
	if misspelt {
		at.report("%q is not a well-known label. Did you mean %q?", key, meant)
	}
}

func checkLabelValue(value node, key string) {
	text, ok := value.text()
	if !ok || !v1.IsWellKnownLabel(key) || key == v1.LabelNodePool {
		return
	}
	if choices, closed := closedLabels[key]; closed {
		checkChoice(value, "a value of "+key, choices...)
	} else if _, err := strconv.ParseUint(text, 10, 64); err != nil && slices.Contains(numericLabels, key) {
		value.report("%q is not a value of %s. Write a whole number without a unit; memory is in MiB.", text, key)
	} else if meant := meantValue(key, strings.ToLower(text)); meant != text {
		value.report("%q is not a value of %s. Did you mean %q?", text, key, meant)
	} else if label := meantLabel(key, text); label != key {
		value.report("%q is not a value of %s. Did you mean the key %q?", text, key, label)
	}
}

// meantValue corrects the spelling of a value, which EC2 always writes in lower case.
func meantValue(key, text string) string {
	if key == v1.LabelInstanceSize {
		return meantSize(text)
	}
	if family, size, ok := strings.Cut(text, "."); ok && key == corev1.LabelInstanceTypeStable {
		return family + "." + meantSize(size)
	}
	if slices.Contains(openLabels[key], synonyms[text]) {
		return synonyms[text]
	}
	if meant, ok := spelling.Misspelt(text, openLabels[key]); ok {
		return meant
	}
	return text
}

func meantSize(size string) string {
	word := strings.TrimLeft(size, "0123456789")
	multiple, words := strings.TrimSuffix(size, word), []string{"nano", "micro", "small", "medium", "large", "xlarge", "metal"}
	if multiple != "" {
		words = []string{"xlarge"}
	}
	if meant, ok := spelling.Misspelt(word, words); ok && !strings.HasPrefix(word, "metal-") {
		return multiple + meant
	}
	return size
}

// meantLabel returns the label whose values have the form of text, if key's do not.
func meantLabel(key, text string) string {
	switch key {
	case corev1.LabelInstanceTypeStable, v1.LabelInstanceFamily, v1.LabelInstanceCategory, v1.LabelInstanceSize:
		if strings.Contains(text, ".") {
			return corev1.LabelInstanceTypeStable
		} else if familyName.MatchString(text) {
			return v1.LabelInstanceFamily
		}
	case corev1.LabelTopologyRegion, corev1.LabelTopologyZone, v1.LabelZoneID:
		switch {
		case regionName.MatchString(text):
			return corev1.LabelTopologyRegion
		case zoneName.MatchString(text):
			return corev1.LabelTopologyZone
		case zoneID.MatchString(text):
			return v1.LabelZoneID
		}
	}
	return key
}

func checkMemoryMiB(value node) {
	text, _ := value.text()
	if amount, err := strconv.Atoi(text); err == nil && amount > 0 && amount < leastMemoryMiB {
		value.report(`%s is in MiB, and no instance type has as little as %d. Did you mean "%d"?`, v1.LabelInstanceMemory, amount, amount*1024)
	}
}
