package instancetype

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
)

// branchTable has the limits of the VPC resource controller, which EC2's API does not give. It covers types that the
// built-in table lacks, since the controller meets those too. `make test-judges ARGS=-update` rewrites it.
//
//go:embed branch_interfaces.csv
var branchTable string

var branchLimits = sync.OnceValue(func() map[string]int {
	limits := map[string]int{}
	for line := range strings.FieldsSeq(branchTable) {
		name, count, _ := strings.Cut(line, ",")
		limit, err := strconv.Atoi(count)
		if err != nil {
			panic("the built-in table of branch interfaces is damaged: " + err.Error())
		}
		limits[name] = limit
	}
	return limits
})

// BranchInterfaces is how many pods with security groups of their own a type takes, or 0 if none or it is not known.
func BranchInterfaces(name string) int { return branchLimits()[name] }
