# One case for each hazard. A change is "FROM TO [KUBERNETES]". "trips" must report the hazard in the cluster "with",
# and "spares" must not. Without "spares", the change is from TO to itself. Where "with" is given, the same change must
# not report it in the cluster "clean", whose default is empty; "unseen" says that a clean cluster cannot rule it out.
skips-beta-migration: {trips: 0.31.4 0.33.0, spares: 0.32.0 0.33.0}
v1-from-too-old: {trips: 0.32.9 1.0.0, spares: 0.33.0 1.0.0}
skips-v1-migration: {trips: 0.37.7 1.1.0, spares: 1.0.0 1.1.0}
alpha-objects-remain: {trips: 0.37.7 1.0.0, with: {provisioners: [{}]}}
v1-without-rollback: {trips: 0.36.2 1.0.11, spares: 0.36.3 1.0.11}
v1-without-stepping-stone: {trips: 0.37.1 1.0.11, spares: 0.37.7 1.0.11}
bad-patch-surplus-nodes: {trips: 0.27.0 0.28.0 1.26, spares: 0.27.0 0.28.0 1.25}
bad-patch-memory-leak: {trips: 0.29.0 0.29.1, spares: 0.29.1 0.29.2}
bad-patch-topology-spread: {trips: 1.8.4 1.8.4, spares: 1.8.3 1.8.5}
bad-patch-shared-cache: {trips: 1.5.0 1.6.4, spares: 1.5.0 1.6.5, with: {ec2nodeclasses: [{}, {}]}, clean: {ec2nodeclasses: [{}]}}
false-unsupported-log: {trips: 1.7.3 1.7.3 1.34, spares: 1.7.3 1.7.4 1.34}
ubuntu-discovery-ends:
  {trips: 0.34.0 0.34.0 1.29, spares: 0.34.0 0.34.0 1.28, with: &ubuntu {ec2nodeclasses: [{spec: {amiFamily: Ubuntu}}]},
   clean: &pinned {ec2nodeclasses: [{spec: {amiFamily: Ubuntu, amiSelectorTerms: [{id: ami-1}]}}]}}
rollback-leaves-machines: {trips: 0.28.1 0.27.6, with: {machines: [{}]}}
rollback-from-beta: {trips: 0.32.0 0.31.3, spares: 0.32.0 0.31.4}
rollback-skips-beta-migration: {trips: 0.33.0 0.31.4, spares: 0.33.0 0.32.9}
rollback-drifts-fleet: {trips: 0.36.0 0.35.3, spares: 0.36.0 0.35.4}
rollback-cannot-read-v1: {trips: 1.0.0 0.37.0, spares: 1.0.0 0.37.1}
rollback-below-stepping-stone: {trips: 1.0.0 0.33.6, spares: 1.0.0 0.33.12}
rollback-loses-v1-fields: {trips: 1.0.11 0.37.7, with: {ec2nodeclasses: [{spec: {kubelet: {maxPods: 9}}}]}, clean: *pinned}
rollback-skips-v1-migration: {trips: 1.1.0 0.37.7, spares: 1.1.0 1.0.9}
rollback-rejects-claims: {trips: 1.1.0 1.0.8, spares: 1.1.0 1.0.9}
rollback-loses-fields:
  {trips: 1.9.0 1.8.5, spares: 1.10.0 1.9.0, with: {nodeclaims: [{spec: {requirements: [{operator: Gte}]}}]},
   clean: {nodeclaims: [{spec: {requirements: [{operator: Gt}]}}]}}
drifted-across-hash-change:
  {trips: 1.12.0 1.11.0, spares: 1.10.0 1.11.0, with: {nodeclaims: [{status: {conditions: [{type: Drifted, status: "True"}]}}]},
   clean: {nodeclaims: [{status: {conditions: [{type: Drifted, status: "False"}, {type: Ready, status: "True"}]}}]}}

