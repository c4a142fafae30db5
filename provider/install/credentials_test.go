package install

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAPodHasItsRoleOnlyIfEKSInjectedThatOne(t *testing.T) {
	podIdentity, irsa := Controller{RoleARN: "ours"}, Controller{RoleARN: "ours", IRSA: true}
	for env, want := range map[string][2]bool{
		``: {false, false},
		`{name: AWS_CONTAINER_CREDENTIALS_FULL_URI, value: agent}`: {true, false},
		`{name: AWS_ROLE_ARN, value: ours}`:                        {false, true},
		`{name: AWS_ROLE_ARN, value: former}`:                      {false, false},
	} {
		pod := parsed[*corev1.Pod](t, fmt.Sprintf(`spec: {containers: [{name: controller, env: [%s]}]}`, env))
		if got := [2]bool{podIdentity.hasRole(pod), irsa.hasRole(pod)}; got != want {
			t.Errorf("%q: got %v, want %v", env, got, want)
		}
	}
}

func TestADefaultRequestGivesWayToTheUsersRequestOrLimit(t *testing.T) {
	for resources, want := range map[string]string{
		`{}`:                        "250m 320Mi",
		`{requests: {cpu: "1"}}`:    "1 320Mi",
		`{limits: {memory: 200Mi}}`: "250m 0",
	} {
		requests := Controller{Resources: parsed[corev1.ResourceRequirements](t, resources)}.container().Resources.Requests
		if got := requests.Cpu().String() + " " + requests.Memory().String(); got != want {
			t.Errorf("%s: got %s, want %s", resources, got, want)
		}
	}
}

func TestAValueIsReadBackAsItWasGiven(t *testing.T) {
	for _, value := range []string{"$", "$$", "$(A)", "$$(A)", "$$$(A)", "a$b"} {
		if got := Unescape(literal(value)); got != value {
			t.Errorf("%q came back as %q", value, got)
		}
	}
}
