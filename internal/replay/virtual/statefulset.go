package virtual

import (
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
)

type statefulSet struct {
	workloadBase
	spec *appsv1.StatefulSetSpec
}

// sync makes missing pods in order, then removes those beyond the replicas, and then updates from the last to the first.
func (s *statefulSet) sync(c *Cluster) {
	ordered := s.spec.PodManagementPolicy != appsv1.ParallelPodManagement
	first := int(ptr.Deref(s.spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	partition := int(ptr.Deref(ptr.Deref(s.spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0))
	byOrdinal := map[int]*pod{}
	for _, p := range s.pods() {
		byOrdinal[p.ordinal] = p
	}
	for i := range s.replicas {
		p := byOrdinal[first+i]
		if p == nil {
			revision := s.current()
			if i < partition {
				revision = s.revisions[0]
			}
			p = c.createPod(revision, s.name+"-"+strconv.Itoa(first+i))
			p.ordinal, byOrdinal[first+i] = first+i, p
		}
		if ordered && !p.available(c.now) {
			return
		}
	}
	for _, ordinal := range slices.Backward(slices.Sorted(maps.Keys(byOrdinal))) {
		p := byOrdinal[ordinal]
		switch {
		case ordinal < first || ordinal >= first+s.replicas:
			if c.deletePod(p, p.group.grace); ordered {
				return
			}
		case s.spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType || ordinal-first < partition:
		case p.group != s.current():
			c.deletePod(p, p.group.grace)
			return
		case !p.available(c.now):
			return
		}
	}
}
