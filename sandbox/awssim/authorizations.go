package awssim

import (
	"maps"
	"slices"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

// Authorization is one question that a call puts to IAM.
type Authorization struct {
	// Call is the operation, such as ec2:CreateFleet, which also asks for the Action iam:PassRole.
	Call, Action, Resource string
	// Keys are the request's condition keys, in lower case.
	Keys []string
}

// WatchAuthorizations reports each later question, even where the caller is the administrator. watch must not call the simulator.
func (s *Sim) WatchAuthorizations(watch func(Authorization)) {
	defer s.lock()()
	s.watchAuthorizations = watch
}

// asked reports a request to the watcher, and returns it.
func (s *Sim) asked(call string, request policy.Request) policy.Request {
	if s.watchAuthorizations != nil {
		s.watchAuthorizations(Authorization{call, request.Action, request.Resource, slices.Sorted(maps.Keys(request.Context))})
	}
	return request
}

// Operations lists the API calls that are simulated, such as ec2:CreateFleet.
func Operations() (names []string) {
	for _, service := range services {
		for _, o := range service.operations {
			names = append(names, service.name+":"+o.name)
		}
	}
	slices.Sort(names)
	return names
}
