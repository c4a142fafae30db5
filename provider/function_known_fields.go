package provider

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/provider/internal/spelling"
)

type knownFieldsFunction struct{}

func (knownFieldsFunction) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "known_fields"
}

func (knownFieldsFunction) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary: "Fails on a misspelt key of an object, and names the nearest right one",
		MarkdownDescription: "Returns `fields` if each of `keys` is among them, and fails otherwise. Terraform silently drops the keys that a variable's " +
			"object type lacks, so `modules/karpenter` takes its objects as `any` and checks them with this function.",
		Parameters: []function.Parameter{
			function.StringParameter{Name: "name", MarkdownDescription: "What to call the object in the error."},
			function.ListParameter{Name: "keys", ElementType: types.StringType, MarkdownDescription: "The keys that the object has."},
			function.ListParameter{Name: "fields", ElementType: types.StringType, MarkdownDescription: "The keys that it may have."},
		},
		Return: function.ListReturn{ElementType: types.StringType},
	}
}

func (knownFieldsFunction) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var (
		name                   string
		keys, fields, problems []string
	)
	if resp.Error = req.Arguments.Get(ctx, &name, &keys, &fields); resp.Error != nil {
		return
	}
	for _, key := range keys {
		if !slices.Contains(fields, key) {
			problems = append(problems, spelling.UnknownField(name, key, fields))
		}
	}
	if len(problems) > 0 {
		// Terraform adds a full stop, which must not follow a question mark.
		resp.Error = function.NewFuncError(strings.Join(problems, " ") + " Correct it or remove it")
		return
	}
	resp.Error = resp.Result.Set(ctx, fields)
}
