# Three pools share a class. Two agree on kubelet settings, in different words.
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata:
  name: batch
spec:
  disruption:
    # Jobs cannot resume.
    consolidateAfter: Never
    expireAfter: 168h   # weekly patches

  template:
    metadata:
      annotations:
        karpenter.sh/do-not-consolidate: "true"
    spec:
      nodeClassRef: {name: shared} # see below
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      # Jobs are small.
      kubelet:
        maxPods: 200 # needs prefix delegation
        kubeReserved:
          cpu: 1
---
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: reports}
spec:
    template:
        spec:
            kubelet:
                # As for batch.
                kubeReserved: {cpu: 1000m}
                maxPods: 200
            nodeClassRef:
                apiVersion: karpenter.k8s.aws/v1beta1
                kind: EC2NodeClass
                name: shared
            requirements: []
---
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata:
  name: web
spec:
  template:
    spec:
      nodeClassRef:
        name: shared
      requirements: []
  disruption:
    consolidationPolicy: WhenUnderutilized # the default
    budgets:
      - nodes: "5%"

# The class.
---
apiVersion: karpenter.k8s.aws/v1beta1
kind: EC2NodeClass
metadata:
  name: shared
spec:
  amiFamily: AL2 # for now
  role: 'KarpenterNodeRole-${CLUSTER_NAME}'

  subnetSelectorTerms: &discovery
    - tags:
        karpenter.sh/discovery: ${CLUSTER_NAME}
  securityGroupSelectorTerms: *discovery
  userData: |
    #!/bin/bash  
    # Not a YAML comment.

    echo "${HOSTNAME}" 🙂