conversion-webhook:
  trips: 0.37.7 1.0.0
  unseen: true
  with:
    controller: [{metadata: {namespace: karpenter}}]
    crds: [{spec: {conversion: {webhook: {clientConfig: {service: {namespace: kube-system}}}}}}]
stale-admission-webhooks:
  {trips: 0.37.7 1.0.0, with: {webhooks: [{metadata: {name: validation.webhook.karpenter.sh}}]},
   clean: {webhooks: [{metadata: {name: validation.webhook.karpenter.sh, annotations: {meta.helm.sh/release-name: k}}}]}}
iam-cluster-name-tag: {trips: 0.37.7 1.0.0, unseen: true, with: {actions: [{label: "ec2:CreateTags"}]}}
ubuntu-removed: {trips: 0.37.7 1.0.0, with: *ubuntu, clean: *pinned}
expiry-forceful: {trips: 0.37.7 1.0.0, with: {nodepools: [{}]}, clean: {nodepools: [{spec: {disruption: {expireAfter: Never}}}]}}
drift-always-on:
  {trips: 0.37.7 1.0.0, with: {controller: [{spec: {template: {spec: {containers: [{env: [{name: FEATURE_GATES, value: "A=true,Drift=false"}]}]}}}}]},
   clean: &plain {controller: [{metadata: {namespace: kube-system}, spec: {template: {spec: {containers: [{env: [{name: FEATURE_GATES, value: Drift=true}, {name: ENABLE_ZONAL_SHIFT, value: "false"}]}]}}}}]}}
protection-annotations-removed:
  {trips: 0.37.7 1.0.0, with: {pods: [{metadata: {annotations: {karpenter.sh/do-not-evict: "true"}}}]},
   clean: {pods: [{metadata: {annotations: {karpenter.sh/do-not-evict: "true", karpenter.sh/do-not-disrupt: "true"}}}]}}
disruption-taint-renamed:
  {trips: 0.37.7 1.0.0, with: {pods: [{spec: {tolerations: [{key: karpenter.sh/disruption}]}}]},
   clean: {pods: [{spec: {tolerations: [{key: karpenter.sh/disruption}, {key: karpenter.sh/disrupted}]}}]}}
custom-needs-unregistered-taint:
  {trips: 0.37.7 1.0.0, with: {ec2nodeclasses: [{spec: {amiFamily: Custom}}]},
   clean: {ec2nodeclasses: [{spec: {amiFamily: Custom, userData: "--register-with-taints karpenter.sh/unregistered:NoExecute"}}]}}
al2023-precedence: {trips: 0.37.7 1.0.0, with: {ec2nodeclasses: [{spec: {amiFamily: AL2023}}]}, clean: *ubuntu}
metadata-hop-limit: {trips: 0.37.7 1.0.0, with: *ubuntu, clean: {ec2nodeclasses: [{spec: {metadataOptions: {httpPutResponseHopLimit: 1}}}]}}
public-address-unset: {trips: 0.37.7 1.0.0, with: *ubuntu, clean: {ec2nodeclasses: [{spec: {associatePublicIPAddress: false}}]}}
settings-removed: {trips: 0.37.7 1.0.0, with: {controller: [{spec: {template: {spec: {containers: [{env: [{name: ASSUME_ROLE_ARN}]}]}}}}]}, clean: *plain}
metrics-v1: {trips: 0.37.7 1.0.0}
replicas-need-zones:
  trips: 0.37.7 1.0.0
  with:
    controller: [{spec: {replicas: 2}}]
    nodes: [&a {metadata: {labels: {topology.kubernetes.io/zone: a}}}, {metadata: {labels: {topology.kubernetes.io/zone: b, karpenter.sh/nodepool: p}}}]
  clean: {controller: [{spec: {replicas: 2}}], nodes: [*a, {metadata: {labels: {topology.kubernetes.io/zone: b}}}]}
