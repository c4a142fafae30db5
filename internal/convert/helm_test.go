package convert_test

import (
	"os"
	"slices"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// checkModuleFields fails for a field of an object argument that modules/karpenter would refuse.
func checkModuleFields(t *testing.T, text string) {
	t.Helper()
	inputs, err := os.ReadFile("../../modules/karpenter/inputs.tf")
	if err != nil {
		t.Fatal(err)
	}
	known, diags := firstBlock(t, string(inputs), "locals").Attributes["fields"].Expr.Value(nil)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	for name, argument := range firstBlock(t, text, "module").Attributes {
		fields, _ := hcl.ExprMap(argument.Expr)
		for _, field := range fields {
			key := hcl.ExprAsKeyword(field.Key)
			if !known.Type().HasAttribute(name) || !slices.ContainsFunc(known.GetAttr(name).AsValueSlice(), cty.StringVal(key).RawEquals) {
				t.Errorf("the module has no %s.%s", name, key)
			}
		}
	}
}

func firstBlock(t *testing.T, text, kind string) *hclsyntax.Body {
	t.Helper()
	file, diags := hclsyntax.ParseConfig([]byte(text), "main.tf", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	blocks := file.Body.(*hclsyntax.Body).Blocks
	return blocks[slices.IndexFunc(blocks, func(block *hclsyntax.Block) bool { return block.Type == kind })].Body
}
