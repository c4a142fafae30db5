package awssim_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"joiner.dev/joiner/sandbox/awssim"
)

var controller = awssim.ServiceAccount{Cluster: clusterName, Namespace: "kube-system", Name: "controller"}

func TestKeysAreChecked(t *testing.T) {
	a := start(t, awssim.Config{})
	whoAmI := func(config aws.Config) outcome[*sts.GetCallerIdentityOutput] {
		return call(sts.NewFromConfig(config).GetCallerIdentity(t.Context(), nil))
	}
	equal(t, "account", *whoAmI(a.Config).ok(t).Account, a.Account())
	whoAmI(a.As(awssim.Credentials{AccessKeyID: "unknown", SecretAccessKey: "unknown"})).fails(t, "InvalidClientTokenId")
	whoAmI(a.As(awssim.Credentials{AccessKeyID: a.Admin().AccessKeyID, SecretAccessKey: "mistyped"})).fails(t, "SignatureDoesNotMatch")
	call(a.ec2.DescribeVpcs(t.Context(), nil, func(o *ec2.Options) { o.Region = "eu-west-1" })).fails(t, "AuthFailure")

	a.role("worker", trusting("ec2.amazonaws.com"), "")
	session := a.AsRole(t, "worker")
	whoAmI(session).ok(t)
	a.ExpireCredentials()
	whoAmI(session).fails(t, "ExpiredToken")
	whoAmI(a.Config).ok(t)
}

func TestAssumeRoleAsksTheTrustPolicy(t *testing.T) {
	a := start(t, awssim.Config{Delays: awssim.Delays{RoleSeconds: 3600}})
	arn := a.role("deploy", `{"Effect": "Allow", "Principal": {"AWS": "arn:aws:iam::111122223333:root"}, "Action": "sts:AssumeRole",
		"Condition": {"StringEquals": {"sts:ExternalId": "ours"}}}`, describeAnything)
	a.role("powerless", trusting("ec2.amazonaws.com"), "")
	assume := func(as aws.Config, externalID string) outcome[*sts.AssumeRoleOutput] {
		return call(sts.NewFromConfig(as).AssumeRole(t.Context(), &sts.AssumeRoleInput{RoleArn: arn, RoleSessionName: new("run"), ExternalId: &externalID}))
	}
	assume(a.Config, "ours").fails(t, "AccessDenied")
	a.Advance(time.Hour)
	assume(a.Config, "theirs").fails(t, "AccessDenied")
	assume(a.AsRole(t, "powerless"), "ours").fails(t, "AccessDenied")

	keys := assume(a.Config, "ours").ok(t).Credentials
	client := ec2.NewFromConfig(a.As(awssim.Credentials{AccessKeyID: *keys.AccessKeyId, SecretAccessKey: *keys.SecretAccessKey, SessionToken: *keys.SessionToken}))
	call(client.DescribeVpcs(t.Context(), nil)).ok(t)
	a.Advance(time.Hour)
	call(client.DescribeVpcs(t.Context(), nil)).fails(t, "RequestExpired")
}

type fixedToken string

func (token fixedToken) GetIdentityToken() ([]byte, error) { return []byte(token), nil }

func TestWebIdentityIsForOneServiceAccount(t *testing.T) {
	a := start(t, awssim.Config{})
	provider := *call(a.iam.ListOpenIDConnectProviders(t.Context(), nil)).ok(t).OpenIDConnectProviderList[0].Arn
	host := *call(a.iam.GetOpenIDConnectProvider(t.Context(), &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: &provider})).ok(t).Url
	arn := a.role("irsa", fmt.Sprintf(`{"Effect": "Allow", "Principal": {"Federated": %q}, "Action": "sts:AssumeRoleWithWebIdentity",
		"Condition": {"StringEquals": {"%s:sub": "system:serviceaccount:kube-system:controller"}}}`, provider, host), "")
	exchange := func(holder awssim.ServiceAccount, audience string) outcome[aws.Credentials] {
		token := fixedToken(a.ServiceAccountToken(holder, audience))
		return call(stscreds.NewWebIdentityRoleProvider(sts.NewFromConfig(a.Config), *arn, token).Retrieve(t.Context()))
	}
	exchange(controller, awssim.WebIdentityAudience).ok(t)
	exchange(controller, awssim.PodIdentityAudience).fails(t, "InvalidIdentityToken")
	exchange(awssim.ServiceAccount{Cluster: clusterName, Namespace: "default", Name: "controller"}, awssim.WebIdentityAudience).fails(t, "AccessDenied")
}

