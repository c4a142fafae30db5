package scenario

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// OldestGeneration is the oldest generation of instance types that a Pool allows.
const OldestGeneration = 3

// Pool is a node pool of on-demand amd64 Linux instances.
type Pool struct {
	Name string
	// Categories are the letters that the names of its instance types begin with.
	Categories []string
	// GPU taints the nodes, so that only pods which ask for a GPU run there.
	GPU        bool
	Disruption v1.Disruption
}

// NodePool returns the pool as an object.
func (p Pool) NodePool() *v1.NodePool {
	in := func(key string, values ...string) v1.Requirement {
		return v1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: slices.Clone(values)}
	}
	pool := &v1.NodePool{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: "NodePool"},
		ObjectMeta: metav1.ObjectMeta{Name: p.Name},
	}
	p.Disruption.DeepCopyInto(&pool.Spec.Disruption)
	spec := &pool.Spec.Template.Spec
	spec.NodeClassRef = v1.NodeClassReference{Group: awsv1.GroupVersion.Group, Kind: "EC2NodeClass", Name: "default"}
	spec.Requirements = []v1.Requirement{
		in(corev1.LabelArchStable, "amd64"),
		in(corev1.LabelOSStable, "linux"),
		in("karpenter.sh/capacity-type", "on-demand"),
		in("karpenter.k8s.aws/instance-category", p.Categories...),
		{Key: "karpenter.k8s.aws/instance-generation", Operator: corev1.NodeSelectorOpGt, Values: []string{strconv.Itoa(OldestGeneration - 1)}},
	}
	if p.GPU {
		spec.Taints = []corev1.Taint{{Key: ResourceGPU, Effect: corev1.TaintEffectNoSchedule}}
	}
	return pool
}

// nodeClass finds the network and the role of a sandbox with the default name.
func nodeClass() *awsv1.EC2NodeClass {
	discovery := func() map[string]string { return map[string]string{"karpenter.sh/discovery": "sandbox"} }
	return &awsv1.EC2NodeClass{
		TypeMeta:   metav1.TypeMeta{APIVersion: awsv1.GroupVersion.String(), Kind: "EC2NodeClass"},
		ObjectMeta: metav1.ObjectMeta{Name: "default"},
		Spec: awsv1.EC2NodeClassSpec{
			Role:                       "KarpenterNodeRole-sandbox",
			AMISelectorTerms:           []awsv1.AMISelectorTerm{{Alias: "al2023@latest"}},
			SubnetSelectorTerms:        []awsv1.SubnetSelectorTerm{{Tags: discovery()}},
			SecurityGroupSelectorTerms: []awsv1.SecurityGroupSelectorTerm{{Tags: discovery()}},
		},
	}
}
