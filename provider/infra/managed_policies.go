package infra

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// managedPolicies are the policies that Joiner makes for a role. Each is named after its text, so a
// change is a new policy, attached beside the old one. Editing them in place would leave a gap
// whenever a statement moves from one to another.
type managedPolicies struct {
	role roleView
	// wanted maps ARNs to documents.
	wanted map[string]string
	live   map[string]livePolicy
}

type livePolicy struct {
	document string
	tags     map[string]string
}

func loadManagedPolicies(role roleView, documents []string) (managedPolicies, error) {
	p := managedPolicies{role: role, wanted: map[string]string{}, live: map[string]livePolicy{}}
	prefix := role.spec.Name + "-"
	for _, text := range documents {
		p.wanted[role.account.iam("policy"+role.spec.Path+prefix+digest(role.own.owner+role.spec.Path+text))] = text
	}
	candidates := slices.Concat(p.wantedARNs(), role.attached)
	if role.thorough {
		input := &iam.ListPoliciesInput{Scope: iamtypes.PolicyScopeTypeLocal, MaxItems: aws.Int32(1000)}
		listed, err := collect(role.ctx, iam.NewListPoliciesPaginator(role.IAM, input), func(page *iam.ListPoliciesOutput) []iamtypes.Policy { return page.Policies })
		if err != nil {
			return p, err
		}
		for _, policy := range listed {
			candidates = append(candidates, aws.ToString(policy.Arn))
		}
	}
	slices.Sort(candidates)
	for _, arn := range slices.Compact(candidates) {
		if rest, ok := strings.CutPrefix(NameInARN(arn), prefix); ok && len(rest) == digestLength {
			if err := ignoreNotFound(p.fetch(arn)); err != nil {
				return p, err
			}
		}
	}
	return p, nil
}

// fetch records a policy if it is ours. A wanted name proves that even without tags, as it hashes the owner.
func (p managedPolicies) fetch(arn string) error {
	out, err := p.role.IAM.GetPolicy(p.role.ctx, &iam.GetPolicyInput{PolicyArn: &arn})
	if err != nil {
		return err
	}
	tags := fromIAMTags(out.Policy.Tags)
	if p.wanted[arn] == "" && !p.role.own.owns(tags) {
		return nil
	}
	version, err := p.role.IAM.GetPolicyVersion(p.role.ctx, &iam.GetPolicyVersionInput{PolicyArn: &arn, VersionId: out.Policy.DefaultVersionId})
	if err == nil {
		p.live[arn] = livePolicy{fromIAM(version.PolicyVersion.Document), tags}
	}
	return err
}

func (p managedPolicies) wantedARNs() []string { return slices.Sorted(maps.Keys(p.wanted)) }

func (p managedPolicies) liveARNs() []string { return slices.Sorted(maps.Keys(p.live)) }

func (p managedPolicies) retired() []string {
	return slices.DeleteFunc(p.liveARNs(), func(arn string) bool { return p.wanted[arn] != "" })
}

func (p managedPolicies) attachedDocuments() (documents []string) {
	for _, arn := range p.liveARNs() {
		if slices.Contains(p.role.attached, arn) {
			documents = append(documents, p.live[arn].document)
		}
	}
	return documents
}

func (p managedPolicies) steps() []step {
	ctx, client := p.role.ctx, p.role.IAM
	var steps []step
	for _, arn := range p.wantedARNs() {
		text, what := p.wanted[arn], "the policy "+NameInARN(arn)
		live, exists := p.live[arn]
		if !exists {
			steps = append(steps, step{what + " is missing", func() error {
				return failed(client.CreatePolicy(ctx, &iam.CreatePolicyInput{
					PolicyName: aws.String(NameInARN(arn)), Path: &p.role.spec.Path, PolicyDocument: &text, Tags: toIAMTags(p.role.own.wanted()),
					Description: aws.String("Lets the Joiner controller of " + p.role.spec.Cluster + " manage its nodes"),
				}))
			}})
			continue
		}
		if !samePolicy(live.document, text) {
			steps = append(steps, step{what + " was edited", func() error {
				if err := p.deleteOldVersions(arn); err != nil {
					return err
				}
				return failed(client.CreatePolicyVersion(ctx, &iam.CreatePolicyVersionInput{PolicyArn: &arn, PolicyDocument: &text, SetAsDefault: true}))
			}})
		}
		steps = append(steps, p.role.own.tagSteps(what, live.tags,
			func(tags map[string]string) error {
				return failed(client.TagPolicy(ctx, &iam.TagPolicyInput{PolicyArn: &arn, Tags: toIAMTags(tags)}))
			},
			func(keys []string) error {
				return failed(client.UntagPolicy(ctx, &iam.UntagPolicyInput{PolicyArn: &arn, TagKeys: keys}))
			})...)
	}
	return steps
}

func (p managedPolicies) removal(arns []string) []step {
	var steps []step
	for _, arn := range arns {
		steps = append(steps, step{fmt.Sprintf("the policy %s still exists", NameInARN(arn)), func() error {
			if err := p.deleteOldVersions(arn); err != nil {
				return ignoreNotFound(err)
			}
			return ignoreNotFound(failed(p.role.IAM.DeletePolicy(p.role.ctx, &iam.DeletePolicyInput{PolicyArn: &arn})))
		}})
	}
	return steps
}

// deleteOldVersions comes before a new version, as IAM keeps at most five, and before deletion.
func (p managedPolicies) deleteOldVersions(arn string) error {
	versions, err := collect(p.role.ctx, iam.NewListPolicyVersionsPaginator(p.role.IAM, &iam.ListPolicyVersionsInput{PolicyArn: &arn}),
		func(page *iam.ListPolicyVersionsOutput) []iamtypes.PolicyVersion { return page.Versions })
	if err != nil {
		return err
	}
	for _, version := range versions {
		if version.IsDefaultVersion {
			continue
		}
		if _, err := p.role.IAM.DeletePolicyVersion(p.role.ctx, &iam.DeletePolicyVersionInput{PolicyArn: &arn, VersionId: version.VersionId}); ignoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
