package disruption

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/test/machinetest"
)

func TestOnlyAChosenLifetimeTakesALocalVolume(t *testing.T) {
	for name, test := range map[string]struct {
		expireAfter  v1.Duration
		volume, goes bool
	}{
		"default":           {"720h", false, true},
		"default, a volume": {"720h", true, false},
		"chosen, a volume":  {"719h", true, true},
	} {
		env := machinetest.New(t)
		claim, _ := env.Machine("node", "pool", func(claim *v1.NodeClaim, _ *corev1.Node) { claim.Spec.ExpireAfter = test.expireAfter })
		env.Sync()
		if test.volume {
			env.Create(machinetest.LocalVolume("node"))
		}
		claim.CreationTimestamp = metav1.NewTime(env.Time.Now().Add(-721 * time.Hour))
		result, err := expire(env.Ctx, env.Services, claim)
		env.Must(err)
		if env.Deleted(claim) != test.goes {
			t.Errorf("%s: the claim was deleted: %t", name, !test.goes)
		}
		if !test.goes && (result.RequeueAfter == 0 || !strings.Contains(env.Told(), "PersistentVolumeClaim default/data")) {
			t.Errorf("%s: looked at again after %s, with the events %q", name, result.RequeueAfter, env.Told())
		}
	}
}
