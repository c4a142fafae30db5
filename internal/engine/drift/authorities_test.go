package drift

import (
	"maps"
	"testing"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
)

func TestOnlyAnUntrustedAuthorityIsDrift(t *testing.T) {
	one, two := certificate("one"), certificate("two")
	whole := func(bundle string) map[string]string { return map[string]string{annotationClusterCA: caDigest(bundle)} }
	for name, c := range map[string]struct {
		stamp map[string]string
		// bundles are the cluster's, one after the other.
		bundles []string
		drifts  bool
	}{
		"a successor is added":          {ClusterCAStamp(one), []string{one + two}, true},
		"it is taken back":              {ClusterCAStamp(one), []string{one + two, one}, false},
		"it is activated":               {ClusterCAStamp(one + two), []string{two + one}, false},
		"the outgoing one is deleted":   {ClusterCAStamp(one + two), []string{two}, false},
		"0.1.0's stamp":                 {whole(one), []string{one}, false},
		"0.1.0's stamp and a successor": {whole(one), []string{one + two}, true},
		"0.1.0's stamp of both":         {whole(one + two), []string{one + two, two}, false},
	} {
		subject := Subject{Pool: decode[v1.NodePool](t, fullPool), Class: decode[awsv1.EC2NodeClass](t, fullClass)}
		claim := launched(subject.Pool, subject.Class)
		maps.Copy(claim.Annotations, c.stamp)
		for _, bundle := range c.bundles {
			subject.ClusterCA = bundle
			maps.Copy(claim.Annotations, Adopt(claim, subject))
		}
		if found := Check(claim, subject, now); (found != nil) != c.drifts {
			t.Errorf("%s: got %+v", name, found)
		}
	}
}
