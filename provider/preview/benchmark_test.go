package preview

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api"
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/snapshot/survey"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// BenchmarkPreview is all that a plan does for a change that replaces 1,000 nodes with 20,000 pods: it reads them from
// a real API server, asks the simulated AWS about the new selector and every instance, and repacks the pods.
func BenchmarkPreview(b *testing.B) {
	const nodes = 1000
	f := newFixture(b, "m5.4xlarge", nodes, 20)
	plane := sandboxtest.StartAPIServer(b)
	kube, err := survey.Connect(plane.Config)
	must(b, err)
	must(b, apiextensionsv1.AddToScheme(kube.Scheme()))
	for _, crd := range api.CRDs() {
		must(b, kube.Create(b.Context(), crd))
	}
	must(b, client.IgnoreAlreadyExists(kube.Create(b.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "default"}})))
	sandboxtest.Eventually(b, time.Minute, "the CRDs", func() error {
		return errors.Join(kube.List(b.Context(), &v1.NodePoolList{}), kube.List(b.Context(), &v1.NodeClaimList{}), kube.List(b.Context(), &awsv1.EC2NodeClassList{}))
	})
	store(b, kube, f.Classes, true)
	store(b, kube, f.Pools, false)
	store(b, kube, f.Claims, true)
	store(b, kube, f.Nodes, false)
	store(b, kube, f.Pods, false)
	edit := f.edit(classText, `spec: {userData: "#!/bin/sh", amiSelectorTerms: [{alias: al2023@`+f.cloud.ReleaseImages()+`}], subnetSelectorTerms: [{id: `+f.subnet("us-east-1a")+`}]}`)

	var reading time.Duration
	spent := cpuSeconds(b)
	for b.Loop() {
		start := time.Now()
		kube, err := survey.Connect(plane.Config)
		must(b, err)
		live, err := survey.Read(b.Context(), kube)
		must(b, err)
		reading += time.Since(start)
		impact, err := Cluster{live, ec2.NewReader(f.cloud.Config, "test")}.EditClass(b.Context(), edit)
		must(b, err)
		if len(impact.Nodes) != nodes || impact.Pods != len(f.Pods) || impact.NewNodes == 0 || len(impact.Stranded) > 0 {
			b.Fatal(impact.Describe(func(field string) string { return field }))
		}
	}
	b.ReportMetric(reading.Seconds()/float64(b.N), "s-reading/op")
	b.ReportMetric((cpuSeconds(b)-spent)/float64(b.N), "s-cpu/op")
}

// cpuSeconds leaves out the API server, and unlike the clock says something on a busy machine.
func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func store[T client.Object](b *testing.B, kube client.Client, objects []T, withStatus bool) {
	var group errgroup.Group
	group.SetLimit(32)
	for _, object := range objects {
		group.Go(func() error {
			created := object.DeepCopyObject().(T)
			if err := kube.Create(b.Context(), created); err != nil || !withStatus {
				return err
			}
			object.SetResourceVersion(created.GetResourceVersion())
			return kube.Status().Update(b.Context(), object)
		})
	}
	must(b, group.Wait())
}
