package awssim

import (
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"
)

type oidcProvider struct {
	tagged
	host                   string
	audiences, thumbprints []string
	created                time.Time
	seed                   bool
}

func (s *Sim) newOIDCProvider(issuer string, audiences []string) *oidcProvider {
	host := strings.TrimPrefix(issuer, "https://")
	return &oidcProvider{tagged: tagged{arn: s.arn("iam", "oidc-provider/"+host)}, host: host, audiences: audiences, created: s.now()}
}

func (r *request) createOIDCProvider(in *iam.CreateOpenIDConnectProviderInput) (any, error) {
	provider := r.newOIDCProvider(aws.ToString(in.Url), in.ClientIDList)
	provider.thumbprints = in.ThumbprintList
	tags, err := iamTags(in.Tags)
	if err != nil {
		return nil, err
	}
	if err := r.authorizeCreate(target{arn: provider.arn, requestTags: tags}, "iam:TagOpenIDConnectProvider"); err != nil {
		return nil, err
	}
	if !strings.HasPrefix(aws.ToString(in.Url), "https://") {
		return nil, badRequest("InvalidInput", "The provider's URL must begin with https://.")
	}
	if r.oidcProviders[provider.arn] != nil {
		return nil, conflict("EntityAlreadyExists", "Provider with url %s already exists.", *in.Url)
	}
	if provider.tags, err = r.withTags(nil, tags); err != nil {
		return nil, err
	}
	r.oidcProviders[provider.arn] = provider
	return &iam.CreateOpenIDConnectProviderOutput{OpenIDConnectProviderArn: &provider.arn, Tags: provider.iamTagList()}, nil
}

func (r *request) useOIDCProvider(arn string) (*oidcProvider, error) {
	provider := r.oidcProviders[arn]
	if provider == nil {
		return nil, r.missing(arn, "OpenIDConnect provider "+arn)
	}
	return provider, r.authorize(provider.target())
}

func (r *request) getOIDCProvider(in *iam.GetOpenIDConnectProviderInput) (any, error) {
	p, err := r.useOIDCProvider(aws.ToString(in.OpenIDConnectProviderArn))
	if err != nil {
		return nil, err
	}
	return &iam.GetOpenIDConnectProviderOutput{
		Url: &p.host, ClientIDList: p.audiences, ThumbprintList: p.thumbprints, CreateDate: &p.created, Tags: p.iamTagList(),
	}, nil
}

func (r *request) listOIDCProviders(*iam.ListOpenIDConnectProvidersInput) (any, error) {
	list := each(sortedKeys(r.oidcProviders), func(arn string) types.OpenIDConnectProviderListEntry {
		return types.OpenIDConnectProviderListEntry{Arn: &arn}
	})
	return &iam.ListOpenIDConnectProvidersOutput{OpenIDConnectProviderList: list}, r.authorize(anyResource)
}

func (r *request) deleteOIDCProvider(in *iam.DeleteOpenIDConnectProviderInput) (any, error) {
	provider, err := r.useOIDCProvider(aws.ToString(in.OpenIDConnectProviderArn))
	if err == nil {
		delete(r.oidcProviders, provider.arn)
	}
	return nil, err
}
