package awssim

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/google/uuid"

	"joiner.dev/joiner/sandbox/awssim/internal/wire"
)

const successorYears = 5

// authority is one of a cluster's certificate authorities.
type authority struct {
	types.CertificateAuthoritySummary
	certificatePEM []byte
}

// authorityChange is the answer to each call that changes an authority.
type authorityChange struct {
	CertificateAuthority *types.CertificateAuthoritySummary
	Update               *types.Update
}

func (s *Sim) firstAuthority(certificatePEM []byte) *authority {
	return &authority{types.CertificateAuthoritySummary{
		Id: new(uuid.NewString()), CreatedAt: new(s.now()), CreatedBy: types.CertificateAuthorityCreatedByEks,
		ActivatedAt: new(s.now()), ActivatedBy: types.CertificateAuthorityActivatedByEks,
		SigningStatus: types.CertificateAuthoritySigningStatusInUse, DistributionStatus: types.CertificateAuthorityDistributionStatusComplete,
	}, certificatePEM}
}

// SigningAuthority returns the certificate that a node must trust in order to reach the cluster's API server now.
func (s *Sim) SigningAuthority(clusterName string) (certificatePEM []byte, err error) {
	err = s.withCluster(clusterName, func(c *cluster) error {
		certificatePEM = c.authorities[0].certificatePEM
		return nil
	})
	return certificatePEM, err
}

func (c *cluster) describeBundle() *types.Certificate {
	var bundle []byte
	for _, a := range c.authorities {
		bundle = append(bundle, a.certificatePEM...)
	}
	signer := c.authorities[0]
	return &types.Certificate{
		Data:   new(base64.StdEncoding.EncodeToString(bundle)),
		Active: &types.ActiveCertificateAuthority{Id: signer.Id, ActivatedBy: signer.ActivatedBy},
	}
}

