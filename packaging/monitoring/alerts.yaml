groups:
  - name: warren
    rules:
      - alert: WarrenMessagesLost
        expr: increase(warren_messages_lost_total[1h]) > 0
        labels: {severity: critical}
        annotations: {summary: "Messages were lost to damage on {{ $labels.instance }}. Run warren health."}
      - alert: WarrenDamageFound
        expr: increase(warren_damaged_ranges_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "The disk of {{ $labels.instance }} has returned bad bytes."}
      - alert: WarrenDeadLettersDropped
        expr: sum by (instance, reason) (increase(warren_messages_dropped_total{reason=~"dead_letter_.*"}[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Dead letters were dropped as {{ $labels.reason }}. The log names their queue."}
      - alert: WarrenDeadLettersWait
        expr: min_over_time(warren_queue_messages_dlx[30m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Dead letters on {{ $labels.instance }} wait for a target."}
      - alert: WarrenNodeUnreachable
        expr: rabbitmq_unreachable_cluster_peers_count > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot reach {{ $value }} other nodes."}
      - alert: WarrenReplicasUnsynchronised
        expr: warren_replica_unsynchronised > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Replicas could not take over. Run warren queues replicas."}
      - alert: WarrenPublishersBlocked
        expr: rabbitmq_alarms_memory_used_watermark + rabbitmq_alarms_free_disk_space_watermark > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} is short of memory or disk space."}
      - alert: WarrenSyncsSlow
        expr: histogram_quantile(0.99, rate(warren_sync_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Confirms on {{ $labels.instance }} wait for a slow disk."}
      - alert: WarrenLinkStopped
        expr: warren_link_terminated + warren_link_blocked > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A shovel or a federation link on {{ $labels.instance }} moves nothing."}