api-v1: {trips: 0.37.7 1.0.0}
termination-waits: {trips: 0.37.7 1.0.0}
v1beta1-still-stored:
  {trips: 1.0.11 1.1.0, with: {crds: [{spec: {group: karpenter.sh}, status: {storedVersions: [v1beta1, v1]}}]},
   clean: {crds: [{spec: {group: karpenter.sh}, status: {storedVersions: [v1]}}, {spec: {group: example.com}, status: {storedVersions: [v1beta1]}}]}}
kubelet-annotation:
  {trips: 1.0.11 1.6.0, with: {nodepools: [{metadata: {annotations: {compatibility.karpenter.sh/v1beta1-kubelet-conversion: "{}"}}}]}, clean: {nodepools: [{}]}}
ubuntu-annotation: {trips: 1.0.11 1.1.0, with: {ec2nodeclasses: [{metadata: {annotations: {compatibility.karpenter.k8s.aws/v1beta1-ubuntu: amiFamily}}}]}, clean: *pinned}
class-reference-incomplete:
  {trips: 1.0.11 1.1.0, with: {nodeclaims: [{spec: {nodeClassRef: {kind: EC2NodeClass}}}]},
   clean: {nodeclaims: [{spec: {nodeClassRef: {kind: EC2NodeClass, group: karpenter.k8s.aws}}}]}}
bottlerocket-raid:
  {trips: 1.0.11 1.1.0, with: {ec2nodeclasses: [{spec: {instanceStorePolicy: RAID0}, status: {amis: [{name: bottlerocket-aws-k8s-1.30-x86_64-v1.21.1-82691b51}]}}]},
   clean: {ec2nodeclasses: [{spec: {instanceStorePolicy: RAID0, amiSelectorTerms: [{alias: bottlerocket@v1.22.0}]}}]}}
accelerator-names: {trips: 1.0.11 1.1.0, with: {pods: [{spec: {nodeSelector: {karpenter.k8s.aws/instance-accelerator-name: inferentia}}}]}, clean: {pods: [{}]}}
template-tag-removed: {trips: 1.0.11 1.1.0}
operator-metrics-deprecated: {trips: 1.0.11 1.1.0, unseen: true, with: {prometheusrules: [{spec: {expr: operator_status_condition_count}}]}}
metric-reasons-snake-case: {trips: 1.1.1 1.2.0, unseen: true, with: {prometheusrules: [{spec: {expr: karpenter_nodeclaims_disrupted_total}}]}}
reserved-capacity-type:
  {trips: 1.2.0 1.3.0, with: {pods: [{spec: {nodeSelector: {karpenter.sh/capacity-type: on-demand}}}]},
   clean: {pods: [{spec: {nodeSelector: {karpenter.sh/capacity-type: spot}}}]}}
ignored-pods-metric: {trips: 1.2.0 1.3.0, unseen: true, with: {prometheusrules: [{spec: {expr: karpenter_ignored_pod_count}}]}}
dry-run-launches: {trips: 1.2.0 1.3.0}
iam-reservations: {trips: 1.2.0 1.3.0, with: {actions: [{label: "ec2:DescribeCapacityReservations"}]}, clean: &other {actions: [{label: "ec2:CreateTags"}]}}
open-reservations-unused:
  {trips: 1.5.0 1.6.0, with: {reservations: [{label: cr-1}]},
   clean: {reservations: [{label: cr-1}], ec2nodeclasses: [{status: {capacityReservations: [{id: cr-1}]}}]}}
