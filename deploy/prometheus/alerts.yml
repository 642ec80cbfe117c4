# A group's series move to another instance with its leadership. `max by` keeps an alert going across that.
groups:
  - name: ordomq-availability
    rules:
      - alert: OrdoGroupHasNoLeader
        # The range keeps a group in sight for a day after its last node has gone.
        expr: |
          group by (cluster, broker) (last_over_time(ordomq_serving[1d]))
            unless on (cluster, broker) ordomq_serving == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.broker }} has no leader. Start its nodes, and check their network."

      - alert: OrdoGroupHasNoSpare
        expr: |
          sum by (cluster, broker) (max by (cluster, broker, replica) (ordomq_raft_replica_up{seat="voter"}))
            == floor((count by (cluster, broker) (max by (cluster, broker, replica) (ordomq_raft_replica_up{seat="voter"})) > 2) / 2) + 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.broker }} stops if it loses one more voter."

      - alert: OrdoServerDown
        expr: up{job=~"ordomq.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: OrdoServerNotReady
        expr: ordomq_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."

      - alert: OrdoReplicaLagging
        expr: max by (cluster, broker, replica) (ordomq_raft_replica_lag_entries) > 10000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.replica }} of {{ $labels.broker }} is {{ $value }} entries behind."

      - alert: OrdoFrequentElections
        expr: max by (cluster, broker) (increase(ordomq_raft_elections_total[15m])) > 6
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.broker }} keeps electing leaders. Check its network, disks and CPU."

  - name: ordomq-machines
    rules:
      - alert: OrdoStoreRepaired
        # A repair at start is counted before the first scrape, so it shows no increase.
        expr: |
          increase(ordomq_repairs_total[1h]) > 0
            or (ordomq_repairs_total > 0 and on (instance) time() - process_start_time_seconds < 3600)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} had to repair its {{ $labels.part }}. Check its disk."

      - alert: OrdoDiskFilling
        expr: ordomq_disk_used_ratio > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.instance }} is {{ $value | humanizePercentage }} full."

      - alert: OrdoDiskFull
        expr: ordomq_disk_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The disk of {{ $labels.instance }} takes no more sends. Add space, shorten retention, or release the backlogs that DISK_FULL names."

      - alert: OrdoSlowFsync
        expr: histogram_quantile(0.99, rate(ordomq_fsync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the fsyncs of {{ $labels.instance }} take over 250 ms."

      - alert: OrdoSlowCommits
        expr: histogram_quantile(0.99, sum by (cluster, broker, le) (rate(ordomq_raft_commit_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the commits of {{ $labels.broker }} take over a second."

      - alert: OrdoEventLoopDelayed
        expr: histogram_quantile(0.99, rate(ordomq_event_loop_delay_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is short of CPU, which can cost its group a leader."

  - name: ordomq-consumers
    rules:
      - alert: OrdoConsumerBehind
        expr: max by (cluster, group, topic) (rocketmq_group_get_latency_by_storetime) > 600000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message of {{ $labels.topic }} has waited over 10 minutes for {{ $labels.group }}. See the cause, and the size of the backlog, with ordo admin consumerProgress."

      - alert: OrdoUndecidedTransactions
        expr: sum by (cluster, broker) (ordomq_undecided_transactions) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "No check decides some transactions on {{ $labels.broker }}. List them with ordo admin undecidedTransactions."

      - alert: OrdoOutboxStuck
        expr: max by (cluster, broker) (ordomq_outbox_age_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Emitted messages cannot leave the outbox of {{ $labels.broker }}. Its leader's log names their topic and the cause."

      - alert: OrdoDeadLetters
        # The series begins with a group's first dead letter. It counts as 0 before, if a leader was scraped then.
        expr: |
          max by (cluster, broker, group) (rocketmq_topic_dlq_offset) > (
            max by (cluster, broker, group) (last_over_time(rocketmq_topic_dlq_offset[10m] offset 15m))
              or (0 * max by (cluster, broker, group) (rocketmq_topic_dlq_offset) and on (cluster, broker) ordomq_serving offset 15m == 1)
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} has new dead letters on {{ $labels.broker }}."

  - name: ordomq-retention
    rules:
      - alert: OrdoBacklogPastRetention
        # The range keeps the alert going through a scrape at which no node leads.
        expr: max by (cluster, broker, group, topic) (max_over_time(ordomq_backlog_past_retention[2m])) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} keeps messages of {{ $labels.topic }} on {{ $labels.broker }} past their retention. Let it catch up, reset it, delete it, or settle its dead letters."

      - alert: OrdoBacklogFillsDisk
        expr: |
          sum by (cluster, broker, group) (max by (cluster, broker, group, topic) (last_over_time(ordomq_backlog_disk_bytes[2m])))
            > on (cluster, broker) group_left min by (cluster, broker) (ordomq_disk_free_bytes) / 4
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The backlog of {{ $labels.group }} takes {{ $value | humanize1024 }}B on each disk of {{ $labels.broker }}, which is over a quarter of the free space."

      - alert: OrdoMessagesMissed
        # The count is replicated and moves with the leadership, so `increase` would miss a loss around a failover, and a
        # first one. A series that did not exist an hour ago counts from 0. The last clause is for a count that has begun
        # again, because its consumer group or topic was deleted.
        expr: |
          max by (cluster, broker, group, topic) (max_over_time(ordomq_missed_messages_total[1h])) > (
            max by (cluster, broker, group, topic) (last_over_time(ordomq_missed_messages_total[1d] offset 1h))
              or 0 * max by (cluster, broker, group, topic) (max_over_time(ordomq_missed_messages_total[1h]))
          )
            or max by (cluster, broker, group, topic) (ordomq_missed_messages_total)
              > min by (cluster, broker, group, topic) (min_over_time(ordomq_missed_messages_total[1h]))
        labels: { severity: critical }
        annotations:
          summary: "Messages of {{ $labels.topic }} have expired on {{ $labels.broker }} before {{ $labels.group }} acknowledged them."

      - alert: OrdoMessagesDeletedByForce
        expr: |
          max by (cluster, broker, topic) (max_over_time(ordomq_forcibly_deleted_messages_total[1h])) > (
            max by (cluster, broker, topic) (last_over_time(ordomq_forcibly_deleted_messages_total[1d] offset 1h))
              or 0 * max by (cluster, broker, topic) (max_over_time(ordomq_forcibly_deleted_messages_total[1h]))
          )
            or max by (cluster, broker, topic) (ordomq_forcibly_deleted_messages_total)
              > min by (cluster, broker, topic) (min_over_time(ordomq_forcibly_deleted_messages_total[1h]))
        labels: { severity: critical }
        annotations:
          summary: "Messages of {{ $labels.topic }} were deleted by force on {{ $labels.broker }}, because a disk was nearly full."

      - alert: OrdoArchiveFilesMissing
        expr: ordomq_archive_missing_files > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has lacked files of archives for 30 minutes. Its log says why."

      - alert: OrdoArchiveUploadsStuck
        expr: max by (cluster, broker) (last_over_time(ordomq_archive_pending_uploads[2m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.broker }} has archives that wait for the bucket, and stay on its disks. Its leader's log says why."

      - alert: OrdoArchiveObjectsLost
        # A new leader reports 0 until it has listed the bucket.
        expr: max by (cluster, broker) (max_over_time(ordomq_archive_lost_objects[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "The bucket has lost files of archives of {{ $labels.broker }}. Restore them; its leader's log names the first."
