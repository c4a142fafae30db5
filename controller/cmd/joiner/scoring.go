package main

import (
	"cmp"

	"github.com/spf13/pflag"
)

const leastAllocated, mostAllocated = "LeastAllocated", "MostAllocated"

// scoringFlag is the value of --scoring. It is empty if the cluster's own strategy applies.
type scoringFlag string

func (s *scoringFlag) bind(set *pflag.FlagSet, fallback, note string) {
	set.StringVar((*string)(s), "scoring", fallback, "kube-scheduler's strategy: "+leastAllocated+" or "+mostAllocated+note)
}

func (s *scoringFlag) check() error {
	return checkChoice("scoring", cmp.Or(string(*s), leastAllocated), leastAllocated, mostAllocated)
}
