package userdata

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/bom"
)

// Sizing is what the user's own text says about the room that a node has for pods.
type Sizing struct {
	// Under gives way to the class's kubelet field, and Over prevails over it.
	Under, Over KubeletSizing
	// PodsExpression is nodeadm's maxPodsExpression. It sizes the memory that is reserved, even where maxPods is set.
	PodsExpression string `json:",omitempty"`
	// HugePages counts pages by their size in bytes.
	HugePages map[int64]int64 `json:",omitempty"`
}

// KubeletSizing holds the kubelet's settings that decide allocatable, as they were written. A script may have
// variables in place of amounts.
type KubeletSizing struct {
	KubeReserved, SystemReserved, EvictionHard map[string]string `json:",omitempty"`
	MaxPods, PodsPerCore, ReservedCPUs         string
}

// ReadSizing follows the order in which each family applies the user's text and ours. Text that cannot be read says
// nothing here; writing the user data reports it.
func ReadSizing(spec *awsv1.EC2NodeClassSpec) Sizing {
	if spec.UserData == nil {
		return Sizing{}
	}
	text := bom.Decode(*spec.UserData)
	script := commentLine.ReplaceAllString(text, "")
	s := Sizing{HugePages: hugePages(script)}
	switch spec.Family() {
	case awsv1.AMIFamilyAL2023:
		config, flags, podsExpression := readNodeConfigs(text)
		s.PodsExpression = podsExpression
		early, late := readDropIns(script)
		s.Under, s.Over = early.merged(config), late.merged(flags)
		return s
	case awsv1.AMIFamilyCustom:
		config, flags, podsExpression := readNodeConfigs(text)
		s.PodsExpression = podsExpression
		early, late := readDropIns(script)
		s.Over = readTOML(text).merged(early).merged(readScript(script)).merged(config).merged(late).merged(flags)
		return s
	case awsv1.AMIFamilyBottlerocket:
		s.Under = readTOML(text)
	default:
		s.Under = readScript(script)
	}
	// These families take a table of the class in place of the user's, and not key by key.
	if class := spec.Kubelet; class != nil {
		for table, own := range map[*map[string]string]map[string]string{
			&s.Under.KubeReserved: class.KubeReserved, &s.Under.SystemReserved: class.SystemReserved, &s.Under.EvictionHard: class.EvictionHard,
		} {
			if len(own) > 0 {
				*table = nil
			}
		}
	}
	return s
}

// tableMention finds a table's name as a field or as a flag, and not as the start of a longer name.
var tableMention = regexp.MustCompile(`(?:(kube|system)(?:R|-r)eserved|(eviction)(?:H|-h)ard)(?:[^\w-]|$)`)

// UnreadSizing names the tables that the user's text seems to set, and whose amounts ReadSizing cannot tell.
func UnreadSizing(spec *awsv1.EC2NodeClassSpec) (unread []string) {
	if spec.UserData == nil {
		return nil
	}
	mentioned := map[string]bool{}
	for _, match := range tableMention.FindAllStringSubmatch(commentLine.ReplaceAllString(bom.Decode(*spec.UserData), ""), -1) {
		mentioned[match[1]+match[2]] = true
	}
	// Without the class's own tables, none of the user's is dropped.
	alone := *spec
	alone.Kubelet = nil
	sizing := ReadSizing(&alone)
	read := sizing.Under.merged(sizing.Over)
	check := func(stem, name string, table map[string]string) {
		computed := slices.ContainsFunc(slices.Collect(maps.Values(table)), func(amount string) bool { return amount == "" || strings.ContainsAny(amount, "$`") })
		if mentioned[stem] && (len(table) == 0 || computed) {
			unread = append(unread, name)
		}
	}
	check("kube", "kubeReserved", read.KubeReserved)
	check("system", "systemReserved", read.SystemReserved)
	check("eviction", "evictionHard", read.EvictionHard)
	return unread
}

// merged lays later over k, key by key.
func (k KubeletSizing) merged(later KubeletSizing) KubeletSizing {
	both := func(a, b map[string]string) map[string]string {
		if len(a) == 0 {
			return b
		}
		a = maps.Clone(a)
		maps.Copy(a, b)
		return a
	}
	return KubeletSizing{
		both(k.KubeReserved, later.KubeReserved), both(k.SystemReserved, later.SystemReserved), both(k.EvictionHard, later.EvictionHard),
		cmp.Or(later.MaxPods, k.MaxPods), cmp.Or(later.PodsPerCore, k.PodsPerCore), cmp.Or(later.ReservedCPUs, k.ReservedCPUs),
	}
}

