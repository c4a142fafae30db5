package provider

import (
	"errors"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/install"
)

func TestReplacingAPoolIsHeldToItsLimit(t *testing.T) {
	for _, test := range []struct {
		limit any
		err   error
		want  string
	}{
		{limit: 1, want: "Replacing NodePool web replaces 2 nodes"},
		{limit: 2},
		{limit: nil},
		{limit: tftypes.UnknownValue},
		{limit: 9, err: errors.New("refused"), want: "Replacing NodePool web may replace nodes"},
		{limit: nil, err: errors.New("refused")},
		{limit: 0, err: install.ErrNoCluster},
	} {
		planned := tftypes.NewValue(tftypes.Object{AttributeTypes: map[string]tftypes.Type{maxReplacedNodes: tftypes.Number}},
			map[string]tftypes.Value{maxReplacedNodes: tftypes.NewValue(tftypes.Number, test.limit)})
		var diags diag.Diagnostics
		refused := refuseReplacement("Replacing NodePool web", planned, loss{nodes: 2}, test.err, &diags)
		var got string
		if diags.HasError() {
			got = diags[0].Summary()
		}
		if got != test.want || refused != (got != "") {
			t.Errorf("%+v: refused is %t, with %q", test, refused, got)
		}
	}
}