iam-list-profiles: {trips: 1.6.0 1.7.0, with: {actions: [{label: "iam:ListInstanceProfiles"}]}, clean: *other}
profile-path: {trips: 1.6.0 1.7.0, with: {ec2nodeclasses: [{spec: {role: r}}]}, clean: {ec2nodeclasses: [{spec: {instanceProfile: p}}]}}
resource-claims-ignored: {trips: 1.6.0 1.7.0, with: {pods: [{spec: {resourceClaims: [{name: gpu}]}}]}, clean: {pods: [{}]}}
drained-pods-metric: {trips: 1.6.0 1.7.0, unseen: true, with: {prometheusrules: [{spec: {expr: karpenter_pods_pods_drained_total}}]}}
iam-policy-split: {trips: 1.8.5 1.9.0}
reservation-interruption-rule: {trips: 1.9.0 1.10.0, with: {ec2nodeclasses: [{spec: {capacityReservationSelectorTerms: [{id: cr-1}]}}]}, clean: *pinned}
iam-placement-groups: {trips: 1.10.0 1.11.0, with: {actions: [{label: "ec2:DescribePlacementGroups"}]}, clean: *other}
iam-instance-status: {trips: 1.11.0 1.12.0, with: {actions: [{label: "ec2:DescribeInstanceStatus"}]}, clean: *other}
zonal-shift-prerequisites: {trips: 1.11.0 1.12.0, with: {controller: [{spec: {template: {spec: {containers: [{env: [{name: ENABLE_ZONAL_SHIFT, value: "true"}]}]}}}}]}, clean: *plain}
ca-bundle-drift: {trips: 1.11.0 1.12.0}
status-checks-remove-nodes: {trips: 1.12.1 1.13.0, spares: 1.11.0 1.12.1}

repair-voluntary:
  {trips: 1.14.1 1.15.0, with: {controller: [{spec: {template: {spec: {containers: [{env: [{name: FEATURE_GATES, value: NodeRepair=true}]}]}}}}]},
   clean: {controller: [{spec: {template: {spec: {containers: [{env: [{name: FEATURE_GATES, value: NodeRepair=false}]}]}}}}]}}
kubelet-settings-refused:
  trips: 1.14.1 1.15.0
  with: {ec2nodeclasses: [{spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], kubelet: {clusterDNS: [10.0.0.1, 10.0.0.2]}}}]}
  clean:
    ec2nodeclasses:
      - spec: {amiSelectorTerms: [{alias: al2023@latest}], kubelet: {podsPerCore: 2, clusterDNS: [10.0.0.1, 10.0.0.2]}}
      - spec: {amiFamily: AL2, kubelet: {podsPerCore: 2, clusterDNS: [10.0.0.1]}}
kubelet-validated-late: {trips: 1.14.1 1.15.0, with: {ec2nodeclasses: [{spec: {kubelet: {maxPods: 9}}}]}, clean: {ec2nodeclasses: [{spec: {}}]}}
deletion-cost-deprecated:
  {trips: 1.14.1 1.15.0, with: {pods: [{metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: "1"}}}]},
   clean: {pods: [{metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: "1", karpenter.sh/disruption-cost: "1"}}}]}}
metric-labels-1.15: {trips: 1.14.1 1.15.0, unseen: true, with: {prometheusrules: [{spec: {expr: karpenter_nodepool_allowed_disruptions}}]}}
bottlerocket-root-too-small:
  trips: 1.15.0 1.15.0 1.36 1.37
  spares: 1.14.1 1.15.0 1.36
  with: {ec2nodeclasses: [{spec: {amiFamily: Bottlerocket, blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 4Gi}}]}}]}
  clean:
    ec2nodeclasses:
      - spec: {amiFamily: Bottlerocket, blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 6Gi}}, {deviceName: /dev/xvdb, ebs: {volumeSize: 4Gi}}]}
hazards-1.16-unknown: {trips: 1.15.0 1.16.0 1.37}

crds-not-managed:
  {trips: 1.2.0 1.3.0, spares: 1.2.0 1.2.6, with: {crds: [{spec: {group: karpenter.sh}}]},
   clean: {crds: [{spec: {group: karpenter.sh}, metadata: {annotations: {meta.helm.sh/release-name: karpenter-crd}}}]}}
