package awssim_test

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"testing"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"joiner.dev/joiner/sandbox/awssim"
)

func TestCertificateAuthorityRotation(t *testing.T) {
	a, ctx, name := start(t, awssim.Config{
		Delays:       awssim.Delays{ClusterSeconds: 3600},
		ControlPlane: func(string) (string, []byte) { return "https://127.0.0.1:6443", []byte("first\n") },
	}), t.Context(), new(clusterName)
	bundle := func() string {
		return string(call(base64.StdEncoding.DecodeString(*a.cluster(clusterName).ok(t).Cluster.CertificateAuthority.Data)).ok(t))
	}
	activate := func(id *string) outcome[*eks.ActivateCertificateAuthorityOutput] {
		return call(a.eks.ActivateCertificateAuthority(ctx, &eks.ActivateCertificateAuthorityInput{ClusterName: name, CertificateAuthorityId: id}))
	}
	remove := func(id *string) outcome[*eks.DeleteCertificateAuthorityOutput] {
		return call(a.eks.DeleteCertificateAuthority(ctx, &eks.DeleteCertificateAuthorityInput{ClusterName: name, CertificateAuthorityId: id}))
	}
	first := a.cluster(clusterName).ok(t).Cluster.CertificateAuthority.Active.Id
	second := call(a.eks.CreateCertificateAuthority(ctx, &eks.CreateCertificateAuthorityInput{ClusterName: name})).ok(t).CertificateAuthority.Id
	activate(second).fails(t, "ResourceInUseException")
	a.Advance(time.Hour)
	described := call(a.eks.DescribeCertificateAuthority(ctx, &eks.DescribeCertificateAuthorityInput{ClusterName: name, CertificateAuthorityId: second})).ok(t).CertificateAuthority
	successor := call(base64.StdEncoding.DecodeString(*described.Data)).ok(t)
	equal(t, "distribution", described.DistributionStatus, types.CertificateAuthorityDistributionStatusComplete)
	equal(t, "bundle with a successor", bundle(), "first\n"+string(successor))
	call(a.eks.CreateCertificateAuthority(ctx, &eks.CreateCertificateAuthorityInput{ClusterName: name})).fails(t, "ResourceLimitExceededException")
	remove(first).fails(t, "ResourceInUseException")

	activate(second).ok(t)
	a.Advance(time.Hour)
	equal(t, "bundle after the activation", bundle(), string(successor)+"first\n")
	equal(t, "the successor signs", bytes.Equal(call(a.SigningAuthority(clusterName)).ok(t), successor), true)
	remove(first).ok(t)
	a.Advance(time.Hour)
	equal(t, "last bundle", bundle(), string(successor))
	equal(t, "authorities", len(call(a.eks.ListCertificateAuthorities(ctx, &eks.ListCertificateAuthoritiesInput{ClusterName: name})).ok(t).CertificateAuthorities), 1)
}

// The tokens are only signed. Nothing is sent to these endpoints.
func TestATokenMustBePresignedForSTS(t *testing.T) {
	const emptyBody = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	a := start(t, awssim.Config{})
	keys := call(a.Config.Credentials.Retrieve(t.Context())).ok(t)
	for endpoint, want := range map[string]bool{
		"https://sts.amazonaws.com": true, "https://sts.us-east-1.amazonaws.com": true, "https://sts-fips.us-east-1.amazonaws.com": true,
		"http://sts.us-east-1.amazonaws.com": false, "https://vpce-0a1b2c.sts.us-east-1.vpce.amazonaws.com": false, a.URL: false,
	} {
		request := call(http.NewRequest(http.MethodGet, endpoint+"/?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60", nil)).ok(t)
		request.Header.Set("x-k8s-aws-id", clusterName)
		presigned, _, err := v4.NewSigner().PresignHTTP(t.Context(), keys, request, emptyBody, "sts", a.Region(), time.Now())
		check(t, err)
		_, err = a.AuthenticateToken(clusterName, "k8s-aws-v1."+base64.RawURLEncoding.EncodeToString([]byte(presigned)))
		equal(t, endpoint, err == nil, want)
	}
}
