# Three pools share a class. Two agree on kubelet settings, in different words.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: batch
spec:
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    # Jobs cannot resume.
    consolidateAfter: Never

  template:
    metadata:
      annotations:
        karpenter.sh/do-not-disrupt: "true"
    spec:
      nodeClassRef: # see below
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: shared-batch
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      expireAfter: 168h   # weekly patches
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: reports}
spec:
    template:
        spec:
            nodeClassRef:
                group: karpenter.k8s.aws
                kind: EC2NodeClass
                name: shared-batch
            requirements: []
            # As for batch.
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: web
spec:
  template:
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: shared
      requirements: []
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized # the default
    consolidateAfter: 0s
    budgets:
      - nodes: "5%"

# The class.
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: shared
spec:
  amiSelectorTerms: # for now
  - alias: al2@latest
  role: 'KarpenterNodeRole-${CLUSTER_NAME}'

  subnetSelectorTerms: &discovery
    - tags:
        karpenter.sh/discovery: ${CLUSTER_NAME}
  securityGroupSelectorTerms: *discovery
  metadataOptions:
    httpPutResponseHopLimit: 2
  userData: |
    #!/bin/bash  
    # Not a YAML comment.

    echo "${HOSTNAME}" 🙂
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: shared-batch
spec:
  amiSelectorTerms: # for now
  - alias: al2@latest
  role: 'KarpenterNodeRole-${CLUSTER_NAME}'

  subnetSelectorTerms: &discovery
    - tags:
        karpenter.sh/discovery: ${CLUSTER_NAME}
  securityGroupSelectorTerms: *discovery
  metadataOptions:
    httpPutResponseHopLimit: 2
  # Jobs are small.
  kubelet:
    maxPods: 200 # needs prefix delegation
    kubeReserved:
      cpu: "1"
  userData: |
    #!/bin/bash  
    # Not a YAML comment.

    echo "${HOSTNAME}" 🙂
