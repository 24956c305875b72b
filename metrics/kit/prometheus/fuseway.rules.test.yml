# promtool test rules fuseway.rules.test.yml
rule_files: [fuseway.rules.yml]
evaluation_interval: 1m
tests:
  - name: a host is down, but not for a restart
    interval: 1m
    input_series:
      - {series: 'up{job="fuseway",instance="a"}', values: 1 0 1 0 0 0 1}
      - {series: 'up{job="other",instance="b"}', values: 0x6}
    alert_rule_test:
      - {alertname: FusewayHostDown, eval_time: 1m, exp_alerts: []}
      - {alertname: FusewayHostDown, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayHostDown, eval_time: 6m, exp_alerts: []}
      - alertname: FusewayHostDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, job: fuseway, severity: critical}
            exp_annotations: {summary: Fuseway does not answer on a}
  - name: the emergency stop, until it is lifted
    interval: 1m
    input_series:
      - {series: 'fuseway_emergency_stop{instance="a"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: FusewayEmergencyStop, eval_time: 0m, exp_alerts: []}
      - {alertname: FusewayEmergencyStop, eval_time: 2m, exp_alerts: []}
      - alertname: FusewayEmergencyStop
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: The emergency stop holds on a}
  - name: a flow that paused itself, but not one that a person paused
    interval: 1m
    input_series:
      - {series: 'fuseway_flow_paused{instance="a",flow="orders",reason="crashes"}', values: 0 1 0}
      - {series: 'fuseway_flow_paused{instance="a",flow="sync",reason="manual"}', values: 1 1 1}
    alert_rule_test:
      - {alertname: FusewayFlowPaused, eval_time: 0m, exp_alerts: []}
      - {alertname: FusewayFlowPaused, eval_time: 2m, exp_alerts: []}
      - alertname: FusewayFlowPaused
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, flow: orders, reason: crashes, kind: flow_paused, severity: critical}
            exp_annotations: {summary: orders paused itself (crashes) on a}
  - name: a breaker, until it closes
    interval: 1m
    input_series:
      - {series: 'fuseway_circuit_open{instance="a",flow="orders",step="bill"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: FusewayCircuitOpen, eval_time: 0m, exp_alerts: []}
      - {alertname: FusewayCircuitOpen, eval_time: 2m, exp_alerts: []}
      - alertname: FusewayCircuitOpen
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, flow: orders, step: bill, kind: circuit_open, severity: warning}
            exp_annotations: {summary: Calls from bill of orders are held back on a}
  - name: store_unwritable, while it lasts
    interval: 1m
    input_series:
      - {series: 'fuseway_fault{instance="a",kind="store_unwritable"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: FusewayStoreUnwritable, eval_time: 0m, exp_alerts: []}
      - {alertname: FusewayStoreUnwritable, eval_time: 2m, exp_alerts: []}
      - alertname: FusewayStoreUnwritable
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, kind: store_unwritable, severity: critical}
            exp_annotations: {summary: The store cannot be written on a}
  - name: broker_unreachable, while it lasts
    interval: 1m
    input_series:
      - {series: 'fuseway_broker_fault{instance="a",kind="broker_unreachable"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: FusewayBrokerUnreachable, eval_time: 0m, exp_alerts: []}
      - {alertname: FusewayBrokerUnreachable, eval_time: 2m, exp_alerts: []}
      - alertname: FusewayBrokerUnreachable
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, kind: broker_unreachable, severity: critical}
            exp_annotations: {summary: The MQTT broker cannot be reached from a}
  - name: broker_session_lost, while it lasts
    interval: 1m
    input_series:
      - {series: 'fuseway_broker_fault{instance="a",kind="broker_session_lost"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: FusewayBrokerSessionLost, eval_time: 0m, exp_alerts: []}
      - {alertname: FusewayBrokerSessionLost, eval_time: 2m, exp_alerts: []}
      - alertname: FusewayBrokerSessionLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, kind: broker_session_lost, severity: critical}
            exp_annotations: {summary: The MQTT broker has lost the session of a}
  - name: broker_session_short, while it lasts
    interval: 1m
    input_series:
      - {series: 'fuseway_broker_fault{instance="a",kind="broker_session_short"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: FusewayBrokerSessionShort, eval_time: 0m, exp_alerts: []}
      - {alertname: FusewayBrokerSessionShort, eval_time: 2m, exp_alerts: []}
      - alertname: FusewayBrokerSessionShort
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, kind: broker_session_short, severity: warning}
            exp_annotations: {summary: The MQTT broker lets the session expire for a}
  - name: broker_qos_0, while it lasts
    interval: 1m
    input_series:
      - {series: 'fuseway_broker_fault{instance="a",kind="broker_qos_0"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: FusewayBrokerQos0, eval_time: 0m, exp_alerts: []}
      - {alertname: FusewayBrokerQos0, eval_time: 2m, exp_alerts: []}
      - alertname: FusewayBrokerQos0
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, kind: broker_qos_0, severity: warning}
            exp_annotations: {summary: The MQTT broker grants only QoS 0 to a}
  - name: worker_silent, while it lasts
    interval: 1m
    input_series:
      - {series: 'fuseway_fault{instance="a",kind="worker_silent"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: FusewayWorkerSilent, eval_time: 0m, exp_alerts: []}
      - {alertname: FusewayWorkerSilent, eval_time: 2m, exp_alerts: []}
      - alertname: FusewayWorkerSilent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, kind: worker_silent, severity: critical}
            exp_annotations: {summary: A worker is frozen or stuck on a}
  - name: out_of_descriptors, while it lasts
    interval: 1m
    input_series:
      - {series: 'fuseway_fault{instance="a",kind="out_of_descriptors"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: FusewayOutOfDescriptors, eval_time: 0m, exp_alerts: []}
      - {alertname: FusewayOutOfDescriptors, eval_time: 2m, exp_alerts: []}
      - alertname: FusewayOutOfDescriptors
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, kind: out_of_descriptors, severity: critical}
            exp_annotations: {summary: File descriptors have run out on a}
  - name: many_errors, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="many_errors"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayManyErrors, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayManyErrors, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayManyErrors
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: many_errors, severity: warning}
            exp_annotations: {summary: A flow keeps failing on a}
  - name: effect_throttled, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="effect_throttled"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayEffectThrottled, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayEffectThrottled, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayEffectThrottled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: effect_throttled, severity: warning}
            exp_annotations: {summary: Commands or notifications were held back on a}
  - name: step_not_starting, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="step_not_starting"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayStepNotStarting, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayStepNotStarting, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayStepNotStarting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: step_not_starting, severity: warning}
            exp_annotations: {summary: A step or trigger cannot start on a}
  - name: dead_letters_almost_full, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="dead_letters_almost_full"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayDeadLettersAlmostFull, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayDeadLettersAlmostFull, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayDeadLettersAlmostFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: dead_letters_almost_full, severity: warning}
            exp_annotations: {summary: Dead letters are near their limit on a}
  - name: root_not_paused, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="root_not_paused"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayRootNotPaused, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayRootNotPaused, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayRootNotPaused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: root_not_paused, severity: critical}
            exp_annotations: {summary: A root flow passed a guard and goes on on a}
  - name: messages_dropped, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="messages_dropped"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayMessagesDropped, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayMessagesDropped, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayMessagesDropped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: messages_dropped, severity: warning}
            exp_annotations: {summary: Messages were dropped on a}
  - name: credit_exhausted, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="credit_exhausted"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayCreditExhausted, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayCreditExhausted, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayCreditExhausted
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: credit_exhausted, severity: critical}
            exp_annotations: {summary: Credit has run out on a}
  - name: flow_silent, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="flow_silent"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayFlowSilent, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayFlowSilent, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayFlowSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: flow_silent, severity: warning}
            exp_annotations: {summary: A flow has had no message for too long on a}
  - name: trigger_failing, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="trigger_failing"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayTriggerFailing, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayTriggerFailing, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayTriggerFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: trigger_failing, severity: warning}
            exp_annotations: {summary: A trigger cannot fetch on a}
  - name: undo_failed, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="undo_failed"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayUndoFailed, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayUndoFailed, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayUndoFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: undo_failed, severity: critical}
            exp_annotations: {summary: A run could not be undone on a}
  - name: not_connected, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="not_connected"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayNotConnected, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayNotConnected, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayNotConnected
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: not_connected, severity: critical}
            exp_annotations: {summary: A connection has lost its OAuth grant on a}
  - name: store_almost_full, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="store_almost_full"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayStoreAlmostFull, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayStoreAlmostFull, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayStoreAlmostFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: store_almost_full, severity: critical}
            exp_annotations: {summary: The store is almost full on a}
  - name: link_failing, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="link_failing"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayLinkFailing, eval_time: 4m, exp_alerts: []}
      - alertname: FusewayLinkFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: link_failing, severity: critical}
            exp_annotations: {summary: A part of the cluster link keeps failing on a}
  - name: host_replaced, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="host_replaced"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayHostReplaced, eval_time: 4m, exp_alerts: []}
      - alertname: FusewayHostReplaced
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: host_replaced, severity: critical}
            exp_annotations: {summary: A host has started without its old store on a}
  - name: cannot_take_over, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="cannot_take_over"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayCannotTakeOver, eval_time: 4m, exp_alerts: []}
      - alertname: FusewayCannotTakeOver
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: cannot_take_over, severity: warning}
            exp_annotations: {summary: A host could not take a replicated flow over on a}
  - name: replication_unsafe, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="replication_unsafe"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayReplicationUnsafe, eval_time: 4m, exp_alerts: []}
      - alertname: FusewayReplicationUnsafe
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: replication_unsafe, severity: warning}
            exp_annotations: {summary: NATS could lose what replicated flows have acknowledged on a}
  - name: host_unreachable, for 15 minutes
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="host_unreachable"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: FusewayHostUnreachable, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayHostUnreachable, eval_time: 21m, exp_alerts: []}
      - alertname: FusewayHostUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, kind: host_unreachable, severity: critical}
            exp_annotations: {summary: Another host cannot be reached on a}
  - name: an alert from before the first scrape
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="step_not_starting"}', values: 1x20}
    alert_rule_test:
      - {alertname: FusewayStepNotStarting, eval_time: 16m, exp_alerts: []}
      - alertname: FusewayStepNotStarting
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, kind: step_not_starting, severity: warning}
            exp_annotations: {summary: A step or trigger cannot start on a}
  - name: an old alert does not fire again after an outage, and a new one does
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="step_not_starting"}', values: 1x20 _x30 1x4 2x4}
    alert_rule_test:
      - {alertname: FusewayStepNotStarting, eval_time: 53m, exp_alerts: []}
      - alertname: FusewayStepNotStarting
        eval_time: 57m
        exp_alerts:
          - exp_labels: {instance: a, kind: step_not_starting, severity: warning}
            exp_annotations: {summary: A step or trigger cannot start on a}
  - name: an alert raised as the daemon comes back
    interval: 1m
    input_series:
      - {series: 'fuseway_alerts_total{instance="a",kind="step_not_starting"}', values: 0x4 _x30 1x20}
    alert_rule_test:
      - {alertname: FusewayStepNotStarting, eval_time: 4m, exp_alerts: []}
      - {alertname: FusewayStepNotStarting, eval_time: 52m, exp_alerts: []}
      - alertname: FusewayStepNotStarting
        eval_time: 36m
        exp_alerts:
          - exp_labels: {instance: a, kind: step_not_starting, severity: warning}
            exp_annotations: {summary: A step or trigger cannot start on a}
