package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/function"

	"joiner.dev/joiner/internal/compat"
)

type supportsFunction struct{}

func (supportsFunction) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "karpenter_supports"
}

func (supportsFunction) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary: "Whether a release of Karpenter supports a version of Kubernetes",
		MarkdownDescription: "Answers from Karpenter's compatibility matrix, offline. A release that is newer than the provider's facts gives `false`; " +
			"`joiner_compatibility` tells unknown from unsupported, and also knows the patches to avoid.",
		Parameters:        pairParameters(),
		VariadicParameter: releasesParameter(),
		Return:            function.BoolReturn{},
	}
}

func (supportsFunction) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var release, kubernetes string
	var files []string
	if resp.Error = req.Arguments.Get(ctx, &release, &kubernetes, &files); resp.Error != nil {
		return
	}
	var arguments argumentReader
	pair, facts := arguments.pair(release, kubernetes), arguments.facts(files)
	if resp.Error = arguments.err; resp.Error == nil {
		resp.Error = resp.Result.Set(ctx, facts.Supports(compat.Karpenter, pair.Version, pair.Kubernetes))
	}
}

type upgradePathFunction struct{}

func (upgradePathFunction) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "karpenter_upgrade_path"
}

func (upgradePathFunction) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary: "The order of upgrades that takes Karpenter and its cluster to a version of Kubernetes",
		MarkdownDescription: "Returns the steps, in the form of `upgrade_path` in `joiner_compatibility`, offline. " +
			"Karpenter moves only as far as it must, stops where it has to, and lands on patches that are past known defects. " +
			"The list is empty if there is nothing to do. It is an error if there is no path.",
		Parameters:        append(pairParameters(), function.StringParameter{Name: "target_kubernetes_version", MarkdownDescription: "The version to reach."}),
		VariadicParameter: releasesParameter(),
		Return:            function.ListReturn{ElementType: stepObject().Type()},
	}
}

func (upgradePathFunction) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var release, kubernetes, target string
	var files []string
	if resp.Error = req.Arguments.Get(ctx, &release, &kubernetes, &target, &files); resp.Error != nil {
		return
	}
	var arguments argumentReader
	from, to, facts := arguments.pair(release, kubernetes), arguments.kubernetes(target), arguments.facts(files)
	if resp.Error = arguments.err; resp.Error != nil {
		return
	}
	steps, err := facts.Path(compat.Karpenter, from, compat.Pair{Kubernetes: to})
	if err != nil {
		resp.Error = function.NewFuncError("there is no path: " + err.Error())
		return
	}
	resp.Error = resp.Result.Set(ctx, stepModels(facts, steps, nil))
}

func pairParameters() []function.Parameter {
	return []function.Parameter{
		function.StringParameter{Name: "karpenter_version", MarkdownDescription: "A release, such as `\"1.1.1\"`, `\"v1.1.1\"` or an image reference. `\"1.6\"` means 1.6.0."},
		function.StringParameter{Name: "kubernetes_version", MarkdownDescription: "A version, such as `\"1.34\"` or `\"v1.34.2-eks-b3126f4\"`."},
	}
}

func releasesParameter() function.Parameter {
	return function.StringParameter{Name: "releases", MarkdownDescription: "Optional: the text of a releases file. Functions do not see the provider's `releases_file`."}
}

// argumentReader parses a function's arguments in their order, and keeps the first error.
type argumentReader struct {
	position int64
	err      *function.FuncError
}

func (r *argumentReader) advance(err error) {
	if err != nil && r.err == nil {
		r.err = function.NewArgumentFuncError(r.position, err.Error())
	}
	r.position++
}

func (r *argumentReader) pair(release, kubernetes string) compat.Pair {
	version, err := parseKarpenter(release)
	r.advance(err)
	return compat.Pair{Version: version, Kubernetes: r.kubernetes(kubernetes)}
}

func (r *argumentReader) kubernetes(text string) compat.Kubernetes {
	version, err := compat.ParseEKS(text)
	r.advance(err)
	return version
}

func (r *argumentReader) facts(files []string) compat.Facts {
	facts := compat.Builtin()
	for _, text := range files {
		var err error
		facts, err = facts.With([]byte(text))
		r.advance(err)
	}
	return facts
}
