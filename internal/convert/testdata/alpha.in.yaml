apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata:
  name: gpu
spec:
  weight: 10
  labels:
    team: ml # for billing
  requirements:
    # Only these have the right driver.
    - key: karpenter.k8s.aws/instance-family
      operator: In
      values: [g5, g6]
  taints:
    - key: nvidia.com/gpu
      effect: NoSchedule
  kubeletConfiguration:
    containerRuntime: containerd
    maxPods: 30
  limits:
    # Eight nodes.
    resources:
      nvidia.com/gpu: 8 # the quota
  ttlSecondsAfterEmpty: 300 # models load slowly
  ttlSecondsUntilExpired: 2592000
  providerRef:
    name: ubuntu
---
apiVersion: karpenter.k8s.aws/v1alpha1
kind: AWSNodeTemplate
metadata:
  name: ubuntu
spec:
  amiFamily: Ubuntu
  instanceProfile: gpu-nodes
  amiSelector:
    aws::name: "ubuntu-eks/*" # any release
    aws::owners: "099720109477"
  subnetSelector:
    aws-ids: subnet-1, subnet-2 # private
  securityGroupSelector:
    karpenter.sh/discovery: prod # as tagged by the VPC module
---
# Dumped from a cluster, with its AWS settings inline.
apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata:
  annotations:
    karpenter.sh/provisioner-hash: "123"
  name: default
  resourceVersion: "42"
spec:
  consolidation:
    enabled: true # saves a third
  provider:
    apiVersion: extensions.karpenter.sh/v1alpha1
    kind: AWS
    securityGroupSelector:
      Name: nodes
    subnetSelector:
      Name: "*private*"
status:
  resources:
    cpu: "4"
