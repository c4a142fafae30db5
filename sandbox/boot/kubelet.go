package boot

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// kubeletMaxPods is the kubelet's own default.
const kubeletMaxPods = 110

// Kubelet is the part of a kubelet's configuration that shows in its Node.
type Kubelet struct {
	Labels map[string]string `json:"-"`
	Taints []corev1.Taint    `json:"registerWithTaints"`
	// MaxPods is 0 when the system is left to choose.
	MaxPods        int               `json:"maxPods"`
	PodsPerCore    int               `json:"podsPerCore"`
	KubeReserved   map[string]string `json:"kubeReserved"`
	SystemReserved map[string]string `json:"systemReserved"`
	EvictionHard   map[string]string `json:"evictionHard"`
}

// applyFlags lays a command line over the configuration.
func (k *Kubelet) applyFlags(commandLine string) error {
	words, err := splitWords(commandLine)
	for len(words) > 0 && err == nil {
		name, value, joined := strings.Cut(words[0], "=")
		if !strings.HasPrefix(name, "-") {
			return fmt.Errorf("the kubelet takes no argument %q", words[0])
		}
		if words = words[1:]; !joined && len(words) > 0 && !strings.HasPrefix(words[0], "-") {
			value, words = words[0], words[1:]
		}
		if err = k.applyFlag(name, value); err != nil {
			err = fmt.Errorf("kubelet flag %s: %w", name, err)
		}
	}
	return err
}

func (k *Kubelet) applyFlag(name, value string) (err error) {
	switch name {
	case "--node-labels":
		err = addPairs(&k.Labels, value, "=")
	case "--kube-reserved":
		err = addPairs(&k.KubeReserved, value, "=")
	case "--system-reserved":
		err = addPairs(&k.SystemReserved, value, "=")
	case "--eviction-hard":
		err = addPairs(&k.EvictionHard, value, "<")
	case "--max-pods":
		k.MaxPods, err = strconv.Atoi(value)
	case "--pods-per-core":
		k.PodsPerCore, err = strconv.Atoi(value)
	case "--register-with-taints":
		k.Taints = nil
		for _, taint := range commaSeparated(value) {
			k.Taints = append(k.Taints, parseTaint(taint))
		}
	}
	return err
}

func commaSeparated(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

func addPairs(into *map[string]string, list, separator string) error {
	if *into == nil {
		*into = map[string]string{}
	}
	for _, pair := range commaSeparated(list) {
		key, value, found := strings.Cut(pair, separator)
		if !found {
			return fmt.Errorf("%q has no %q", pair, separator)
		}
		(*into)[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return nil
}

// parseTaint reads key[=value]:effect.
func parseTaint(text string) corev1.Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
}

// splitWords splits at white space outside quotes and drops the quotes, as a service manager does.
func splitWords(line string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote rune
	for _, r := range line + " " {
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote != 0 || !unicode.IsSpace(r):
			word.WriteRune(r)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	if quote != 0 {
		return nil, errors.New("the kubelet's flags end inside quotes")
	}
	return words, nil
}

// validate refuses what would stop a kubelet from starting. The API server has its own say on labels.
func (k *Kubelet) validate() error {
	for _, key := range slices.Sorted(maps.Keys(k.Labels)) {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(k.Labels[key])...); len(problems) > 0 {
			return fmt.Errorf("node label %q=%q: %s", key, k.Labels[key], problems[0])
		}
	}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for _, taint := range k.Taints {
		if problems := append(validation.IsQualifiedName(taint.Key), validation.IsValidLabelValue(taint.Value)...); len(problems) > 0 {
			return fmt.Errorf("taint %q: %s", taint.ToString(), problems[0])
		}
		if !slices.Contains(effects, taint.Effect) {
			return fmt.Errorf("taint %q has no valid effect", taint.ToString())
		}
	}
	return nil
}
