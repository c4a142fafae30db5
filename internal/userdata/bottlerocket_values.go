package userdata

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Bottlerocket reads fewer spellings of an amount than the kubelet does.
var (
	bottlerocketQuantity = regexp.MustCompile(`^[+-]?[0-9.]+(?:e[0-9]*|[KMGTPE]i?|[numk])?$`)
	bottlerocketDuration = regexp.MustCompile(`^\b(?:[0-9]+(?:\.[0-9]+)?h)?(?:[0-9]+(?:\.[0-9]+)?m)?(?:[0-9]+(?:\.[0-9]+)?s)?(?:[0-9]+(?:\.[0-9]+)?ms)?$`)
)

// respelled returns a table of the class with each amount written so that Bottlerocket reads it.
func (t table) respelled() map[string]any {
	values := map[string]any{}
	for key, text := range t.values {
		if t.name == "eviction-soft-grace-period" {
			values[key] = respellDuration(text)
		} else {
			values[key] = respellAmount(text)
		}
	}
	return values
}

func respellDuration(text string) string {
	if period, err := time.ParseDuration(text); err == nil && !bottlerocketDuration.MatchString(text) {
		return strconv.FormatFloat(period.Seconds(), 'f', -1, 64) + "s"
	}
	return text
}

func respellAmount(text string) string {
	// To the kubelet both 100% and 0% turn a threshold off, and Bottlerocket takes only the second.
	if percent, ok := percentage(text); ok && percent == 100 {
		return "0%"
	}
	if quantity, err := resource.ParseQuantity(text); err == nil && !bottlerocketQuantity.MatchString(text) {
		return resource.NewMilliQuantity(quantity.MilliValue(), resource.DecimalSI).String()
	}
	return text
}

func percentage(text string) (float64, bool) {
	number, relative := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(number, 32)
	return percent, relative && err == nil
}
