package preview

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/snapshot/survey"
)

// RemovePool previews the retirement of a pool.
func (c Cluster) RemovePool(name string) *Impact {
	impact := &Impact{cause: eligibility.PoolRemoved, Nodes: c.claims(func(claim *v1.NodeClaim) bool { return claim.Labels[v1.LabelNodePool] == name })}
	after := *c.Survey
	if live := named(c.Pools, name); live != nil {
		pool := new(*live)
		pool.Annotations = maps.Clone(live.Annotations)
		metav1.SetMetaDataAnnotation(&pool.ObjectMeta, v1.AnnotationRetiring, c.Now.Format(time.RFC3339))
		after.Pools = with(c.Pools, pool)
	}
	impact.foresee(c.Survey, &after)
	impact.addUnclaimed(c.Survey, name)
	return impact
}

// WithPools returns the cluster as it will be once the same apply has created pools, and the classes that they name.
func (c Cluster) WithPools(ctx context.Context, pools, classes []Edit) (Cluster, error) {
	c.Survey = new(*c.Survey)
	for _, edit := range pools {
		pool, err := applied[v1.NodePool](edit, nil)
		if err != nil {
			return c, err
		}
		c.Pools = with(c.Pools, pool)
		name := pool.Spec.Template.Spec.NodeClassRef.Name
		if i := slices.IndexFunc(classes, func(class Edit) bool { return class.After.GetName() == name }); i >= 0 {
			class, err := c.resolved(ctx, classes[i])
			if err != nil {
				return c, err
			}
			c.Classes = with(c.Classes, class)
		}
	}
	return c, nil
}

// addUnclaimed counts the pool's nodes that have lost their claims, since its removal takes them too.
func (im *Impact) addUnclaimed(s *survey.Survey, pool string) {
	claimed, unclaimed := map[string]bool{}, map[string]bool{}
	for _, claim := range s.Claims {
		claimed[claim.Status.ProviderID] = true
	}
	for _, node := range s.Nodes {
		if node.Labels[v1.LabelNodePool] == pool && node.Labels[v1.LabelNodeClass] != "" && !claimed[node.Spec.ProviderID] {
			unclaimed[node.Name] = true
			im.Nodes = append(im.Nodes, node.Name)
			im.Unpriced++
		}
	}
	slices.Sort(im.Nodes)
	for _, pod := range s.Pods {
		if unclaimed[pod.Spec.NodeName] && model.Movable(pod) {
			im.Pods++
		}
	}
}

// RemoveClass previews the replacement of all the nodes of a class.
func (c Cluster) RemoveClass(name string) *Impact {
	impact := &Impact{cause: eligibility.Drifted, Nodes: c.claims(func(claim *v1.NodeClaim) bool { return claim.Spec.NodeClassRef.Name == name })}
	impact.foresee(c.Survey, c.Survey)
	return impact
}

// RetiringClass previews what is left of a class's retirement. It leaves out the nodes of pools that are leaving too, since
// those go with their pool, and names the other pools that still use the class.
func (c Cluster) RetiringClass(class string) *Impact {
	impact := &Impact{cause: eligibility.Drifted, Nodes: c.claims(func(claim *v1.NodeClaim) bool {
		pool := named(c.Pools, claim.Labels[v1.LabelNodePool])
		return claim.Spec.NodeClassRef.Name == class && (pool == nil || !v1.IsLeaving(pool))
	})}
	for _, pool := range c.Pools {
		if pool.Spec.Template.Spec.NodeClassRef.Name == class && !v1.IsLeaving(pool) {
			impact.Blockers = append(impact.Blockers, "Pool "+pool.Name+" still names this class. Give it another, or remove it.")
		}
	}
	impact.foresee(c.Survey, c.Survey)
	return impact
}

// claims returns sorted names.
func (c Cluster) claims(chosen func(*v1.NodeClaim) bool) []string {
	var names []string
	for _, claim := range c.Claims {
		if claim.Spec.NodeClassRef.IsEC2NodeClass() && chosen(claim) {
			names = append(names, claim.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Workload is what runs on one pool's nodes, DaemonSets aside.
type Workload struct {
	Nodes, Pods int
	// Protected names the pods that have do-not-disrupt or a PodDisruptionBudget.
	Protected []string
	// WithLocalVolumes names the nodes whose end would take a PersistentVolume with it.
	WithLocalVolumes []string
}

// Workloads returns each pool's, by name. It counts the nodes that have lost their claims too.
func (c Cluster) Workloads() map[string]Workload {
	pools, workloads := map[string]string{}, map[string]Workload{}
	for _, claim := range c.Claims {
		if claim.Spec.NodeClassRef.IsEC2NodeClass() && claim.Status.NodeName != "" {
			pools[claim.Status.NodeName] = claim.Labels[v1.LabelNodePool]
		}
	}
	for _, node := range c.Nodes {
		if node.Labels[v1.LabelNodeClass] != "" {
			pools[node.Name] = node.Labels[v1.LabelNodePool]
		}
	}
	for _, pool := range pools {
		workloads[pool] = Workload{Nodes: workloads[pool].Nodes + 1}
	}
	volumes := eligibility.NewLocalVolumes(slices.Values(c.Volumes))
	for _, node := range c.Nodes {
		if pool, ours := pools[node.Name]; ours && volumes.Holds(node, nil) != nil {
			workload := workloads[pool]
			workload.WithLocalVolumes = append(workload.WithLocalVolumes, node.Name)
			workloads[pool] = workload
		}
	}
	budgets := eligibility.NewPDBs(c.Budgets)
	for _, pod := range c.Pods {
		pool, ours := pools[pod.Spec.NodeName]
		if !ours || !model.Movable(pod) {
			continue
		}
		workload := workloads[pool]
		workload.Pods++
		if eligibility.DoNotDisrupt(pod, c.Now) != nil || budgets.Covers(pod) {
			workload.Protected = append(workload.Protected, pod.Namespace+"/"+pod.Name)
		}
		workloads[pool] = workload
	}
	return workloads
}
