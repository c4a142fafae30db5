package ec2_test

import (
	"reflect"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/sandbox/awssim"
)

func sameScoring(t *testing.T, when string, got, want model.Scoring) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", when, got, want)
	}
}

func TestScoringFollowsEKS(t *testing.T) {
	weighted := model.Scoring{Weights: map[corev1.ResourceName]int64{"cpu": 3}}
	packing := model.Scoring{MostAllocated: true, Weights: weighted.Weights}
	for name, c := range map[string]struct {
		fixedAddress, isolated bool
		first, changed         model.Scoring
	}{
		"by default":                        {false, false, weighted, packing},
		"with a fixed address":              {true, false, weighted, packing},
		"isolated":                          {false, true, weighted, packing},
		"isolated and with a fixed address": {true, true, model.Scoring{}, model.Scoring{}},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t, func(s *setup) {
				s.cluster.ScoringWeights, s.options.IsolatedVPC = map[string]int32{"cpu": 3}, c.isolated
				if c.fixedAddress {
					s.options.ClusterEndpoint, s.options.ClusterCABundle = "https://127.0.0.1:1", "Q0E="
				}
			})
			refreshed := func() model.Scoring {
				_ = a.cloud.Cluster.RefreshCABundle(a.ctx)
				a.cloud.Cluster.RefreshScoring(a.ctx)
				return a.cloud.Cluster.Scoring()
			}
			if !c.fixedAddress {
				sameScoring(t, "at the start", a.cloud.Cluster.Scoring(), c.first)
			}
			sameScoring(t, "at first", refreshed(), c.first)
			fit := &ekstypes.NodeResourcesFitConfig{ScoringStrategy: &ekstypes.ScoringStrategy{Type: "MostAllocated"}}
			must(eks.NewFromConfig(a.Config).UpdateClusterConfig(a.ctx, &eks.UpdateClusterConfigInput{
				Name: new("test"), KubeSchedulerConfig: &ekstypes.KubeSchedulerConfigRequest{NodeResourcesFit: fit},
			}))
			sameScoring(t, "after a change", refreshed(), c.changed)
			check(a.Inject(awssim.Fault{Action: "eks:*", Kind: awssim.Deny}))
			sameScoring(t, "when denied", refreshed(), c.changed)
		})
	}
}

func TestTheDefaultScoringIsTheZeroValue(t *testing.T) {
	sameScoring(t, "scoring", start(t).cloud.Cluster.Scoring(), model.Scoring{})
}
