# Prometheus alerting rules for Joiner. They expect the scrape job "joiner", which the ServiceMonitor gives.
groups:
  - name: joiner
    rules:
      - alert: JoinerDown
        expr: absent(joiner_observe_mode{job="joiner"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of Joiner is running or reachable, so pending pods get no nodes and interrupted nodes are not drained.
          description: Existing nodes keep running. Run kubectl describe pod -A -l app.kubernetes.io/name=joiner to see why.
      - alert: JoinerHasNoLeader
        expr: count(joiner_observe_mode{job="joiner"} == 0) unless count(karpenter_cluster_state_node_count{job="joiner"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of Joiner is the leader, so pending pods get no nodes and interrupted nodes are not drained.
          description: Run kubectl get lease -A to see who holds karpenter-leader-election, and read each replica's /readyz/cluster.
      - alert: JoinerOnlyObserves
        expr: max(joiner_observe_mode{job="joiner"}) == 1
        for: 24h
        labels: { severity: info }
        annotations:
          summary: Joiner has been in observe mode for a day, so it launches and drains no node.
          description: This is expected beside Karpenter. Otherwise pending pods get no nodes until you set mode = "active" and apply.
      - alert: JoinerKeepsFailing
        expr: |
          sum by (controller) (rate(joiner_round_errors_total{job="joiner"}[5m])) > 0
          or sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="joiner"}[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Joiner's {{ $labels.controller }} has been failing for 15 minutes, so nodes may not be launched or removed.
          description: Search the leader's log for errors that name {{ $labels.controller }}.
      - alert: JoinerPodsUnschedulable
        expr: max(karpenter_scheduler_unschedulable_pods_count{job="joiner"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} pods stay pending, because no node can be launched for them."
          description: Run joiner explain to list them, and joiner explain pod NAME for the smallest change that would schedule one.
      - alert: JoinerPoolNearLimit
        expr: |
          max by (nodepool, resource_type) (karpenter_nodepools_usage{job="joiner"})
          / max by (nodepool, resource_type) (karpenter_nodepools_limit{job="joiner"} > 0) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Pool {{ $labels.nodepool }} has used {{ $value | humanizePercentage }} of its {{ $labels.resource_type }} limit.
          description: At the limit the pool launches no more nodes, and pods may stay pending. Raise the limit, or run joiner explain pool {{ $labels.nodepool }} to see what uses it.
      - alert: JoinerNodeClassNotReady
        expr: max by (name) (operator_ec2nodeclass_status_condition_count{job="joiner", type="Ready", status!="True"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Node class {{ $labels.name }} is not Ready, so its pools launch no nodes.
          description: Run kubectl describe ec2nodeclass {{ $labels.name }}, and fix the condition that is not True.
      - alert: JoinerLaunchesFailing
        expr: |
          sum by (nodepool, reason) (increase(karpenter_nodeclaims_disrupted_total{job="joiner",
            reason=~"insufficient_capacity|launch_failed|launch_timeout|registration_timeout|nodeclass_not_ready"}[30m])) > 3
        labels: { severity: warning }
        annotations:
          summary: Launches of pool {{ $labels.nodepool }} keep failing ({{ $labels.reason }}), so its pods may stay pending.
          description: Run joiner explain pool {{ $labels.nodepool }} to see the events, which give the cause.
      - alert: JoinerNodeNotInitialized
        expr: max by (name) (operator_nodeclaim_status_condition_current_status_seconds{job="joiner", type="Initialized", status!="True"}) > 20 * 60
        labels: { severity: warning }
        annotations:
          summary: NodeClaim {{ $labels.name }} has been starting for {{ $value | humanizeDuration }}. Its pods are waiting, and its instance is billed.
          description: Run joiner explain node {{ $labels.name }} to see what it waits for.
      - alert: JoinerDrainStuck
        expr: max by (name) (operator_nodeclaim_termination_current_time_seconds{job="joiner"}) > 60 * 60
        labels: { severity: warning }
        annotations:
          summary: NodeClaim {{ $labels.name }} has been terminating for {{ $value | humanizeDuration }}, and its instance is still billed.
          description: Run joiner explain node {{ $labels.name }} to see which pods block the drain.
      - alert: JoinerDriftStuck
        expr: count(operator_nodeclaim_status_condition_current_status_seconds{job="joiner", type="Drifted", status="True"} > 7 * 24 * 60 * 60)
        labels: { severity: info }
        annotations:
          summary: "{{ $value }} nodes drifted over a week ago, and still run their old image or configuration."
          description: Run joiner explain node to see what blocks the replacement of each.
      - alert: JoinerConsolidationUndone
        expr: sum(increase(joiner_consolidation_undone_total{job="joiner"}[6h])) > 3
        labels: { severity: info }
        annotations:
          summary: Consolidation is evicting pods for savings that do not last.
          description: Run joiner explain to see the latest consolidations. To evict fewer pods, raise the pool's consolidateAfter or the setting min_saving_per_eviction.
      - alert: JoinerInterruptionQueueUnreadable
        expr: max(joiner_interruption_queue_healthy{job="joiner"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Joiner cannot read its interruption queue, so pods on interrupted spot nodes are killed without a drain.
          description: Run terraform plan to see whether the queue or the controller's role has changed, and apply to repair it.
      - alert: JoinerRolloutHalted
        expr: max by (name, reason) (operator_nodepool_status_condition_count{job="joiner", type="RolloutHealthy", status="False"})
        labels: { severity: warning }
        annotations:
          summary: The rollout of pool {{ $labels.name }} has halted, because its new nodes or their pods failed.
          description: Run joiner explain pool {{ $labels.name }} to see what failed. Fix the pool or its class, or run joiner retry {{ $labels.name }} to try again.
      - alert: JoinerDisruptionPaused
        expr: count(operator_nodepool_status_condition_count{job="joiner", type="DisruptionPaused", status="True"})
        for: 24h
        labels: { severity: warning }
        annotations:
          summary: Voluntary disruption has been paused for a day, so no node is consolidated, updated or repaired.
          description: Empty nodes are still billed. Run joiner resume, or set pause_disruption to false and apply.
      - alert: JoinerRefusedByAWS
        expr: max by (instance) (joiner_aws_refuses_every_call{job="joiner"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: AWS refuses every call of Joiner's replica {{ $labels.instance }}, so it can launch and terminate nothing.
          description: Its /readyz/aws gives AWS's error. Run terraform apply, which repairs the controller's role and its Pod Identity association.
      - alert: JoinerDeniedByAWS
        expr: sum by (action) (rate(aws_sdk_go_request_total{job="joiner", code=~"401|403"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: AWS keeps denying Joiner the action {{ $labels.action }}, so whatever needs it fails.
          description: Run terraform plan to check the controller's role. If that finds nothing, look for a service control policy or permissions boundary that denies the action.
      - alert: JoinerUnsupportedKubernetes
        expr: max by (version) (joiner_kubernetes_version_supported{job="joiner"}) == 0
        labels: { severity: warning }
        annotations:
          summary: This release of Joiner is not tested on Kubernetes {{ $labels.version }}.
          description: Joiner keeps running. Upgrade it to a release that supports this version; the joiner_compatibility data source names one.
