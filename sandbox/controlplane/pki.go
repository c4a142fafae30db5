package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"joiner.dev/joiner/sandbox/process"
)

// identity is a certificate with its key.
type identity struct {
	certificate     *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

func newAuthority() (identity, error) {
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "kubernetes"},
		IsCA:    true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, nil)
}

// issue makes an identity that can serve on loopback and is a cluster administrator.
func (ca identity) issue(name string) (identity, error) {
	return sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: []string{"system:masters"}},
		IPAddresses: []net.IP{net.ParseIP(process.Loopback)},
		DNSNames:    []string{"localhost"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, &ca)
}

func sign(template *x509.Certificate, ca *identity) (identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return identity{}, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	if ca == nil {
		ca = &identity{certificate: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.certificate, &key.PublicKey, ca.key)
	if err != nil {
		return identity{}, err
	}
	made := identity{key: key}
	if made.certificate, err = x509.ParseCertificate(der); err != nil {
		return identity{}, err
	}
	if made.certPEM, err = cert.EncodeCertificates(made.certificate); err != nil {
		return identity{}, err
	}
	made.keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return made, err
}
