package drift

import (
	"cmp"
	"encoding/base64"
	"encoding/pem"
	"slices"
	"strings"
)

// annotationClusterCA lists, with commas between them, a digest of each certificate authority that the node trusts.
// Release 0.1.0 wrote one digest of them all, which for a single authority is the same text.
const annotationClusterCA = "joiner.dev/cluster-ca"

// ClusterCAStamp returns the annotation that records on a claim the bundle that its node was given, if that is known.
func ClusterCAStamp(bundle string) map[string]string {
	if bundle == "" {
		return nil
	}
	return map[string]string{annotationClusterCA: strings.Join(caDigests(bundle), ",")}
}

// trustsAll reports whether a node with this stamp trusts every authority of the bundle. A kubelet keeps the bundle
// that it booted with, so it must be replaced before a successor signs. One that trusts a retired authority too works on.
func trustsAll(stamp, bundle string) bool {
	trusted := strings.Split(stamp, ",")
	return stamp == caDigest(bundle) || !slices.ContainsFunc(caDigests(bundle), func(authority string) bool { return !slices.Contains(trusted, authority) })
}

// caDigest identifies the certificates of a bundle together.
func caDigest(bundle string) string { return digest(cmp.Or(canonical(certificates(bundle)), bundle)) }

// caDigests identifies each certificate of a bundle.
func caDigests(bundle string) []string {
	var digests []string
	for _, certificate := range certificates(bundle) {
		digests = append(digests, digest(canonical([]any{certificate})))
	}
	if len(digests) == 0 {
		return []string{caDigest(bundle)}
	}
	slices.Sort(digests)
	return digests
}

// certificates reads a bundle that is given as PEM or as base64 of PEM.
func certificates(bundle string) (found []any) {
	rest := []byte(bundle)
	if decoded, err := base64.StdEncoding.DecodeString(bundle); err == nil {
		rest = decoded
	}
	for {
		block, after := pem.Decode(rest)
		if block == nil {
			return found
		}
		found, rest = append(found, string(block.Bytes)), after
	}
}
