package provider

import (
	"fmt"
	"math"
	"math/big"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/provider/install"
)

const preferredSpreadNodes = "preferred_spread_nodes"

func preferredSpreadNodesAttribute() schema.Int64Attribute {
	return schema.Int64Attribute{
		Optional: true,
		MarkdownDescription: fmt.Sprintf("The most nodes that Joiner launches or keeps just to separate the replicas of a workload that prefers, but does not require, to be spread. "+
			"A higher number costs more. It is stored as the annotation `%s`, and a change replaces no node. Default: `%d`.",
			eligibility.AnnotationPreferredSpreadNodes, eligibility.DefaultPreferredSpreadNodes),
		Validators: []validator.Int64{
			int64validator.Between(1, math.MaxInt32),
			int64validator.ConflictsWith(path.MatchRoot("annotations").AtMapKey(eligibility.AnnotationPreferredSpreadNodes)),
		},
	}
}

// annotatePreferredSpread writes the attribute, if it is set and known, on the object.
func annotatePreferredSpread(object *install.Object, attributes tftypes.Value) {
	var nodes big.Float
	if value := rawAttribute(attributes, preferredSpreadNodes); !value.IsNull() && value.As(&nodes) == nil && nodes.Sign() > 0 {
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{eligibility.AnnotationPreferredSpreadNodes: nodes.Text('f', 0)}))
	}
}

// livePreferredSpread is null if the annotation is missing or invalid.
func livePreferredSpread(live *install.Object) tftypes.Value {
	annotations := live.GetAnnotations()
	nodes, err := eligibility.PreferredSpreadNodes(&v1.NodePool{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}})
	if err != nil || annotations[eligibility.AnnotationPreferredSpreadNodes] == "" {
		return tftypes.NewValue(tftypes.Number, nil)
	}
	return tftypes.NewValue(tftypes.Number, nodes)
}