// successorOf makes a new certificate for the name and key of the given one, where that can be read. The API server
// behind a simulated cluster keeps its serving certificate, which must stay valid once the first authority is deleted.
func successorOf(certificatePEM []byte) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kubernetes"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(successorYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	certified := key.Public()
	if block, _ := pem.Decode(certificatePEM); block != nil {
		if outgoing, err := x509.ParseCertificate(block.Bytes); err == nil {
			template.RawSubject, template.SubjectKeyId, certified = outgoing.RawSubject, outgoing.SubjectKeyId, outgoing.PublicKey
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, certified, key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

func (c *cluster) findAuthority(id *string) (*authority, error) {
	if i := slices.IndexFunc(c.authorities, func(a *authority) bool { return *a.Id == aws.ToString(id) }); i >= 0 {
		return c.authorities[i], nil
	}
	return nil, eksNotFound("No certificate authority found for ID: %s", aws.ToString(id))
}

// changeAuthority runs an update of the cluster. start returns the authority, and what happens when the update ends.
func (r *request) changeAuthority(name, token *string, input any, start func(*cluster) (*authority, func(), error)) (any, error) {
	c, err := r.useCluster(name)
	if err != nil {
		return nil, err
	}
	return r.once(token, input, func() (any, error) {
		if c.status != types.ClusterStatusActive {
			return nil, conflict("ResourceInUseException", "Cannot update because cluster %s is in status %s.", c.Name, c.status)
		}
		a, finish, err := start(c)
		if err != nil {
			return nil, err
		}
		summary, parameter := a.CertificateAuthoritySummary, types.UpdateParam{Type: types.UpdateParamTypeCertificateAuthorityId, Value: a.Id}
		return &authorityChange{&summary, r.startUpdate(c, types.UpdateTypeCertificateAuthorityUpdate, parameter, finish)}, nil
	})
}

func (r *request) createAuthority(in *eks.CreateCertificateAuthorityInput) (any, error) {
	return r.changeAuthority(in.ClusterName, in.ClientRequestToken, in, func(c *cluster) (*authority, func(), error) {
		if len(c.authorities) > 1 {
			return nil, nil, badRequest("ResourceLimitExceededException", "Cluster %s already has two certificate authorities.", c.Name)
		}
		certificatePEM, err := successorOf(c.authorities[0].certificatePEM)
		if err != nil {
			return nil, nil, err
		}
		a := &authority{types.CertificateAuthoritySummary{
			Id: new(uuid.NewString()), CreatedAt: new(r.now()), CreatedBy: types.CertificateAuthorityCreatedByCustomer,
			SigningStatus: types.CertificateAuthoritySigningStatusNotUsed, DistributionStatus: types.CertificateAuthorityDistributionStatusInProgress,
		}, certificatePEM}
		c.authorities = append(c.authorities, a)
		return a, func() { a.DistributionStatus = types.CertificateAuthorityDistributionStatusComplete }, nil
	})
}

// activateAuthority is also a rollback, when it is given the outgoing authority.
func (r *request) activateAuthority(in *eks.ActivateCertificateAuthorityInput) (any, error) {
	return r.changeAuthority(in.ClusterName, in.ClientRequestToken, in, func(c *cluster) (*authority, func(), error) {
		a, err := c.findAuthority(in.CertificateAuthorityId)
		if err != nil {
			return nil, nil, err
		}
		outgoing := c.authorities[0]
		if a == outgoing {
			return nil, nil, r.invalid("The certificate authority %s is already active.", *a.Id)
		}
		a.SigningStatus = types.CertificateAuthoritySigningStatusActivating
		return a, func() {
			a.SigningStatus, outgoing.SigningStatus = types.CertificateAuthoritySigningStatusInUse, types.CertificateAuthoritySigningStatusNotUsed
			a.ActivatedAt, a.ActivatedBy = new(r.now()), types.CertificateAuthorityActivatedByCustomer
			c.authorities = []*authority{a, outgoing}
		}, nil
	})
}

func (r *request) deleteAuthority(in *eks.DeleteCertificateAuthorityInput) (any, error) {
	return r.changeAuthority(in.ClusterName, in.ClientRequestToken, in, func(c *cluster) (*authority, func(), error) {
		a, err := c.findAuthority(in.CertificateAuthorityId)
		if err != nil {
			return nil, nil, err
		}
		if a == c.authorities[0] {
			return nil, nil, conflict("ResourceInUseException", "The certificate authority %s signs the cluster's certificates, and cannot be deleted.", *a.Id)
		}
		a.DistributionStatus = types.CertificateAuthorityDistributionStatusDeleting
		return a, func() { c.authorities = c.authorities[:1] }, nil
	})
}

func (r *request) listAuthorities(in *eks.ListCertificateAuthoritiesInput) (any, error) {
	c, err := r.useCluster(in.ClusterName)
	if err != nil {
		return nil, err
	}
	byID := map[string]*authority{}
	for _, a := range c.authorities {
		byID[*a.Id] = a
	}
	ids, next, err := page(r, sortedKeys(byID), itself, in.NextToken, in.MaxResults, eksPages)
	summaries := each(ids, func(id string) types.CertificateAuthoritySummary { return byID[id].CertificateAuthoritySummary })
	return &eks.ListCertificateAuthoritiesOutput{CertificateAuthorities: summaries, NextToken: next}, err
}

func (r *request) describeAuthority(in *eks.DescribeCertificateAuthorityInput) (any, error) {
	c, err := r.useCluster(in.ClusterName)
	if err != nil {
		return nil, err
	}
	a, err := c.findAuthority(in.CertificateAuthorityId)
	if err != nil {
		return nil, err
	}
	description := wire.Convert[types.CertificateAuthority](a.CertificateAuthoritySummary)
	description.Data = new(base64.StdEncoding.EncodeToString(a.certificatePEM))
	return &eks.DescribeCertificateAuthorityOutput{CertificateAuthority: description}, nil
}
