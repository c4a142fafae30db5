package awssim

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// The simulator shares its cores with the controller that is being measured, so its own share must stay small.
func BenchmarkDescribe500Instances(b *testing.B) {
	s, err := New(Config{})
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	defer s.lock()()
	r := &request{Sim: s, service: services["ec2"], name: "DescribeInstances", caller: s.admin}
	if _, err := r.runInstances(&ec2.RunInstancesInput{
		MinCount: new(int32(500)), MaxCount: new(int32(500)), InstanceType: types.InstanceTypeM5Large, SubnetId: &s.addNetwork("bench").subnetIDs[0],
		ImageId: &s.parameters["/aws/service/bottlerocket/aws-k8s-1.34/x86_64/latest/image_id"].value,
	}); err != nil {
		b.Fatal(err)
	}
	s.runDue()
	for b.Loop() {
		answer := r.encode(r.describeInstances(&ec2.DescribeInstancesInput{}))
		b.SetBytes(int64(answer.body.Len()))
	}
}
