package v1alpha1

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Validate finds the faults that the CRD's schema cannot express. An overlay that has any is not applied.
func (o *NodeOverlay) Validate() field.ErrorList {
	var errs field.ErrorList
	spec := field.NewPath("spec")
	for i, requirement := range o.Selector() {
		errs = append(errs, requirement.Validate(spec.Child("requirements").Index(i))...)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Spec.Capacity)) {
		at, amount := spec.Child("capacity").Key(string(name)), o.Spec.Capacity[name]
		for _, fault := range validation.IsQualifiedName(string(name)) {
			errs = append(errs, field.Invalid(at, string(name), fault))
		}
		if amount.Sign() < 0 {
			errs = append(errs, field.Invalid(at, amount.String(), "an amount cannot be negative"))
		}
	}
	if _, _, err := o.PriceChange(); err != nil {
		errs = append(errs, err)
	}
	return errs
}

// PriceChange gives the overlay's effect on a price as price*factor + offset.
func (o *NodeOverlay) PriceChange() (factor, offset float64, fault *field.Error) {
	name, text := "priceAdjustment", o.Spec.PriceAdjustment
	if o.Spec.Price != "" {
		name, text = "price", o.Spec.Price
	}
	if text == "" {
		return 1, 0, nil
	}
	digits, percentage := strings.CutSuffix(text, "%")
	number, err := strconv.ParseFloat(digits, 64)
	switch {
	case err != nil:
		return 1, 0, field.Invalid(field.NewPath("spec", name), text, "not a number that a price can be computed from")
	case o.Spec.Price != "":
		return 0, number, nil
	case percentage:
		return 1 + number/100, 0, nil
	}
	return 1, number, nil
}
