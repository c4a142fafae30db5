package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/internal/convert"
)

type convertFunction struct{}

type convertResult struct {
	YAML     string   `tfsdk:"yaml"`
	Objects  []string `tfsdk:"objects"`
	Notes    []string `tfsdk:"notes"`
	Warnings []string `tfsdk:"warnings"`
}

func (convertFunction) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "convert"
}

func (convertFunction) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	texts := types.ListType{ElemType: types.StringType}
	resp.Definition = function.Definition{
		Summary: "Manifests of Karpenter's alpha and beta APIs, rewritten as v1",
		MarkdownDescription: "Does what `joiner convert` does, offline, and returns an object:\n\n" +
			"- `yaml`: the converted text, with its comments.\n" +
			"- `objects`: the YAML of each Kubernetes object in it, for `yamldecode`, which takes one document at a time.\n" +
			"- `notes`: what was changed.\n" +
			"- `warnings`: where behaviour differs from before, or something is left for you to do. A function cannot print these, so put them in an output or a `check`.\n\n" +
			"Anything that has no v1 form is an error that names the line, the object and the field. See [Converting manifests](../guides/converting.md).",
		Parameters: []function.Parameter{
			function.StringParameter{Name: "manifests", MarkdownDescription: "YAML or JSON documents. Give a class and all its pools together."},
		},
		VariadicParameter: function.StringParameter{
			Name: "role", MarkdownDescription: "Optional: the nodes' IAM role, for an AWSNodeTemplate without `instanceProfile`.",
		},
		Return: function.ObjectReturn{AttributeTypes: map[string]attr.Type{"yaml": types.StringType, "objects": texts, "notes": texts, "warnings": texts}},
	}
}

func (convertFunction) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var text string
	var roles []string
	if resp.Error = req.Arguments.Get(ctx, &text, &roles); resp.Error != nil {
		return
	}
	var options convert.Options
	if len(roles) > 1 {
		resp.Error = function.NewArgumentFuncError(2, "give at most one role; join several manifests with \"\\n---\\n\" in the first argument")
		return
	} else if len(roles) == 1 {
		options.Role = roles[0]
	}
	result, err := convertText(text, options)
	if err != nil {
		resp.Error = function.NewArgumentFuncError(0, err.Error())
		return
	}
	resp.Error = resp.Result.Set(ctx, result)
}

func convertText(text string, options convert.Options) (convertResult, error) {
	result := convertResult{Notes: []string{}, Warnings: []string{}}
	converted, err := convert.Manifests([]convert.File{{Name: "manifests", Text: []byte(text)}}, options)
	if err != nil {
		return result, err
	}
	for _, note := range converted.Notes {
		if note.Attention {
			result.Warnings = append(result.Warnings, note.String())
		} else {
			result.Notes = append(result.Notes, note.String())
		}
	}
	if result.YAML, err = converted.YAML(); err == nil {
		result.Objects, err = converted.Objects()
	}
	return result, err
}
