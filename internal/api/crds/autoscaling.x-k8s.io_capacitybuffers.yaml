# Code generated from the Go types by go generate. DO NOT EDIT.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names:
    categories:
    - autoscaling
    kind: CapacityBuffer
    listKind: CapacityBufferList
    plural: capacitybuffers
    shortNames:
    - cb
    singular: capacitybuffer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provisioningStrategy
      name: Strategy
      type: string
    - jsonPath: .status.podTemplateRef.name
      name: PodTemplate
      type: string
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[*].type
      name: ConditionsType
      type: string
    - jsonPath: .status.conditions[*].status
      name: ConditionsStatus
      type: string
    - jsonPath: .status.conditions[*].reason
      name: ConditionsReason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: CapacityBuffer keeps room for a number of pods of one shape,
          so that real ones start without waiting for a node.
        properties:
          apiVersion:
            description: The group and version of this object's schema.
            type: string
          kind:
            description: CapacityBuffer.
            type: string
          metadata:
            type: object
          spec:
            description: CapacityBufferSpec gives the shape of the pods and their
              number.
            properties:
              limits:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Ceilings on the summed requests. On their own, they make
                  the buffer as large as fits.
                type: object
              percentage:
                description: The room as a share of the workload's replicas, rounded
                  up.
                format: int32
                minimum: 0
                type: integer
              podTemplateRef:
                description: A PodTemplate in this namespace that gives the shape.
                properties:
                  name:
                    description: The object's name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                default: buffer.x-k8s.io/active-capacity
                description: How the room is kept. Joiner always keeps it on running
                  nodes.
                type: string
              replicas:
                description: How many pods to keep room for. With percentage, the
                  larger result applies.
                format: int32
                minimum: 0
                type: integer
              scalableRef:
                description: A workload in this namespace whose template gives the
                  shape.
                properties:
                  apiGroup:
                    description: 'The workload''s API group: apps.'
                    type: string
                  kind:
                    description: Deployment, StatefulSet or ReplicaSet.
                    minLength: 1
                    type: string
                  name:
                    description: The workload's name.
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - message: podTemplateRef needs replicas or limits to size the buffer
              rule: 'has(self.podTemplateRef) ? has(self.limits) || has(self.replicas)
                : true'
            - message: take the shape from podTemplateRef or from scalableRef, not
                both
              rule: '!has(self.scalableRef) || !has(self.podTemplateRef)'
          status:
            description: CapacityBufferStatus is what the controller made of a buffer.
            properties:
              conditions:
                description: Whether the buffer was understood, and whether its room
                  exists.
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
              podTemplateGeneration:
                description: The generation of the PodTemplate that was read.
                format: int64
                type: integer
              podTemplateRef:
                description: The PodTemplate in use.
                properties:
                  name:
                    description: The object's name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                description: The strategy of the spec.
                type: string
              replicas:
                description: How many pods room is kept for.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
