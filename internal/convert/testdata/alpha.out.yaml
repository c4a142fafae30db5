apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  template:
    metadata:
      labels:
        team: ml # for billing
    spec:
      requirements:
        # Only these have the right driver.
        - key: karpenter.k8s.aws/instance-family
          operator: In
          values: [g5, g6]
        - key: kubernetes.io/os
          operator: In
          values: ["linux"]
        - key: kubernetes.io/arch
          operator: In
          values: ["amd64"]
        - key: karpenter.sh/capacity-type
          operator: In
          values: ["on-demand"]
      taints:
        - key: nvidia.com/gpu
          effect: NoSchedule
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: ubuntu
      expireAfter: 720h
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 5m # models load slowly
  weight: 10
  # Eight nodes.
  limits:
    nvidia.com/gpu: 8 # the quota
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: ubuntu
spec:
  amiFamily: AL2
  instanceProfile: gpu-nodes
  # any release
  amiSelectorTerms:
    - name: "ubuntu-eks/*"
      owner: "099720109477"
  # private
  subnetSelectorTerms:
    - id: subnet-1
    - id: subnet-2
  securityGroupSelectorTerms:
    - tags:
        karpenter.sh/discovery: prod # as tagged by the VPC module
  blockDeviceMappings:
    - deviceName: /dev/sda1
      rootVolume: true
      ebs:
        encrypted: true
        volumeSize: 20Gi
        volumeType: gp3
  metadataOptions:
    httpPutResponseHopLimit: 2
  kubelet:
    maxPods: 30
---
# Dumped from a cluster, with its AWS settings inline.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
spec:
  template:
    spec:
      requirements:
        - key: kubernetes.io/os
          operator: In
          values: ["linux"]
        - key: kubernetes.io/arch
          operator: In
          values: ["amd64"]
        - key: karpenter.sh/capacity-type
          operator: In
          values: ["on-demand"]
        - key: karpenter.k8s.aws/instance-category
          operator: In
          values: ["c", "m", "r"]
        - key: karpenter.k8s.aws/instance-generation
          operator: Gt
          values: ["2"]
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: default
      expireAfter: Never
  disruption:
    # saves a third
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 0s
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  amiSelectorTerms:
    - alias: al2@latest
  role: KarpenterNodeRole-${CLUSTER_NAME}
  securityGroupSelectorTerms:
    - tags:
        Name: nodes
  subnetSelectorTerms:
    - tags:
        Name: "*private*"
  metadataOptions:
    httpPutResponseHopLimit: 2