// readNodeConfigs returns the kubelet's configuration and its flags, which prevail, from the parts that nodeadm reads.
func readNodeConfigs(text string) (config, flags KubeletSizing, podsExpression string) {
	parts, _ := userParts(text, classifyForNodeadm)
	own, _ := ownNodeConfigs(parts)
	for _, object := range own {
		config = config.merged(readConfig(object.Spec.Kubelet.Config))
		flags = flags.merged(readFlags(strings.Join(object.Spec.Kubelet.Flags, " ")))
		podsExpression = cmp.Or(object.Spec.Kubelet.MaxPodsExpression, podsExpression)
	}
	return config, flags, podsExpression
}

// readConfig takes the fields of the kubelet's configuration file.
func readConfig(fields map[string]any) KubeletSizing {
	return KubeletSizing{
		texts(fields["kubeReserved"]), texts(fields["systemReserved"]), texts(fields["evictionHard"]),
		scalar(fields["maxPods"]), scalar(fields["podsPerCore"]), scalar(fields["reservedSystemCPUs"]),
	}
}

func readTOML(text string) KubeletSizing {
	var root struct {
		Settings struct {
			Kubernetes map[string]any `toml:"kubernetes"`
		} `toml:"settings"`
	}
	if toml.Unmarshal([]byte(text), &root) != nil {
		return KubeletSizing{}
	}
	settings := root.Settings.Kubernetes
	return KubeletSizing{
		KubeReserved: texts(settings["kube-reserved"]), SystemReserved: texts(settings["system-reserved"]), EvictionHard: texts(settings["eviction-hard"]),
		MaxPods: scalar(settings["max-pods"]), ReservedCPUs: scalar(settings["reserved-cpus"]),
	}
}

var (
	sizingFlag = regexp.MustCompile(`--(kube-reserved|system-reserved|eviction-hard|max-pods|pods-per-core|reserved-cpus)[= ]+["'\\]*([^\s"'\\]+)`)
	// sizingObject finds a table of the kubelet's configuration file, as jq assigns it or as JSON holds it.
	sizingObject = regexp.MustCompile(`(kubeReserved|systemReserved|evictionHard)["'\\]*\s*(?::|[+|]?=)\s*(\{[^{}]*\})`)
)

// readScript finds the kubelet's flags, and edits of its configuration file.
func readScript(script string) KubeletSizing {
	tables := map[string]map[string]string{}
	for _, match := range sizingObject.FindAllStringSubmatch(script, -1) {
		var table any
		if yaml.Unmarshal([]byte(strings.ReplaceAll(match[2], `\`, "")), &table) == nil {
			tables[match[1]] = texts(table)
		}
	}
	return KubeletSizing{KubeReserved: tables["kubeReserved"], SystemReserved: tables["systemReserved"], EvictionHard: tables["evictionHard"]}.merged(readFlags(script))
}

func readFlags(text string) KubeletSizing {
	values, last := map[string][]string{}, map[string]string{}
	for _, match := range sizingFlag.FindAllStringSubmatch(text, -1) {
		values[match[1]], last[match[1]] = append(values[match[1]], match[2]), match[2]
	}
	pairs := func(flag, separator string) map[string]string {
		table := map[string]string{}
		for pair := range strings.SplitSeq(strings.Join(values[flag], ","), ",") {
			if key, value, found := strings.Cut(pair, separator); found {
				table[key] = value
			}
		}
		return table
	}
	return KubeletSizing{pairs("kube-reserved", "="), pairs("system-reserved", "="), pairs("eviction-hard", "<"), last["max-pods"], last["pods-per-core"], last["reserved-cpus"]}
}

func texts(value any) map[string]string {
	members, _ := value.(map[string]any)
	table := make(map[string]string, len(members))
	for key, member := range members {
		table[key] = scalar(member)
	}
	return table
}

func scalar(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// The sysctl counts pages of the kernel's default size, and a file under /sys names its own.
var (
	hugePagesSysctl = regexp.MustCompile(`vm\.nr_hugepages["']?\s*=\s*["']?([0-9]{1,8})\b`)
	hugePagesFile   = regexp.MustCompile(`echo\s+["']?([0-9]{1,8})["']?\s*(?:>|\|\s*(?:sudo\s+)?tee)\s*(?:/proc/sys/vm|/sys/kernel/mm/hugepages/hugepages-(2048|1048576)kB)/nr_hugepages\b`)
)

func hugePages(script string) map[int64]int64 {
	pages := map[int64]int64{}
	for _, match := range hugePagesSysctl.FindAllStringSubmatch(script, -1) {
		pages[2<<20], _ = strconv.ParseInt(match[1], 10, 64)
	}
	for _, match := range hugePagesFile.FindAllStringSubmatch(script, -1) {
		kibibytes, _ := strconv.ParseInt(cmp.Or(match[2], "2048"), 10, 64)
		pages[kibibytes<<10], _ = strconv.ParseInt(match[1], 10, 64)
	}
	return pages
}
