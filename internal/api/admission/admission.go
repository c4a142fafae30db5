// Package admission does to an object what the API server would, without one: it applies the CRD's
// defaults and validation. It also reports the faults that the controller would find only later.
//
// Objects are JSON trees, whose values are map[string]any, []any, string, bool, int64, float64 or nil.
// A kind's rules are compiled when it is first used.
package admission

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Default fills in the defaults of the object's kind, and drops nulls as the API server does. It
// leaves an object of any other kind alone.
func Default(object map[string]any) {
	if rules, err := rulesFor(object); err == nil {
		rules.applyDefaults(object)
	}
}

// Admit defaults a new object in place, drops its status, and returns its faults, unknown fields
// included. The object needs apiVersion, kind and a name.
func Admit(object map[string]any) field.ErrorList {
	return AdmitUpdate(object, nil)
}

// AdmitUpdate is Admit for an object that replaces old, so the rules on immutable fields apply too.
func AdmitUpdate(object, old map[string]any) field.ErrorList {
	errs := admitBySchema(object, old)
	if len(errs) == 0 {
		errs = lateFaults(object)
	}
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	return errs
}

// Decode admits a new object and, if it has no fault, stores it in the typed value that into points to.
func Decode(object map[string]any, into any) field.ErrorList {
	if errs := Admit(object); len(errs) > 0 {
		return errs
	}
	return convert(object, into)
}

func convert(object map[string]any, into any) field.ErrorList {
	text, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return field.ErrorList{field.Invalid(field.NewPath("spec"), field.OmitValueType{}, err.Error())}
	}
	return nil
}