range-operators-rejected:
  {trips: 1.8.5 1.9.0, with: {nodepools: [&gt {spec: {template: {spec: {requirements: [{operator: Gt}]}}}}]},
   clean: {nodepools: [*gt], crds: [{metadata: {name: nodeclaims.karpenter.sh}, spec: {versions: [{schema: {enum: [Gte]}}]}}]}}
capacity-buffer-crd-shared:
  {trips: 1.13.0 1.14.0, with: {crds: [{metadata: {name: capacitybuffers.autoscaling.x-k8s.io}, status: {storedVersions: [v1alpha1]}}]},
   clean: {crds: [{metadata: {name: capacitybuffers.autoscaling.x-k8s.io}, status: {storedVersions: [v1beta1]}}]}}
crds-0.10: {trips: 0.9.0 0.10.0, spares: 0.9.0 0.33.0, with: {}, clean: &current {crds: [
  {metadata: {name: provisioners.karpenter.sh}, spec: {versions: [{schema: {startupTaints: {}, providerRef: {}, consolidation: {}, weight: {}, systemReserved: {}}}]}},
  {metadata: {name: awsnodetemplates.karpenter.k8s.aws}, spec: {versions: [{schema: {amiSelector: {}}}]}},
  {metadata: {name: machines.karpenter.sh}}]}}
crds-0.11: {trips: 0.10.0 0.11.0, with: {}, clean: *current}
crds-0.13: {trips: 0.12.0 0.13.0, with: {}, clean: *current}
crds-0.14: {trips: 0.13.0 0.14.0, with: {}, clean: *current}
crds-0.15: {trips: 0.14.0 0.15.0, with: {}, clean: *current}
crds-0.16: {trips: 0.15.0 0.16.0, with: {}, clean: *current}
crds-0.16.2: {trips: 0.16.1 0.16.2, with: {}, clean: *current}
crds-0.28: {trips: 0.27.0 0.28.1, with: {}, clean: *current}
crds-0.32: {trips: 0.31.4 0.32.0}
crds-0.34: {trips: 0.33.0 0.34.0}
crds-0.37: {trips: 0.36.0 0.37.0}
crds-1.0: {trips: 0.37.0 1.0.0}
crds-1.2: {trips: 1.1.0 1.2.0}
crds-1.3: {trips: 1.2.0 1.3.0}
crds-1.4: {trips: 1.3.0 1.4.0}
crds-1.5: {trips: 1.4.0 1.5.0}
crds-1.6: {trips: 1.5.0 1.6.0}
crds-1.7: {trips: 1.6.0 1.7.0}
crds-1.8: {trips: 1.7.0 1.8.0}
crds-1.9: {trips: 1.8.0 1.9.0}
crds-1.10: {trips: 1.9.0 1.10.0}
crds-1.11: {trips: 1.10.0 1.11.0}
crds-1.13: {trips: 1.12.0 1.13.0}
crds-1.14: {trips: 1.13.0 1.14.0}
crds-1.15: {trips: 1.14.1 1.15.0}

log-fields-changed: {trips: 0.36.9 0.37.0}
price-metric-renamed: {trips: 0.35.0 0.36.0, unseen: true, with: {prometheusrules: [{spec: {expr: karpenter_cloudprovider_instance_type_price_estimate}}]}}
tags-lose-v: {trips: 0.34.0 0.35.0}
disruption-budgets-arrive: {trips: 0.33.0 0.34.0}
chart-pod-defaults: {trips: 0.33.0 0.34.0}
pool-resources-refused:
  {trips: 0.33.0 0.34.0, with: {nodepools: [{spec: {template: {spec: {resources: {requests: {cpu: 1}}}}}}]},
   clean: {nodepools: [{spec: {template: {spec: {resources: {}}}}}]}}
