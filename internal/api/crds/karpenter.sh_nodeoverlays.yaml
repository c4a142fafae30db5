# Code generated from the Go types by go generate. DO NOT EDIT.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeoverlays.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodeOverlay
    listKind: NodeOverlayList
    plural: nodeoverlays
    shortNames:
    - overlays
    singular: nodeoverlay
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeOverlay changes the price of instance types, or adds resources to them, in Joiner's decisions.
          It does not change the machines.
        properties:
          apiVersion:
            description: The group and version of this object's schema.
            type: string
          kind:
            description: NodeOverlay.
            type: string
          metadata:
            type: object
          spec:
            description: NodeOverlaySpec says what changes, and for which machines.
            properties:
              capacity:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Extended resources that the nodes will turn out to have.
                type: object
                x-kubernetes-validations:
                - message: an overlay adds extended resources only, never cpu, memory,
                    ephemeral-storage or pods
                  rule: '![''pods'', ''ephemeral-storage'', ''memory'', ''cpu''].exists(name,
                    name in self)'
              price:
                description: The price to assume, in dollars an hour.
                pattern: ^\d+(\.\d+)?$
                type: string
              priceAdjustment:
                description: A signed change to the price, in dollars an hour (+0.05)
                  or as a percentage (-20%).
                pattern: ^(([+-]{1}(\d*\.?\d+))|(\+{1}\d*\.?\d+%)|(^(-\d{1,2}(\.\d+)?%)$)|(-100%))$
                type: string
              requirements:
                description: Selects by the labels of instance types, offerings and
                  pools. An empty list selects everything.
                items:
                  description: Requirement selects by one label.
                  properties:
                    key:
                      description: The label that is tested.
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
                          || self in [''karpenter.k8s.aws/instance-accelerator-count'',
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
                          ''karpenter.k8s.aws/instance-size'', ''karpenter.k8s.aws/ec2nodeclass'']'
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
                - message: NotIn needs at least one value
                  rule: self.all(r, r.operator != 'NotIn' || has(r.values) && size(r.values)
                    > 0)
                - message: In needs at least one value
                  rule: self.all(r, r.operator != 'In' || has(r.values) && size(r.values)
                    > 0)
                - message: Gt, Lt, Gte and Lte take exactly one whole number, 0 or
                    more
                  rule: self.all(r, !(r.operator in ['Gt', 'Lt', 'Gte', 'Lte']) ||
                    has(r.values) && size(r.values) == 1 && 0 <= int(r.values[0]))
              weight:
                description: Where overlays change the same thing, the heaviest wins.
                  One without a weight is the lightest.
                format: int32
                maximum: 10000
                minimum: 1
                type: integer
            required:
            - requirements
            type: object
            x-kubernetes-validations:
            - message: set price or priceAdjustment, not both
              rule: '!(has(self.priceAdjustment) && has(self.price))'
          status:
            description: NodeOverlayStatus is what the controller made of an overlay.
            properties:
              conditions:
                description: Whether the overlay is in effect, and if not, why.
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
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
