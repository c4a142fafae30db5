package v1

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Validate finds the faults that the CRD's schema cannot express. A pool that has any launches nothing.
func (p *NodePool) Validate() field.ErrorList {
	var errs field.ErrorList
	if len(p.Name) > validation.LabelValueMaxLength {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), p.Name, "a pool's name becomes a node label, so it can have at most 63 characters"))
	}
	template, path := &p.Spec.Template, field.NewPath("spec", "template")
	for _, key := range slices.Sorted(maps.Keys(template.Metadata.Labels)) {
		at := path.Child("metadata", "labels").Key(key)
		errs = append(errs, validateKey(key, at)...)
		errs = append(errs, refusePoolLabel(key, at)...)
		errs = append(errs, validateValue(template.Metadata.Labels[key], at)...)
	}
	for _, key := range slices.Sorted(maps.Keys(template.Metadata.Annotations)) {
		errs = append(errs, validateAnnotationKey(key, path.Child("metadata", "annotations").Key(key))...)
	}
	for i, requirement := range template.Spec.Requirements {
		at := path.Child("spec", "requirements").Index(i)
		errs = append(errs, requirement.Validate(at)...)
		errs = append(errs, refusePoolLabel(requirement.Key, at.Child("key"))...)
	}
	return append(errs, validateTaints(&template.Spec, path.Child("spec"))...)
}

// closedLabels have a fixed set of values.
var closedLabels = map[string][]string{
	LabelCapacityType:    {CapacityTypeOnDemand, CapacityTypeSpot, CapacityTypeReserved},
	LabelInstanceTenancy: {TenancyDefault, TenancyDedicated},
}

// Validate finds the faults of one requirement, which stands at path.
func (r Requirement) Validate(path *field.Path) field.ErrorList {
	errs := validateKey(r.Key, path.Child("key"))
	values := path.Child("values")
	for i, value := range r.Values {
		errs = append(errs, validateValue(value, values.Index(i))...)
	}
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		errs = append(errs, r.validateChoice(values)...)
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt, OperatorGte, OperatorLte:
		if len(r.Values) != 1 || !isWholeNumber(r.Values[0]) {
			errs = append(errs, field.Invalid(values, r.Values, fmt.Sprintf("%s takes exactly one whole number, 0 or more", r.Operator)))
		}
	case corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
	default:
		errs = append(errs, field.NotSupported(path.Child("operator"), r.Operator, []string{"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"}))
	}
	return errs
}

func (r Requirement) validateChoice(path *field.Path) field.ErrorList {
	usable := slices.Compact(slices.Sorted(slices.Values(r.Values)))
	known, closed := closedLabels[r.Key]
	if closed {
		usable = slices.DeleteFunc(usable, func(value string) bool { return !slices.Contains(known, value) })
	}
	switch {
	case len(r.Values) == 0:
		return field.ErrorList{field.Required(path, "In needs at least one value")}
	case len(usable) == 0:
		return field.ErrorList{field.NotSupported(path, r.Values, known)}
	case r.MinValues != nil && len(usable) < *r.MinValues:
		return field.ErrorList{field.Invalid(path, r.Values, fmt.Sprintf("minValues is %d, but the list has %d usable values; add values or lower minValues", *r.MinValues, len(usable)))}
	}
	return nil
}

func isWholeNumber(text string) bool {
	number, err := strconv.ParseInt(text, 10, 64)
	return err == nil && number >= 0
}

func validateTaints(spec *NodeClaimTemplateSpec, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	seen := map[string]bool{}
	check := func(taints []corev1.Taint, path *field.Path) {
		for i, taint := range taints {
			at := path.Index(i)
			errs = append(errs, invalid(at.Child("key"), taint.Key, validation.IsQualifiedName(taint.Key))...)
			errs = append(errs, validateValue(taint.Value, at.Child("value"))...)
			pair := taint.Key + ":" + string(taint.Effect)
			if seen[pair] {
				errs = append(errs, field.Invalid(at, pair, "a key and effect may appear only once across taints and startupTaints"))
			}
			seen[pair] = true
		}
	}
	check(spec.Taints, path.Child("taints"))
	check(spec.StartupTaints, path.Child("startupTaints"))
	return errs
}

func validateKey(key string, path *field.Path) field.ErrorList {
	if IsRestrictedLabel(key) {
		return field.ErrorList{field.Invalid(path, key, "this label is reserved; use a well-known label, or one under a domain of your own")}
	}
	return invalid(path, key, validation.IsQualifiedName(key))
}

// Annotation keys follow the rules of label keys, except that case does not matter.
func validateAnnotationKey(key string, path *field.Path) field.ErrorList {
	return invalid(path, key, validation.IsQualifiedName(strings.ToLower(key)))
}

func refusePoolLabel(key string, path *field.Path) field.ErrorList {
	if key != LabelNodePool {
		return nil
	}
	return field.ErrorList{field.Invalid(path, key, "this label is always the pool's name; remove it")}
}

func validateValue(value string, path *field.Path) field.ErrorList {
	return invalid(path, value, validation.IsValidLabelValue(value))
}

func invalid(path *field.Path, value string, faults []string) field.ErrorList {
	var errs field.ErrorList
	for _, fault := range faults {
		errs = append(errs, field.Invalid(path, value, fault))
	}
	return errs
}
