# Code generated from the Go types by go generate. DO NOT EDIT.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeclaims.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodeClaim
    listKind: NodeClaimList
    plural: nodeclaims
    singular: nodeclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.node\.kubernetes\.io/instance-type
      name: Type
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/capacity-type
      name: Capacity
      type: string
    - jsonPath: .metadata.labels.topology\.kubernetes\.io/zone
      name: Zone
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.imageID
      name: ImageID
      priority: 1
      type: string
    - jsonPath: .status.providerID
      name: ID
      priority: 1
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/nodepool
      name: NodePool
      priority: 1
      type: string
    - jsonPath: .spec.nodeClassRef.name
      name: NodeClass
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: NodeClaim asks for one machine, and follows it from launch to
          termination.
        properties:
          apiVersion:
            description: The group and version of this object's schema.
            type: string
          kind:
            description: NodeClaim.
            type: string
          metadata:
            type: object
          spec:
            description: NodeClaimSpec is fixed when the claim is created.
            properties:
              expireAfter:
                default: 720h
                description: The age at which the node is removed, or Never.
                pattern: ^(([0-9]+(s|m|h))+|Never)$
                type: string
              nodeClassRef:
                description: The class that supplies image, network and role.
                properties:
                  group:
                    description: 'The class''s API group, without a version: karpenter.k8s.aws.'
                    pattern: ^[^/]*$
                    type: string
                    x-kubernetes-validations:
                    - message: give the class's API group, karpenter.k8s.aws
                      rule: size(self) > 0
                  kind:
                    description: 'The class''s kind: EC2NodeClass.'
                    type: string
                    x-kubernetes-validations:
                    - message: give the class's kind, EC2NodeClass
                      rule: size(self) > 0
                  name:
                    description: The class's name.
                    type: string
                    x-kubernetes-validations:
                    - message: give the class's name
                      rule: size(self) > 0
                required:
                - group
                - kind
                - name
                type: object
              requirements:
                description: Constraints on the node's labels, all of which must hold.
                items:
                  description: Requirement narrows the values that one node label
                    may take.
                  properties:
                    key:
                      description: The label that is constrained.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                      x-kubernetes-validations:
                      - message: kubernetes.io/hostname is set by the node itself;
                          remove it
                        rule: self != 'kubernetes.io/hostname'
                      - message: the domain karpenter.sh is reserved, and this is
                          not one of its labels that can be used here; check the spelling,
                          or use a domain of your own
                        rule: '!self.matches(''^[^/]*karpenter[.]sh(/|$)'') || self
                          in [''karpenter.sh/capacity-type'', ''karpenter.sh/nodepool'']'
                      - message: the domain karpenter.k8s.aws is reserved, and this
                          is not one of its labels that can be used here; check the
                          spelling, or use a domain of your own
                        rule: '!self.matches(''^[^/]*karpenter[.]k8s[.]aws(/|$)'')
                          || self in [''karpenter.k8s.aws/capacity-reservation-id'',
                          ''karpenter.k8s.aws/capacity-reservation-interruptible'',
                          ''karpenter.k8s.aws/capacity-reservation-type'', ''karpenter.k8s.aws/instance-accelerator-count'',
                          ''karpenter.k8s.aws/instance-accelerator-manufacturer'',
                          ''karpenter.k8s.aws/instance-accelerator-name'', ''karpenter.k8s.aws/instance-capability-flex'',
                          ''karpenter.k8s.aws/instance-category'', ''karpenter.k8s.aws/instance-cpu'',
                          ''karpenter.k8s.aws/instance-cpu-manufacturer'', ''karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz'',
                          ''karpenter.k8s.aws/instance-ebs-bandwidth'', ''karpenter.k8s.aws/instance-encryption-in-transit-supported'',
                          ''karpenter.k8s.aws/instance-family'', ''karpenter.k8s.aws/instance-generation'',
                          ''karpenter.k8s.aws/instance-gpu-count'', ''karpenter.k8s.aws/instance-gpu-manufacturer'',
                          ''karpenter.k8s.aws/instance-gpu-memory'', ''karpenter.k8s.aws/instance-gpu-name'',
                          ''karpenter.k8s.aws/instance-hypervisor'', ''karpenter.k8s.aws/instance-local-nvme'',
                          ''karpenter.k8s.aws/instance-memory'', ''karpenter.k8s.aws/instance-network-bandwidth'',
                          ''karpenter.k8s.aws/instance-size'', ''karpenter.k8s.aws/instance-tenancy'',
                          ''karpenter.k8s.aws/placement-group-id'', ''karpenter.k8s.aws/placement-group-partition'',
                          ''karpenter.k8s.aws/ec2nodeclass'']'
                    minValues:
                      description: The fewest different values of the label that a
                        launch must be able to choose from.
                      maximum: 50
                      minimum: 1
                      type: integer
                    operator:
                      description: How the label is compared with the values.
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                      type: string
                    values:
                      description: A set for In and NotIn; one whole number for Gt,
                        Lt, Gte and Lte.
                      items:
                        type: string
                      maxLength: 63
                      pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - key
                  - operator
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: In needs at least one value
                  rule: self.all(r, r.operator != 'In' || has(r.values) && size(r.values)
                    > 0)
                - message: Gt, Lt, Gte and Lte take exactly one whole number, 0 or
                    more
                  rule: self.all(r, !(r.operator in ['Gt', 'Lt', 'Gte', 'Lte']) ||
                    has(r.values) && size(r.values) == 1 && 0 <= int(r.values[0]))
                - message: with In, list at least as many values as minValues
                  rule: self.all(r, !has(r.minValues) || r.operator != 'In' || has(r.values)
                    && r.minValues <= size(r.values))
              resources:
                description: The room that the node must have.
                properties:
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: The least that must be allocatable, by resource.
                    type: object
                type: object
              startupTaints:
                description: Taints that must be lifted before the node counts as
                  initialized.
                items:
                  description: A taint on the node.
                  properties:
                    effect:
                      description: What happens to pods that do not tolerate it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's name.
                      minLength: 1
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                    timeAdded:
                      description: When it was put on the node.
                      format: date-time
                      type: string
                    value:
                      description: The taint's value, if it has one.
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              taints:
                description: Taints that the node keeps.
                items:
                  description: A taint on the node.
                  properties:
                    effect:
                      description: What happens to pods that do not tolerate it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's name.
                      minLength: 1
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                    timeAdded:
                      description: When it was put on the node.
                      format: date-time
                      type: string
                    value:
                      description: The taint's value, if it has one.
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              terminationGracePeriod:
                description: The longest that a drain may take before remaining pods
                  are deleted. Without it a drain can wait for ever.
                pattern: ^([0-9]+(s|m|h))+$
                type: string
            required:
            - nodeClassRef
            - requirements
            type: object
            x-kubernetes-validations:
            - message: a claim's spec cannot change; delete the claim to have its
                node replaced
              rule: oldSelf == self
          status:
            description: NodeClaimStatus is what the controller has observed of the
              machine.
            properties:
              allocatable:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The part of the capacity that is left for pods.
                type: object
              capacity:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The machine's predicted resources.
                type: object
              conditions:
                description: How far the machine has come, and whether it is due to
                  go.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: The cause, as a stable word for programs.
                      maxLength: 1024
                      pattern: ^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?|)$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect's name.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              imageID:
                description: The AMI that the instance booted from.
                type: string
              lastPodEventTime:
                description: When a pod last arrived on the node or left it.
                format: date-time
                type: string
              nodeName:
                description: The Node, once it has joined.
                type: string
              providerID:
                description: The instance, as aws:///ZONE/ID.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
