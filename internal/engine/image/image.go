// Package image decides which images a class launches, given those that its amiSelectorTerms find.
//
// A class that is not pinned does not simply follow its terms. It takes a new release of an @latest alias only after a
// soak, remembers the images that it had before, and returns to them when a rollout rejects their successor. A class that
// is unpinned goes on from its pinned release, and one that is given the terms of another class goes on from that one's
// record. Any other change of the terms, or of the cluster's Kubernetes version, takes effect at once.
package image

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	"joiner.dev/joiner/internal/engine/model"
)

// Annotations on an EC2NodeClass.
const (
	// AnnotationSoak is how old a new image must be before the class takes it.
	AnnotationSoak = "joiner.dev/image-soak"
	// AnnotationRecord holds the class's Record, and AnnotationRejection its last Rejection. The controller writes both.
	AnnotationRecord    = "joiner.dev/images"
	AnnotationRejection = "joiner.dev/rejected-image"
)

// DefaultSoak applies to an @latest alias. An image of the user's own pipeline has had its tests, and has none.
const DefaultSoak = 72 * time.Hour

// Found is what a class's terms find now.
type Found struct {
	Images []awsv1.AMI
	// Created is the date of the newest, and Kubernetes the minor version for which an alias was resolved.
	Created    time.Time
	Kubernetes string
}

