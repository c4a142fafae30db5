package awssim

import (
	"testing"
	"time"
)

// An empty input also shows that no handler trusts the SDK to have checked for required parameters.
func TestNoOperationServesARoleWithoutPolicies(t *testing.T) {
	s, err := New(Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	defer s.lock()()
	powerless := s.newSession(s.addRole(entity{name: "powerless"}, &document{}), "test", time.Hour)
	for _, service := range services {
		for _, o := range service.operations {
			for _, caller := range []*principal{s.admin, powerless} {
				r := &request{Sim: s, ctx: t.Context(), service: service, name: o.name, caller: caller}
				output, err := o.handle(r, o.newInput())
				r.encode(output, err)
				if err == nil && caller == powerless && o.name != "GetCallerIdentity" {
					t.Errorf("%s succeeded", r.action())
				}
			}
		}
	}
}
