package awsv1

import "strings"

// SubnetSelectorTerm matches subnets.
type SubnetSelectorTerm struct {
	// Tags that must all be present. The value * matches any.
	// +kubebuilder:validation:MaxProperties=20
	// +kubebuilder:validation:XValidation:rule="!self.exists(key, key == \"\" || self[key] == \"\")",message="each tag needs a key and a value; use * for any value"
	Tags map[string]string `json:"tags,omitempty"`
	// One subnet's id.
	// +kubebuilder:validation:Pattern="subnet-[0-9a-z]+"
	ID string `json:"id,omitempty"`
}

// SecurityGroupSelectorTerm matches security groups.
type SecurityGroupSelectorTerm struct {
	// Tags that must all be present. The value * matches any.
	// +kubebuilder:validation:MaxProperties=20
	// +kubebuilder:validation:XValidation:rule="!self.exists(key, key == \"\" || self[key] == \"\")",message="each tag needs a key and a value; use * for any value"
	Tags map[string]string `json:"tags,omitempty"`
	// One group's id.
	// +kubebuilder:validation:Pattern="sg-[0-9a-z]+"
	ID string `json:"id,omitempty"`
	// A group name, which is not the Name tag.
	Name string `json:"name,omitempty"`
}

// CapacityReservationSelectorTerm matches capacity reservations.
type CapacityReservationSelectorTerm struct {
	// Tags that must all be present. The value * matches any.
	// +kubebuilder:validation:MaxProperties=20
	// +kubebuilder:validation:XValidation:rule="!self.exists(key, key == \"\" || self[key] == \"\")",message="each tag needs a key and a value; use * for any value"
	Tags map[string]string `json:"tags,omitempty"`
	// One reservation's id.
	// +kubebuilder:validation:Pattern="^cr-[0-9a-z]+$"
	ID string `json:"id,omitempty"`
	// The account that owns the reservation.
	// +kubebuilder:validation:Pattern="^[0-9]{12}$"
	OwnerID string `json:"ownerID,omitempty"`
	// Matches only open, or only targeted, reservations.
	// +kubebuilder:validation:Enum=open;targeted
	InstanceMatchCriteria string `json:"instanceMatchCriteria,omitempty"`
}

// AMISelectorTerm matches images.
type AMISelectorTerm struct {
	// An EKS-optimized image as FAMILY@VERSION, such as al2023@v20240807. With the version latest, each new release drifts the nodes.
	// +kubebuilder:validation:MaxLength=30
	// +kubebuilder:validation:XValidation:rule="self.matches('^(al2|al2023|bottlerocket|windows(2019|2022|2025))@.+$')",message="write FAMILY@VERSION, with al2, al2023, bottlerocket, windows2019, windows2022 or windows2025 as the family"
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('windows') || self.matches('^[^@]*@latest(@|$)')",message="Windows images have only the version latest"
	Alias string `json:"alias,omitempty"`
	// Tags that must all be present. The value * matches any.
	// +kubebuilder:validation:MaxProperties=20
	// +kubebuilder:validation:XValidation:rule="!self.exists(key, key == \"\" || self[key] == \"\")",message="each tag needs a key and a value; use * for any value"
	Tags map[string]string `json:"tags,omitempty"`
	// One image's id.
	// +kubebuilder:validation:Pattern="ami-[0-9a-z]+"
	ID string `json:"id,omitempty"`
	// An image name, which may hold wildcards.
	Name string `json:"name,omitempty"`
	// The publishing account: an id, self, amazon or aws-marketplace. Without it, name and tags look in self and amazon.
	Owner string `json:"owner,omitempty"`
	// The name or ARN of an SSM parameter that holds an image id.
	SSMParameter string `json:"ssmParameter,omitempty"`
}

// PlacementGroupSelector names one placement group.
//
// +kubebuilder:validation:XValidation:rule="has(self.id) != has(self.name)",message="set either name or id, and not both"
type PlacementGroupSelector struct {
	// The group's name.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name,omitempty"`
	// The group's id.
	// +kubebuilder:validation:Pattern="^pg-[0-9a-z]+$"
	ID string `json:"id,omitempty"`
}

// The image families.
const (
	AMIFamilyAL2          = "AL2"
	AMIFamilyAL2023       = "AL2023"
	AMIFamilyBottlerocket = "Bottlerocket"
	AMIFamilyCustom       = "Custom"
	AMIFamilyWindows2019  = "Windows2019"
	AMIFamilyWindows2022  = "Windows2022"
	AMIFamilyWindows2025  = "Windows2025"
)

// Alias returns the family (one of the AMIFamily constants) and version of the class's image alias.
func (s *EC2NodeClassSpec) Alias() (family, version string, ok bool) {
	for _, term := range s.AMISelectorTerms {
		name, version, _ := strings.Cut(term.Alias, "@")
		for _, family := range []string{AMIFamilyAL2, AMIFamilyAL2023, AMIFamilyBottlerocket, AMIFamilyWindows2019, AMIFamilyWindows2022, AMIFamilyWindows2025} {
			if name == strings.ToLower(family) {
				return family, version, true
			}
		}
	}
	return "", "", false
}

// Family returns the family that shapes user data and disks: amiFamily, else the alias's, else Custom.
func (s *EC2NodeClassSpec) Family() string {
	if s.AMIFamily != "" {
		return s.AMIFamily
	}
	if family, _, ok := s.Alias(); ok {
		return family
	}
	return AMIFamilyCustom
}