provisioner-label-removed: {trips: 0.32.9 0.33.0, with: {pods: [{spec: {nodeSelector: {karpenter.sh/provisioner-name: a}}}]}, clean: {pods: [{}]}}
iam-tag-spot-requests: {trips: 0.32.9 0.33.0}
namespace-kube-system: {trips: 0.32.9 0.33.0, with: {controller: [{metadata: {namespace: karpenter}}]}, clean: *plain}
webhooks-off: {trips: 0.32.9 0.33.0 1.24, spares: 0.32.9 0.33.0 1.25}
settings-leave-configmap: {trips: 0.32.9 0.33.0}
drift-on-by-default: {trips: 0.32.9 0.33.0}
selector-lists-removed:
  {trips: 0.32.9 0.33.0, with: {ec2nodeclasses: [{spec: {subnetSelectorTerms: [{tags: {Name: "a,b"}}]}}]},
   clean: {ec2nodeclasses: [{spec: {subnetSelectorTerms: [{tags: {Name: a, Team: b}}]}}]}}
api-v1beta1: {trips: 0.31.4 0.32.0}
disruption-taint-arrives: {trips: 0.31.4 0.32.0}
security-context-container: {trips: 0.30.0 0.31.0}
static-drift: {trips: 0.29.2 0.30.0}
selector-ids-exclusive:
  {trips: 0.29.2 0.30.0, with: {awsnodetemplates: [{spec: {subnetSelector: {aws-ids: subnet-1, Name: a}}}]},
   clean: {awsnodetemplates: [{spec: {subnetSelector: {aws-ids: subnet-1}}}]}}
security-context-fixed: {trips: 0.29.2 0.30.0}
service-ports: {trips: 0.28.1 0.29.0}
network-drift: {trips: 0.28.1 0.29.0}
machines-arrive: {trips: 0.27.3 0.28.1}
restricted-tags: {trips: 0.27.3 0.28.1, with: {awsnodetemplates: [{spec: {tags: {karpenter.sh/managed-by: a}}}]}, clean: {awsnodetemplates: [{spec: {tags: {team: a}}}]}}
stale-defaulting-webhook: {trips: 0.27.2 0.27.3, with: {webhooks: [{metadata: {name: defaulting.webhook.karpenter.sh}}]}}
replicas-need-hosts: {trips: 0.26.0 0.27.0}
controller-metrics-renamed: {trips: 0.26.0 0.27.0}
do-not-evict-voluntary: {trips: 0.25.0 0.26.0}
chart-image-and-resources: {trips: 0.25.0 0.26.0}
iam-describe-cluster: {trips: 0.24.0 0.25.0, with: {actions: [{label: "eks:DescribeCluster"}]}, clean: *other}
settings-need-restart: {trips: 0.23.0 0.24.0}
types-unfiltered: {trips: 0.23.0 0.24.0}
needs-policy-v1: {trips: 0.21.0 0.22.0 1.20, spares: 0.21.0 0.22.0 1.21}
categories-unranked: {trips: 0.19.0 0.20.0}
single-binary: {trips: 0.18.0 0.19.0}
native-interruption: {trips: 0.18.0 0.19.0}
bare-pods-evicted: {trips: 0.18.0 0.19.0, with: {pods: [{}]}, clean: {pods: [{metadata: {ownerReferences: [{kind: Job}]}}]}}
consolidation-metrics-removed: {trips: 0.17.0 0.18.0}
chart-in-oci: {trips: 0.16.3 0.17.0}
iam-describe-images: {trips: 0.13.0 0.14.0, with: {actions: [{label: "ec2:DescribeImages"}]}, clean: *other}
launch-defaults: {trips: 0.13.0 0.14.0}
iam-prices: {trips: 0.12.0 0.13.0, with: {actions: [{label: "pricing:GetProducts"}]}, clean: *other}
provisioner-owns-nodes: {trips: 0.11.0 0.12.0}
template-crd-renamed: {trips: 0.10.1 0.13.0, spares: 0.10.0 0.13.0}
extended-resources: {trips: 0.10.0 0.11.0}
chart-cluster-values: {trips: 0.6.1 0.6.2}
