package operator

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	clienttransport "k8s.io/client-go/transport"

	"joiner.dev/joiner/internal/settings"
)

// A pod's bundle is a file, which client-go reads again only if it was given the path and not the content.
func TestTheConnectionRereadsItsCertificateAuthorities(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	dir := t.TempDir()
	for name, content := range map[string][]byte{
		"ca.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		"kubeconfig": fmt.Appendf(nil, `---
{current-context: c, contexts: [{name: c, context: {cluster: c}}],
 clusters: [{name: c, cluster: {server: %q, certificate-authority: ca.crt}}]}`, server.URL),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("KUBECONFIG", filepath.Join(dir, "kubeconfig"))
	config, _, err := connection(settings.Default())
	if err != nil {
		t.Fatal(err)
	}
	wire, err := config.TransportConfig()
	if err == nil {
		_, err = clienttransport.TLSConfigFor(wire)
	}
	if err != nil || !wire.TLS.ReloadCAFiles {
		t.Errorf("the bundle would be read only once (%v)", err)
	}
}
