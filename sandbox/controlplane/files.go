package controlplane

import (
	"errors"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	adminUser  = "sandbox-admin"
	systemUser = "sandbox-system"

	caFile              = "ca.crt"
	servingCertFile     = "apiserver.crt"
	servingKeyFile      = "apiserver.key"
	signingKeyFile      = "service-accounts.key"
	systemConfigFile    = "system.kubeconfig"
	webhookFile         = "webhook.kubeconfig"
	auditPolicyFile     = "audit-policy.yaml"
	schedulerConfigFile = "scheduler.yaml"
)

func (c *ControlPlane) writeFiles() error {
	if err := os.MkdirAll(c.LogDir(), 0o700); err != nil {
		return err
	}
	ca, err := newAuthority()
	if err != nil {
		return err
	}
	var serving, signing, admin, system identity
	for name, made := range map[string]*identity{"kube-apiserver": &serving, "service-accounts": &signing, adminUser: &admin, systemUser: &system} {
		if *made, err = ca.issue(name); err != nil {
			return err
		}
	}
	direct := "https://" + c.ports[apiServerPort].Address()
	c.CAPEM, c.Kubeconfig = ca.certPEM, c.path("kubeconfig")
	c.Config, c.SystemConfig = c.restConfig(direct, admin), c.restConfig(direct, system)
	user := func(who identity) *clientcmdapi.AuthInfo {
		return &clientcmdapi.AuthInfo{ClientCertificateData: who.certPEM, ClientKeyData: who.keyPEM}
	}
	return errors.Join(
		c.write(caFile, ca.certPEM),
		c.write(servingCertFile, serving.certPEM),
		c.write(servingKeyFile, serving.keyPEM),
		c.write(signingKeyFile, signing.keyPEM),
		c.write(auditPolicyFile, []byte(auditPolicy)),
		c.write(schedulerConfigFile, c.schedulerConfig()),
		c.writeKubeconfig(c.Kubeconfig, c.Endpoint, "", user(admin)),
		c.writeKubeconfig(c.path(systemConfigFile), direct, "", user(system)),
		c.writeKubeconfig(c.path(webhookFile), c.options.TokenWebhook, "", &clientcmdapi.AuthInfo{}),
	)
}

func (c *ControlPlane) restConfig(host string, who identity) *rest.Config {
	return &rest.Config{
		Host:            host,
		QPS:             -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.CAPEM, CertData: who.certPEM, KeyData: who.keyPEM},
	}
}

// WriteTokenKubeconfig writes a kubeconfig for the holder of the bearer token in tokenFile.
func (c *ControlPlane) WriteTokenKubeconfig(path, namespace, tokenFile string) error {
	return c.writeKubeconfig(path, c.Endpoint, namespace, &clientcmdapi.AuthInfo{TokenFile: tokenFile})
}

func (c *ControlPlane) writeKubeconfig(path, server, namespace string, user *clientcmdapi.AuthInfo) error {
	name := c.options.Name
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: c.CAPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}
