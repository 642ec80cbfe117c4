# promtool test rules alerts.test.yml
rule_files:
  - alerts.yml

tests:
  - name: a failover is no alert, but a group that has lost its majority, or every node, is
    interval: 1m
    input_series:
      - { series: 'ordomq_serving{broker="moved", instance="a"}', values: "1 1 0 0x10" }
      - { series: 'ordomq_serving{broker="moved", instance="b"}', values: "0 0 0 1x10" }
      - { series: 'ordomq_serving{broker="split", instance="c"}', values: "1 1 1 0x10" }
      - { series: 'ordomq_serving{broker="gone", instance="d"}', values: "1 1 1 stale" }
    alert_rule_test:
      - { eval_time: 2m, alertname: OrdoGroupHasNoLeader }
      - eval_time: 10m
        alertname: OrdoGroupHasNoLeader
        exp_alerts:
          - exp_labels: { severity: critical, broker: split }
            exp_annotations: { summary: "split has no leader. Start its nodes, and check their network." }
          - exp_labels: { severity: critical, broker: gone }
            exp_annotations: { summary: "gone has no leader. Start its nodes, and check their network." }

  - name: three voters have no spare with one down, five have, and a master never had one
    interval: 1m
    input_series:
      - { series: 'ordomq_raft_replica_up{broker="three", replica="n0", seat="voter"}', values: 1x30 }
      - { series: 'ordomq_raft_replica_up{broker="three", replica="n1", seat="voter"}', values: 1x30 }
      - { series: 'ordomq_raft_replica_up{broker="three", replica="n2", seat="voter"}', values: 1x14 0x15 }
      - { series: 'ordomq_raft_replica_up{broker="three", replica="n3", seat="reader"}', values: 1x30 }
      - { series: 'ordomq_raft_replica_up{broker="five", replica="n0", seat="voter"}', values: 1x30 }
      - { series: 'ordomq_raft_replica_up{broker="five", replica="n1", seat="voter"}', values: 1x30 }
      - { series: 'ordomq_raft_replica_up{broker="five", replica="n2", seat="voter"}', values: 1x30 }
      - { series: 'ordomq_raft_replica_up{broker="five", replica="n3", seat="voter"}', values: 1x30 }
      - { series: 'ordomq_raft_replica_up{broker="five", replica="n4", seat="voter"}', values: 0x30 }
      - { series: 'ordomq_raft_replica_up{broker="master", replica="n0", seat="voter"}', values: 1x30 }
    alert_rule_test:
      - { eval_time: 20m, alertname: OrdoGroupHasNoSpare }
      - eval_time: 30m
        alertname: OrdoGroupHasNoSpare
        exp_alerts:
          - exp_labels: { severity: critical, broker: three }
            exp_annotations: { summary: three stops if it loses one more voter. }

  - name: a restart is no alert, but a server that stays down or unready is
    interval: 1m
    input_series:
      - { series: 'up{job="ordomq-broker", instance="restarted"}', values: 1 0 1x20 }
      - { series: 'up{job="ordomq-namesrv", instance="down"}', values: 1 0x20 }
      - { series: 'up{job="another", instance="other"}', values: 0x20 }
      - { series: 'ordomq_ready{instance="restarted"}', values: 1 0 0 1x20 }
      - { series: 'ordomq_ready{instance="stuck"}', values: 0x20 }
    alert_rule_test:
      - { eval_time: 1m, alertname: OrdoServerDown }
      - { eval_time: 2m, alertname: OrdoServerNotReady }
      - eval_time: 15m
        alertname: OrdoServerDown
        exp_alerts:
          - exp_labels: { severity: warning, job: ordomq-namesrv, instance: down }
            exp_annotations: { summary: down cannot be scraped. }
      - eval_time: 15m
        alertname: OrdoServerNotReady
        exp_alerts:
          - exp_labels: { severity: warning, instance: stuck }
            exp_annotations: { summary: stuck is not ready. Its /readyz says why. }

  - name: a replica that lags is reported across a change of leader
    interval: 1m
    input_series:
      - { series: 'ordomq_raft_replica_lag_entries{broker="a", replica="n2", instance="x"}', values: 20000x5 stale }
      - { series: 'ordomq_raft_replica_lag_entries{broker="a", replica="n2", instance="y"}', values: _x6 30000x9 }
      - { series: 'ordomq_raft_replica_lag_entries{broker="a", replica="n0", instance="y"}', values: 40x15 }
    alert_rule_test:
      - eval_time: 12m
        alertname: OrdoReplicaLagging
        exp_alerts:
          - exp_labels: { severity: warning, broker: a, replica: n2 }
            exp_annotations: { summary: n2 of a is 30000 entries behind. }

  - name: the elections of a rolling restart are not frequent
    interval: 1m
    input_series:
      - { series: 'ordomq_raft_elections_total{broker="rolled", instance="x"}', values: 5 6 7 0 1x11 }
      - { series: 'ordomq_raft_elections_total{broker="restless", instance="y"}', values: 0+1x15 }
    alert_rule_test:
      - eval_time: 15m
        alertname: OrdoFrequentElections
        exp_alerts:
          - exp_labels: { severity: warning, broker: restless }
            exp_annotations: { summary: "restless keeps electing leaders. Check its network, disks and CPU." }

  - name: a repair is reported for an hour, whether at start or later
    interval: 1m
    input_series:
      - { series: 'ordomq_repairs_total{instance="at-start", part="log"}', values: 1x150 }
      - { series: 'ordomq_repairs_total{instance="later", part="index"}', values: 0x70 1x80 }
      - { series: 'process_start_time_seconds{instance="at-start"}', values: 0x150 }
      - { series: 'process_start_time_seconds{instance="later"}', values: 0x150 }
    alert_rule_test:
      - eval_time: 5m
        alertname: OrdoStoreRepaired
        exp_alerts:
          - exp_labels: { severity: warning, instance: at-start, part: log }
            exp_annotations: { summary: at-start had to repair its log. Check its disk. }
      - eval_time: 80m
        alertname: OrdoStoreRepaired
        exp_alerts:
          - exp_labels: { severity: warning, instance: later, part: index }
            exp_annotations: { summary: later had to repair its index. Check its disk. }
      - { eval_time: 140m, alertname: OrdoStoreRepaired }

  - name: a disk fills
    interval: 1m
    input_series:
      - { series: 'ordomq_disk_used_ratio{instance="x"}', values: 0.7x14 0.85x15 }
      - { series: 'ordomq_disk_full{instance="x"}', values: 0x30 1x5 }
    alert_rule_test:
      - { eval_time: 14m, alertname: OrdoDiskFilling }
      - { eval_time: 30m, alertname: OrdoDiskFull }
      - eval_time: 30m
        alertname: OrdoDiskFilling
        exp_alerts:
          - exp_labels: { severity: warning, instance: x }
            exp_annotations: { summary: The disk of x is 85% full. }
      - eval_time: 35m
        alertname: OrdoDiskFull
        exp_alerts:
          - exp_labels: { severity: critical, instance: x }
            exp_annotations:
              {
                summary: "The disk of x takes no more sends. Add space, shorten retention, or release the backlogs that DISK_FULL names.",
              }

  - name: latencies are fine for 15 minutes, and then a tenth of them are long
    interval: 1m
    input_series:
      - { series: 'ordomq_fsync_seconds_bucket{instance="x", le="0.25"}', values: 0+100x15 1590+90x15 }
      - { series: 'ordomq_fsync_seconds_bucket{instance="x", le="1"}', values: 0+100x31 }
      - { series: 'ordomq_fsync_seconds_bucket{instance="x", le="+Inf"}', values: 0+100x31 }
      - { series: 'ordomq_raft_commit_seconds_bucket{broker="a", le="1"}', values: 0+100x15 1590+90x15 }
      - { series: 'ordomq_raft_commit_seconds_bucket{broker="a", le="10"}', values: 0+100x31 }
      - { series: 'ordomq_raft_commit_seconds_bucket{broker="a", le="+Inf"}', values: 0+100x31 }
      - { series: 'ordomq_event_loop_delay_seconds_bucket{instance="x", le="0.25"}', values: 0+100x15 1590+90x15 }
      - { series: 'ordomq_event_loop_delay_seconds_bucket{instance="x", le="1"}', values: 0+100x31 }
      - { series: 'ordomq_event_loop_delay_seconds_bucket{instance="x", le="+Inf"}', values: 0+100x31 }
    alert_rule_test:
      - { eval_time: 15m, alertname: OrdoSlowFsync }
      - { eval_time: 15m, alertname: OrdoSlowCommits }
      - { eval_time: 15m, alertname: OrdoEventLoopDelayed }
      - eval_time: 30m
        alertname: OrdoSlowFsync
        exp_alerts:
          - exp_labels: { severity: warning, instance: x }
            exp_annotations: { summary: Over 1% of the fsyncs of x take over 250 ms. }
      - eval_time: 30m
        alertname: OrdoSlowCommits
        exp_alerts:
          - exp_labels: { severity: warning, broker: a }
            exp_annotations: { summary: Over 1% of the commits of a take over a second. }
      - eval_time: 30m
        alertname: OrdoEventLoopDelayed
        exp_alerts:
          - exp_labels: { severity: warning, instance: x }
            exp_annotations: { summary: "x is short of CPU, which can cost its group a leader." }

  - name: a consumer stops
    interval: 1m
    input_series:
      - { series: 'rocketmq_group_get_latency_by_storetime{group="billing", topic="orders"}', values: 0+60000x20 }
      - { series: 'rocketmq_group_get_latency_by_storetime{group="audit", topic="orders"}', values: 30x20 }
    alert_rule_test:
      - { eval_time: 10m, alertname: OrdoConsumerBehind }
      - eval_time: 20m
        alertname: OrdoConsumerBehind
        exp_alerts:
          - exp_labels: { severity: warning, group: billing, topic: orders }
            exp_annotations:
              {
                summary: "A message of orders has waited over 10 minutes for billing. See the cause, and the size of the backlog, with ordo admin consumerProgress.",
              }

  - name: transactions that stay undecided are news, but those of a producer that restarts are not
    interval: 1m
    input_series:
      - { series: 'ordomq_undecided_transactions{broker="a", reason="checks_exhausted"}', values: 1x20 }
      - { series: 'ordomq_undecided_transactions{broker="b", reason="no_producer"}', values: 0x10 5x3 0x10 }
    alert_rule_test:
      - eval_time: 13m
        alertname: OrdoUndecidedTransactions
        exp_alerts:
          - exp_labels: { severity: warning, broker: a }
            exp_annotations:
              summary: No check decides some transactions on a. List them with ordo admin undecidedTransactions.

  - name: an outbox that stays stuck is news, but one that waits out a short outage is not
    interval: 1m
    input_series:
      - { series: 'ordomq_outbox_age_seconds{broker="a"}', values: 0+60x20 }
      - { series: 'ordomq_outbox_age_seconds{broker="b"}', values: 0x6 60 120 180 0x10 }
    alert_rule_test:
      - eval_time: 9m
        alertname: OrdoOutboxStuck
        exp_alerts:
          - exp_labels: { severity: warning, broker: a }
            exp_annotations:
              summary: Emitted messages cannot leave the outbox of a. Its leader's log names their topic and the cause.

  - name: a first and a further dead letter are news, but old ones under a new leader are not
    interval: 1m
    input_series:
      - { series: 'ordomq_serving{broker="a"}', values: 1x60 }
      - { series: 'rocketmq_topic_dlq_offset{broker="a", group="old", instance="x"}', values: 7x20 stale }
      - { series: 'rocketmq_topic_dlq_offset{broker="a", group="old", instance="y"}', values: _x22 7x38 }
      - { series: 'rocketmq_topic_dlq_offset{broker="a", group="first", instance="y"}', values: _x30 1x30 }
      - { series: 'rocketmq_topic_dlq_offset{broker="a", group="more", instance="y"}', values: 3x29 4x30 }
    alert_rule_test:
      - { eval_time: 5m, alertname: OrdoDeadLetters }
      - eval_time: 36m
        alertname: OrdoDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, broker: a, group: first }
            exp_annotations: { summary: first has new dead letters on a. }
          - exp_labels: { severity: warning, broker: a, group: more }
            exp_annotations: { summary: more has new dead letters on a. }
      - { eval_time: 55m, alertname: OrdoDeadLetters }

  - name: a backlog is held past its retention, also through a failover, but not only for a moment
    interval: 1m
    input_series:
      - {
          series: 'ordomq_backlog_past_retention{broker="a", group="billing", topic="orders", instance="x"}',
          values: 1x15 stale,
        }
      - {
          series: 'ordomq_backlog_past_retention{broker="a", group="billing", topic="orders", instance="y"}',
          values: _x17 1x30,
        }
      - {
          series: 'ordomq_backlog_past_retention{broker="a", group="audit", topic="orders", instance="y"}',
          values: 0x17 1x10 0x20,
        }
    alert_rule_test:
      - { eval_time: 25m, alertname: OrdoBacklogPastRetention }
      - eval_time: 35m
        alertname: OrdoBacklogPastRetention
        exp_alerts:
          - exp_labels: { severity: warning, broker: a, group: billing, topic: orders }
            exp_annotations:
              {
                summary: "billing keeps messages of orders on a past their retention. Let it catch up, reset it, delete it, or settle its dead letters.",
              }

  - name: a consumer group's backlogs together are large beside the free space of the fullest disk
    interval: 1m
    input_series:
      - { series: 'ordomq_disk_free_bytes{broker="a", instance="x"}', values: 107374182400x40 }
      - { series: 'ordomq_disk_free_bytes{broker="a", instance="y"}', values: 107374182400x19 10737418240x20 }
      - { series: 'ordomq_backlog_disk_bytes{broker="a", group="billing", topic="orders"}', values: 2147483648x40 }
      - {
          series: 'ordomq_backlog_disk_bytes{broker="a", group="billing", topic="%DLQ%billing"}',
          values: 1073741824x40,
        }
      - { series: 'ordomq_backlog_disk_bytes{broker="a", group="audit", topic="orders"}', values: 2147483648x40 }
    alert_rule_test:
      - { eval_time: 19m, alertname: OrdoBacklogFillsDisk }
      - eval_time: 35m
        alertname: OrdoBacklogFillsDisk
        exp_alerts:
          - exp_labels: { severity: warning, broker: a, group: billing }
            exp_annotations:
              {
                summary: "The backlog of billing takes 3GiB on each disk of a, which is over a quarter of the free space.",
              }

  - name: missed messages are news for an hour, be they the first or around a failover, but old ones under a new leader are not
    interval: 1m
    input_series:
      - {
          series: 'ordomq_missed_messages_total{broker="a", group="old", topic="orders", instance="x"}',
          values: 7x80 stale,
        }
      - {
          series: 'ordomq_missed_messages_total{broker="a", group="old", topic="orders", instance="y"}',
          values: _x83 7x100,
        }
      - {
          series: 'ordomq_missed_messages_total{broker="a", group="none", topic="orders", instance="x"}',
          values: 0x180,
        }
      - {
          series: 'ordomq_missed_messages_total{broker="a", group="first", topic="orders", instance="x"}',
          values: 0x84 1x100,
        }
      - {
          series: 'ordomq_missed_messages_total{broker="a", group="new", topic="orders", instance="y"}',
          values: _x85 4x100,
        }
      - {
          series: 'ordomq_missed_messages_total{broker="a", group="failover", topic="orders", instance="x"}',
          values: 3x80 stale,
        }
      - {
          series: 'ordomq_missed_messages_total{broker="a", group="failover", topic="orders", instance="y"}',
          values: _x85 5x100,
        }
      - {
          series: 'ordomq_missed_messages_total{broker="a", group="outage", topic="orders", instance="x"}',
          values: 3x10 stale,
        }
      - {
          series: 'ordomq_missed_messages_total{broker="a", group="outage", topic="orders", instance="y"}',
          values: _x85 5x100,
        }
      - {
          series: 'ordomq_missed_messages_total{broker="a", group="again", topic="orders", instance="x"}',
          values: 9x70 0x13 2x100,
        }
    alert_rule_test:
      - { eval_time: 78m, alertname: OrdoMessagesMissed }
      - eval_time: 90m
        alertname: OrdoMessagesMissed
        exp_alerts:
          - exp_labels: { severity: critical, broker: a, group: first, topic: orders }
            exp_annotations: { summary: "Messages of orders have expired on a before first acknowledged them." }
          - exp_labels: { severity: critical, broker: a, group: new, topic: orders }
            exp_annotations: { summary: "Messages of orders have expired on a before new acknowledged them." }
          - exp_labels: { severity: critical, broker: a, group: failover, topic: orders }
            exp_annotations: { summary: "Messages of orders have expired on a before failover acknowledged them." }
          - exp_labels: { severity: critical, broker: a, group: outage, topic: orders }
            exp_annotations: { summary: "Messages of orders have expired on a before outage acknowledged them." }
          - exp_labels: { severity: critical, broker: a, group: again, topic: orders }
            exp_annotations: { summary: "Messages of orders have expired on a before again acknowledged them." }
      - { eval_time: 150m, alertname: OrdoMessagesMissed }

  - name: deletions by force are news for an hour, be they the first or around a failover, but old ones under a new leader are not
    interval: 1m
    input_series:
      - { series: 'ordomq_forcibly_deleted_messages_total{broker="a", topic="old", instance="x"}', values: 7x80 stale }
      - { series: 'ordomq_forcibly_deleted_messages_total{broker="a", topic="old", instance="y"}', values: _x83 7x100 }
      - { series: 'ordomq_forcibly_deleted_messages_total{broker="a", topic="none", instance="x"}', values: 0x180 }
      - {
          series: 'ordomq_forcibly_deleted_messages_total{broker="a", topic="first", instance="x"}',
          values: 0x84 1x100,
        }
      - { series: 'ordomq_forcibly_deleted_messages_total{broker="a", topic="new", instance="y"}', values: _x85 4x100 }
      - {
          series: 'ordomq_forcibly_deleted_messages_total{broker="a", topic="failover", instance="x"}',
          values: 3x80 stale,
        }
      - {
          series: 'ordomq_forcibly_deleted_messages_total{broker="a", topic="failover", instance="y"}',
          values: _x85 5x100,
        }
      - {
          series: 'ordomq_forcibly_deleted_messages_total{broker="a", topic="outage", instance="x"}',
          values: 3x10 stale,
        }
      - {
          series: 'ordomq_forcibly_deleted_messages_total{broker="a", topic="outage", instance="y"}',
          values: _x85 5x100,
        }
      - {
          series: 'ordomq_forcibly_deleted_messages_total{broker="a", topic="again", instance="x"}',
          values: 9x70 0x13 2x100,
        }
    alert_rule_test:
      - { eval_time: 78m, alertname: OrdoMessagesDeletedByForce }
      - eval_time: 90m
        alertname: OrdoMessagesDeletedByForce
        exp_alerts:
          - exp_labels: { severity: critical, broker: a, topic: first }
            exp_annotations:
              { summary: "Messages of first were deleted by force on a, because a disk was nearly full." }
          - exp_labels: { severity: critical, broker: a, topic: new }
            exp_annotations: { summary: "Messages of new were deleted by force on a, because a disk was nearly full." }
          - exp_labels: { severity: critical, broker: a, topic: failover }
            exp_annotations:
              { summary: "Messages of failover were deleted by force on a, because a disk was nearly full." }
          - exp_labels: { severity: critical, broker: a, topic: outage }
            exp_annotations:
              { summary: "Messages of outage were deleted by force on a, because a disk was nearly full." }
          - exp_labels: { severity: critical, broker: a, topic: again }
            exp_annotations:
              { summary: "Messages of again were deleted by force on a, because a disk was nearly full." }
      - { eval_time: 150m, alertname: OrdoMessagesDeletedByForce }

  - name: archives that stay missing, stay on the disks or are lost are news, but those on their way are not
    interval: 1m
    input_series:
      - { series: 'ordomq_archive_missing_files{instance="x"}', values: 2x40 }
      - { series: 'ordomq_archive_missing_files{instance="y"}', values: 0x20 9x10 0x10 }
      - { series: 'ordomq_archive_pending_uploads{broker="a", instance="x"}', values: 1+1x15 stale }
      - { series: 'ordomq_archive_pending_uploads{broker="a", instance="y"}', values: _x17 17+1x25 }
      - { series: 'ordomq_archive_pending_uploads{broker="b"}', values: 0x20 3x10 0x10 }
      - { series: 'ordomq_archive_lost_objects{broker="a", instance="x"}', values: 0x10 1x4 stale }
      - { series: 'ordomq_archive_lost_objects{broker="a", instance="y"}', values: _x17 0 1x5 0x20 }
    alert_rule_test:
      - { eval_time: 25m, alertname: OrdoArchiveFilesMissing }
      - { eval_time: 25m, alertname: OrdoArchiveUploadsStuck }
      - { eval_time: 10m, alertname: OrdoArchiveObjectsLost }
      - eval_time: 35m
        alertname: OrdoArchiveFilesMissing
        exp_alerts:
          - exp_labels: { severity: warning, instance: x }
            exp_annotations: { summary: "x has lacked files of archives for 30 minutes. Its log says why." }
      - eval_time: 35m
        alertname: OrdoArchiveUploadsStuck
        exp_alerts:
          - exp_labels: { severity: warning, broker: a }
            exp_annotations:
              { summary: "a has archives that wait for the bucket, and stay on its disks. Its leader's log says why." }
      - eval_time: 17m
        alertname: OrdoArchiveObjectsLost
        exp_alerts:
          - exp_labels: { severity: critical, broker: a }
            exp_annotations:
              { summary: "The bucket has lost files of archives of a. Restore them; its leader's log names the first." }
      - { eval_time: 40m, alertname: OrdoArchiveObjectsLost }
