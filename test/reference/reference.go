// Package reference lets tests find outside material that the repository does not contain:
// Karpenter's CRDs and examples, EC2 records, and the programs that first drew the benchmarks' workloads.
package reference

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Variable names the folder of reference material.
const Variable = "JOINER_REFERENCE_DIR"

// Path returns the path of a reference file, and skips the test when there is no such folder.
func Path(tb testing.TB, elements ...string) string {
	tb.Helper()
	root := os.Getenv(Variable)
	if root == "" {
		tb.Skipf("set %s to the folder of reference material to run this test", Variable)
	}
	path := filepath.Join(append([]string{root}, elements...)...)
	if _, err := os.Stat(path); err != nil {
		tb.Fatalf("%s is set, but the folder is incomplete: %v", Variable, err)
	}
	return path
}

// HasLaterCards is true of the types whose interfaces AWS has spread over two network cards since the reference's records
// were made. The built-in table has the later figures, and test/judges compares those with the VPC CNI's.
func HasLaterCards(instanceType string) bool {
	return slices.Contains([]string{"i7ie.48xlarge", "i7ie.metal-48xl", "i8ge.48xlarge", "i8ge.metal-48xl"}, instanceType)
}