// Record is what a class remembers of its images.
type Record struct {
	// Terms is a checksum of the class's terms when it took Current, and Kubernetes the minor version then.
	Terms      uint32 `json:"terms"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// Current are launched. Previous are the last ones before them that ran a node.
	Current  []awsv1.AMI `json:"current"`
	Previous []awsv1.AMI `json:"previous,omitempty"`
	// Soaking are taken at Soaked. Behind is since when the terms have found other images than Current.
	Soaking []awsv1.AMI `json:"soaking,omitempty"`
	Soaked  time.Time   `json:"soaked,omitzero"`
	Behind  time.Time   `json:"behind,omitzero"`
	// Skipping is set while the terms find a rejected image.
	Skipping bool `json:"skipping,omitempty"`
}

// Rejection says that an image broke a node or its pods.
type Rejection struct {
	Image  string    `json:"image"`
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
}

// RecordOf and RejectionOf return the zero value for an annotation that is missing or cannot be read.
func RecordOf(class *awsv1.EC2NodeClass) Record {
	return decode[Record](class.Annotations[AnnotationRecord])
}

// RejectionOf returns the class's last rejection, which may be of an image that its terms no longer find.
func RejectionOf(class *awsv1.EC2NodeClass) Rejection {
	return decode[Rejection](class.Annotations[AnnotationRejection])
}

func decode[T any](text string) (value T) {
	if text != "" && json.Unmarshal([]byte(text), &value) != nil {
		return *new(T)
	}
	return value
}

// Encode returns the value of AnnotationRecord or AnnotationRejection.
func Encode[T Record | Rejection](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// Pinned reports whether the class names exact images.
func Pinned(class *awsv1.EC2NodeClass) bool {
	if _, release, aliased := class.Spec.Alias(); aliased {
		return release != "latest"
	}
	return !slices.ContainsFunc(class.Spec.AMISelectorTerms, func(term awsv1.AMISelectorTerm) bool { return term.ID == "" })
}

// Soak returns the class's soak. With an error it is the default for an alias.
func Soak(class *awsv1.EC2NodeClass) (time.Duration, error) {
	text, set := class.Annotations[AnnotationSoak]
	if _, _, aliased := class.Spec.Alias(); !set && !aliased {
		return 0, nil
	}
	soak, err := time.ParseDuration(cmp.Or(text, DefaultSoak.String()))
	if err != nil || soak < 0 {
		return DefaultSoak, fmt.Errorf("annotation %s=%q must be a duration in hours or less, such as 72h or 0s", AnnotationSoak, text)
	}
	return soak, nil
}

// CanReject reports whether the class launches the image, and has earlier ones to return to.
func CanReject(class *awsv1.EC2NodeClass, id string) bool {
	record := RecordOf(class)
	return Has(record.Current, id) && len(record.Previous) > 0 && !Has(record.Previous, id)
}

// Has reports whether the image is among them.
func Has(images []awsv1.AMI, id string) bool {
	return slices.ContainsFunc(images, func(image awsv1.AMI) bool { return image.ID == id })
}

// Same reports whether both lists hold the same images.
func Same(a, b []awsv1.AMI) bool {
	return slices.EqualFunc(a, b, func(a, b awsv1.AMI) bool { return a.ID == b.ID })
}

// Follow returns the record of a class that takes what its terms find, and remembers nothing.
func Follow(class *awsv1.EC2NodeClass, found Found) Record {
	return Record{Terms: termsOf(class), Kubernetes: found.Kubernetes, Current: found.Images}
}

// termsOf is the same for every release of an alias, so that a record outlasts a pin.
func termsOf(class *awsv1.EC2NodeClass) uint32 {
	terms := slices.Clone(class.Spec.AMISelectorTerms)
	for i := range terms {
		if family, _, aliased := strings.Cut(terms[i].Alias, "@"); aliased {
			terms[i].Alias = family + "@latest"
		}
	}
	text, _ := json.Marshal(terms)
	return model.Checksum(string(text))
}

// resolvedElsewhere reports whether the status of a class with no record was filled by Karpenter or an earlier release.
func resolvedElsewhere(class *awsv1.EC2NodeClass) bool {
	return RecordOf(class).Current == nil && condition.IsTrue(class, awsv1.ConditionAMIsReady) && condition.IsCurrent(class, awsv1.ConditionAMIsReady)
}

// Inherit returns a class that has no record for its terms with the record and the rejection of another that has, so that
// a rename neither skips a soak nor takes a rejected image. It prefers the other class that holds the most back.
func Inherit(class *awsv1.EC2NodeClass, others []*awsv1.EC2NodeClass) *awsv1.EC2NodeClass {
	terms := termsOf(class)
	if Pinned(class) || RecordOf(class).Terms == terms || resolvedElsewhere(class) {
		return class
	}
	others = slices.DeleteFunc(slices.Clone(others), func(other *awsv1.EC2NodeClass) bool {
		return other.Name == class.Name || Pinned(other) || RecordOf(other).Terms != terms
	})
	if len(others) == 0 {
		return class
	}
	caution := func(other *awsv1.EC2NodeClass) int {
		switch r := RecordOf(other); {
		case r.Skipping, Has(r.Current, RejectionOf(other).Image):
			return 2
		case r.Soaking != nil:
			return 1
		}
		return 0
	}
	from := slices.MaxFunc(others, func(a, b *awsv1.EC2NodeClass) int {
		return cmp.Or(cmp.Compare(caution(a), caution(b)), cmp.Compare(b.Name, a.Name))
	})
	class = class.DeepCopy()
	for _, key := range []string{AnnotationRecord, AnnotationRejection} {
		if value := from.Annotations[key]; value != "" {
			metav1.SetMetaDataAnnotation(&class.ObjectMeta, key, value)
		}
	}
	return class
}

// Select returns the class's next record. runs reports whether a Ready node of the class runs the image.
func Select(class *awsv1.EC2NodeClass, found Found, runs func(id string) bool, now time.Time) Record {
	r, fresh := RecordOf(class), Follow(class, found)
	if resolvedElsewhere(class) {
		r = Record{Terms: fresh.Terms, Kubernetes: found.Kubernetes, Current: class.Status.AMIs}
	}
	if Pinned(class) || r.Terms != fresh.Terms || len(r.Current) == 0 {
		return fresh
	}
	rejected := RejectionOf(class).Image
	if Has(r.Current, rejected) && len(r.Previous) > 0 && !Has(r.Previous, rejected) {
		r.Current, r.Previous = r.Previous, nil
	}
	take := func(images []awsv1.AMI) {
		if fresh.Current, fresh.Previous = images, r.Previous; r.Previous == nil || slices.ContainsFunc(r.Current, func(old awsv1.AMI) bool { return runs(old.ID) }) {
			fresh.Previous = r.Current
		}
	}
	soak, _ := Soak(class)
	soaked := found.Created.Add(soak)
	switch {
	case Same(found.Images, r.Current):
		fresh.Previous = r.Previous
	case Has(found.Images, rejected):
		fresh.Current, fresh.Previous, fresh.Skipping = r.Current, r.Previous, true
	case r.Kubernetes != found.Kubernetes, soak == 0, !now.Before(soaked):
		take(found.Images)
	// A newer image takes the place of the one that soaks, since it may mend it. That ends once the class has been behind
	// for a whole soak, or frequent releases would keep it there.
	case r.Soaking == nil, Same(found.Images, r.Soaking), now.Before(r.Behind.Add(soak)), soaked.Before(r.Soaked):
		fresh.Current, fresh.Previous = r.Current, r.Previous
		fresh.Soaking, fresh.Soaked, fresh.Behind = found.Images, soaked, cmp.Or(r.Behind, now.UTC().Truncate(time.Second))
	case !now.Before(r.Soaked):
		take(r.Soaking)
	default:
		return r
	}
	return fresh
}
