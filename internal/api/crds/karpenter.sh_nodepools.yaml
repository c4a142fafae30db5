# Code generated from the Go types by go generate. DO NOT EDIT.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.nodeClassRef.name
      name: NodeClass
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="RolloutHealthy")].message
      name: Rollout
      type: string
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    - jsonPath: .status.resources.cpu
      name: CPU
      priority: 1
      type: string
    - jsonPath: .status.resources.memory
      name: Memory
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: 'NodePool describes a family of nodes: what may be launched,
          how much of it, and when it may go.'
        properties:
          apiVersion:
            description: The group and version of this object's schema.
            type: string
          kind:
            description: NodePool.
            type: string
          metadata:
            type: object
          spec:
            description: NodePoolSpec is what the pool's owner asks for.
            properties:
              disruption:
                default:
                  consolidateAfter: 0s
                description: When, and how many at a time, nodes may be removed or
                  replaced by choice.
                properties:
                  budgets:
                    default:
                    - nodes: 10%
                    description: Caps on how many nodes are disrupted at once. The
                      strictest active one applies.
                    items:
                      description: Budget caps concurrent disruption, always or in
                        a recurring window.
                      properties:
                        duration:
                          description: How long the window stays open, in hours and
                            minutes.
                          pattern: ^((([0-9]+(h|m))|([0-9]+h[0-9]+m))(0s)?)$
                          type: string
                        nodes:
                          default: 10%
                          description: A number of nodes, or a percentage of the pool's.
                          pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                          type: string
                        reasons:
                          description: The reasons that the cap covers; all of them
                            when left out.
                          items:
                            description: DisruptionReason is why a node is removed
                              by choice.
                            enum:
                            - Underutilized
                            - Empty
                            - Drifted
                            - Unhealthy
                            type: string
                          maxItems: 50
                          type: array
                          x-kubernetes-list-type: set
                        schedule:
                          description: When the window opens, as a cron expression
                            in UTC.
                          pattern: ^(@(annually|yearly|monthly|weekly|daily|midnight|hourly))|((.+)\s(.+)\s(.+)\s(.+)\s(.+))$
                          type: string
                      required:
                      - nodes
                      type: object
                    maxItems: 50
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: a budget takes schedule and duration together, or neither
                      rule: '!self.exists(b, has(b.duration) != has(b.schedule))'
                  consolidateAfter:
                    description: How long a node's pods must stay unchanged before
                      it may be consolidated, or Never.
                    pattern: ^(([0-9]+(s|m|h))+|Never)$
                    type: string
                  consolidationPolicy:
                    default: WhenEmptyOrUnderutilized
                    description: 'Which nodes consolidation may take: only empty ones,
                      any that save money, or those whose saving outweighs the evictions.'
                    enum:
                    - WhenEmpty
                    - WhenEmptyOrUnderutilized
                    - Balanced
                    type: string
                required:
                - consolidateAfter
                type: object
              limits:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Ceilings on the summed capacity of the pool's nodes,
                  by resource. The key nodes caps their number.
                type: object
              replicas:
                description: 'Makes the pool static: it keeps this many nodes whatever
                  pods exist, and is never consolidated.'
                format: int64
                minimum: 0
                type: integer
              template:
                description: What each node of the pool looks like.
                properties:
                  metadata:
                    description: Labels and annotations for each claim and its node.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations that every node gets.
                        type: object
                        x-kubernetes-map-type: granular
                      labels:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                          type: string
                        description: Labels that every node gets, and that pods can
                          select.
                        maxProperties: 100
                        type: object
                        x-kubernetes-map-type: atomic
                        x-kubernetes-validations:
                        - message: kubernetes.io/hostname is set by the node itself;
                            remove it
                          rule: self.all(key, key != 'kubernetes.io/hostname')
                        - message: the domain karpenter.sh is reserved, and this is
                            not one of its labels that can be used here; check the
                            spelling, or use a domain of your own
                          rule: self.all(key, !key.matches('^[^/]*karpenter[.]sh(/|$)')
                            || key in ['karpenter.sh/capacity-type'])
                        - message: the domain karpenter.k8s.aws is reserved, and this
                            is not one of its labels that can be used here; check
                            the spelling, or use a domain of your own
                          rule: self.all(key, !key.matches('^[^/]*karpenter[.]k8s[.]aws(/|$)')
                            || key in ['karpenter.k8s.aws/capacity-reservation-id',
                            'karpenter.k8s.aws/capacity-reservation-interruptible',
                            'karpenter.k8s.aws/capacity-reservation-type', 'karpenter.k8s.aws/instance-accelerator-count',
                            'karpenter.k8s.aws/instance-accelerator-manufacturer',
                            'karpenter.k8s.aws/instance-accelerator-name', 'karpenter.k8s.aws/instance-capability-flex',
                            'karpenter.k8s.aws/instance-category', 'karpenter.k8s.aws/instance-cpu',
                            'karpenter.k8s.aws/instance-cpu-manufacturer', 'karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz',
                            'karpenter.k8s.aws/instance-ebs-bandwidth', 'karpenter.k8s.aws/instance-encryption-in-transit-supported',
                            'karpenter.k8s.aws/instance-family', 'karpenter.k8s.aws/instance-generation',
                            'karpenter.k8s.aws/instance-gpu-count', 'karpenter.k8s.aws/instance-gpu-manufacturer',
                            'karpenter.k8s.aws/instance-gpu-memory', 'karpenter.k8s.aws/instance-gpu-name',
                            'karpenter.k8s.aws/instance-hypervisor', 'karpenter.k8s.aws/instance-local-nvme',
                            'karpenter.k8s.aws/instance-memory', 'karpenter.k8s.aws/instance-network-bandwidth',
                            'karpenter.k8s.aws/instance-size', 'karpenter.k8s.aws/instance-tenancy',
                            'karpenter.k8s.aws/placement-group-id', 'karpenter.k8s.aws/placement-group-partition',
                            'karpenter.k8s.aws/ec2nodeclass'])
                    type: object
                  spec:
                    description: The machine and its lifetime.
                    properties:
                      expireAfter:
                        default: 720h
                        description: The age at which a node is removed, or Never.
                        pattern: ^(([0-9]+(s|m|h))+|Never)$
                        type: string
                      nodeClassRef:
                        description: The class that supplies image, network and role.
                        properties:
                          group:
                            description: 'The class''s API group, without a version:
                              karpenter.k8s.aws.'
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
                        x-kubernetes-validations:
                        - message: the class's group cannot change; create another
                            pool
                          rule: oldSelf.group == self.group
                        - message: the class's kind cannot change; create another
                            pool
                          rule: oldSelf.kind == self.kind
                      requirements:
                        description: Constraints on the nodes' labels, all of which
                          must hold.
                        items:
                          description: Requirement narrows the values that one node
                            label may take.
                          properties:
                            key:
                              description: The label that is constrained.
                              maxLength: 316
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                              type: string
                              x-kubernetes-validations:
                              - message: kubernetes.io/hostname is set by the node
                                  itself; remove it
                                rule: self != 'kubernetes.io/hostname'
                              - message: the domain karpenter.sh is reserved, and
                                  this is not one of its labels that can be used here;
                                  check the spelling, or use a domain of your own
                                rule: '!self.matches(''^[^/]*karpenter[.]sh(/|$)'')
                                  || self in [''karpenter.sh/capacity-type'']'
                              - message: the domain karpenter.k8s.aws is reserved,
                                  and this is not one of its labels that can be used
                                  here; check the spelling, or use a domain of your
                                  own
                                rule: '!self.matches(''^[^/]*karpenter[.]k8s[.]aws(/|$)'')
                                  || self in [''karpenter.k8s.aws/capacity-reservation-id'',
                                  ''karpenter.k8s.aws/capacity-reservation-interruptible'',
                                  ''karpenter.k8s.aws/capacity-reservation-type'',
                                  ''karpenter.k8s.aws/instance-accelerator-count'',
                                  ''karpenter.k8s.aws/instance-accelerator-manufacturer'',
                                  ''karpenter.k8s.aws/instance-accelerator-name'',
                                  ''karpenter.k8s.aws/instance-capability-flex'',
                                  ''karpenter.k8s.aws/instance-category'', ''karpenter.k8s.aws/instance-cpu'',
                                  ''karpenter.k8s.aws/instance-cpu-manufacturer'',
                                  ''karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz'',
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
                              description: The fewest different values of the label
                                that a launch must be able to choose from.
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
                              description: A set for In and NotIn; one whole number
                                for Gt, Lt, Gte and Lte.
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
                          rule: self.all(r, r.operator != 'In' || has(r.values) &&
                            size(r.values) > 0)
                        - message: Gt, Lt, Gte and Lte take exactly one whole number,
                            0 or more
                          rule: self.all(r, !(r.operator in ['Gt', 'Lt', 'Gte', 'Lte'])
                            || has(r.values) && size(r.values) == 1 && 0 <= int(r.values[0]))
                        - message: with In, list at least as many values as minValues
                          rule: self.all(r, !has(r.minValues) || r.operator != 'In'
                            || has(r.values) && r.minValues <= size(r.values))
                      startupTaints:
                        description: Taints that a node boots with and that some agent
                          then lifts. Pods need not tolerate them.
                        items:
                          description: A taint on the node.
                          properties:
                            effect:
                              description: What happens to pods that do not tolerate
                                it.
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
                        description: Taints that a pod must tolerate to be given one
                          of these nodes.
                        items:
                          description: A taint on the node.
                          properties:
                            effect:
                              description: What happens to pods that do not tolerate
                                it.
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
                        description: The longest that a drain may take before remaining
                          pods are deleted. Without it a drain can wait for ever.
                        pattern: ^([0-9]+(s|m|h))+$
                        type: string
                    required:
                    - nodeClassRef
                    - requirements
                    type: object
                required:
                - spec
                type: object
              weight:
                description: Heavier pools are tried first. A pool without a weight
                  comes last.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
            required:
            - template
            type: object
            x-kubernetes-validations:
            - message: replicas cannot be added to a pool or taken from it; create
                another pool
              rule: 'has(oldSelf.replicas) ? has(self.replicas) : !has(self.replicas)'
            - message: a pool with replicas can limit nodes and nothing else
              rule: 'has(self.replicas) && has(self.limits) ? size(self.limits) ==
                (''nodes'' in self.limits ? 1 : 0) : true'
            - message: a pool with replicas takes no weight
              rule: '!(has(self.weight) && has(self.replicas))'
          status:
            description: NodePoolStatus is what the controller has observed of a pool.
            properties:
              conditions:
                description: Whether the pool can launch, and if not, why.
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
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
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
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeClassObservedGeneration:
                description: The generation of the class that registration health
                  refers to.
                format: int64
                type: integer
              nodes:
                default: 0
                description: How many nodes the pool has.
                format: int64
                type: integer
              resources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The summed capacity of the nodes that are not being removed.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.nodes
      status: {}