func TestPodIdentity(t *testing.T) {
	a, ctx := start(t, awssim.Config{VerifyToken: func(string, string) (awssim.ServiceAccount, error) { return controller, nil }}), t.Context()
	arn := a.role("pod", `{"Effect": "Allow", "Principal": {"Service": "pods.eks.amazonaws.com"}, "Action": ["sts:AssumeRole", "sts:TagSession"],
		"Condition": {"StringEquals": {"aws:RequestTag/kubernetes-namespace": "kube-system"}}}`,
		`{"Effect": "Allow", "Action": "eks:DescribeCluster", "Resource": "arn:aws:eks:*:*:cluster/${aws:PrincipalTag/eks-cluster-name}"}`)
	pod := a.Config
	pod.Credentials = endpointcreds.New(a.URL+awssim.PodIdentityPath, func(o *endpointcreds.Options) { o.AuthorizationToken = "projected" })
	call(pod.Credentials.Retrieve(ctx)).fails(t, "ResourceNotFoundException")

	association := func(role *string) *eks.CreatePodIdentityAssociationInput {
		return &eks.CreatePodIdentityAssociationInput{ClusterName: new(clusterName), Namespace: &controller.Namespace, ServiceAccount: &controller.Name, RoleArn: role}
	}
	call(a.eks.CreatePodIdentityAssociation(ctx, association(a.profile("node")))).fails(t, "InvalidParameterException")
	created := time.Now()
	call(a.eks.CreatePodIdentityAssociation(ctx, association(arn))).ok(t)
	if _, err := pod.Credentials.Retrieve(ctx); err == nil && time.Since(created) < awssim.AssociationLag {
		t.Error("a new association worked at once")
	}
	a.Advance(awssim.AssociationLag)
	call(a.eks.CreatePodIdentityAssociation(ctx, association(arn))).fails(t, "ResourceInUseException")
	call(eks.NewFromConfig(pod).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: new(clusterName)})).ok(t)
	call(eks.NewFromConfig(pod).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: new("other")})).fails(t, "AccessDeniedException")

	call(a.iam.UpdateAssumeRolePolicy(ctx, &iam.UpdateAssumeRolePolicyInput{
		RoleName: new("pod"), PolicyDocument: document(`{"Effect": "Allow", "Principal": {"Service": "pods.eks.amazonaws.com"}, "Action": "sts:AssumeRole"}`),
	})).ok(t)
	call(pod.Credentials.Retrieve(ctx)).fails(t, "AccessDeniedException")
}

func bearerToken(t *testing.T, as aws.Config, cluster string, age time.Duration) string {
	const emptyBody = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	request := call(http.NewRequest(http.MethodGet, "https://sts."+as.Region+".amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60", nil)).ok(t)
	request.Header.Set("x-k8s-aws-id", cluster)
	keys := call(as.Credentials.Retrieve(context.Background())).ok(t)
	presigned, _, err := v4.NewSigner().PresignHTTP(t.Context(), keys, request, emptyBody, "sts", as.Region, time.Now().Add(-age))
	check(t, err)
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(presigned))
}

func TestBearerTokens(t *testing.T) {
	a := start(t, awssim.Config{})
	user := call(a.AuthenticateToken(clusterName, bearerToken(t, a.Config, clusterName, 10*time.Minute))).ok(t)
	equal(t, "groups", user.Groups, []string{"system:masters"})

	arn := a.role("viewer", trusting("ec2.amazonaws.com"), "")
	viewer := bearerToken(t, a.AsRole(t, "viewer"), clusterName, 0)
	for name, token := range map[string]string{
		"too old":             bearerToken(t, a.Config, clusterName, 16*time.Minute),
		"for another cluster": bearerToken(t, a.Config, "other", 0),
		"without an entry":    viewer,
		"malformed":           "k8s-aws-v1.???",
	} {
		if user, err := a.AuthenticateToken(clusterName, token); err == nil {
			t.Errorf("a token %s was taken for %v", name, user)
		}
	}
	call(a.eks.CreateAccessEntry(t.Context(), &eks.CreateAccessEntryInput{ClusterName: new(clusterName), PrincipalArn: arn, KubernetesGroups: []string{"viewers"}})).ok(t)
	equal(t, "user", call(a.AuthenticateToken(clusterName, viewer)).ok(t), awssim.KubernetesUser{
		Username: "arn:aws:sts::111122223333:assumed-role/viewer/session", Groups: []string{"viewers"}, PrincipalARN: *arn,
	})
}
