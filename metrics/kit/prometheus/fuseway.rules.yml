# docs/reference/alerts.md in Fuseway's source says what each alert means and what to do.
groups:
  - name: fuseway
    rules:
      # Present for 15 minutes after an alert. increase() alone would miss one that was raised as the
      # daemon started, with no scrape before it in the window.
      - record: fuseway:alerts:recent
        expr: >
          increase(fuseway_alerts_total[15m]) > 0
          or fuseway_alerts_total > (last_over_time(fuseway_alerts_total[1d] offset 15m) or 0 * fuseway_alerts_total)

      - alert: FusewayHostDown
        expr: up{job="fuseway"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Fuseway does not answer on {{ $labels.instance }}"

      - alert: FusewayEmergencyStop
        expr: fuseway_emergency_stop == 1
        labels: {severity: critical}
        annotations:
          summary: "The emergency stop holds on {{ $labels.instance }}"

      - alert: FusewayFlowPaused
        expr: fuseway_flow_paused{reason!="manual"} == 1
        labels: {severity: critical, kind: flow_paused}
        annotations:
          summary: "{{ $labels.flow }} paused itself ({{ $labels.reason }}) on {{ $labels.instance }}"

      - alert: FusewayCircuitOpen
        expr: fuseway_circuit_open == 1
        labels: {severity: warning, kind: circuit_open}
        annotations:
          summary: "Calls from {{ $labels.step }} of {{ $labels.flow }} are held back on {{ $labels.instance }}"

      - alert: FusewayStoreUnwritable
        expr: fuseway_fault{kind="store_unwritable"} == 1
        labels: {severity: critical}
        annotations:
          summary: "The store cannot be written on {{ $labels.instance }}"

      - alert: FusewayWorkerSilent
        expr: fuseway_fault{kind="worker_silent"} == 1
        labels: {severity: critical}
        annotations:
          summary: "A worker is frozen or stuck on {{ $labels.instance }}"

      - alert: FusewayOutOfDescriptors
        expr: fuseway_fault{kind="out_of_descriptors"} == 1
        labels: {severity: critical}
        annotations:
          summary: "File descriptors have run out on {{ $labels.instance }}"

      - alert: FusewayManyErrors
        expr: fuseway:alerts:recent{kind="many_errors"}
        labels: {severity: warning}
        annotations:
          summary: "A flow keeps failing on {{ $labels.instance }}"

      - alert: FusewayEffectThrottled
        expr: fuseway:alerts:recent{kind="effect_throttled"}
        labels: {severity: warning}
        annotations:
          summary: "Commands or notifications were held back on {{ $labels.instance }}"

      - alert: FusewayStepNotStarting
        expr: fuseway:alerts:recent{kind="step_not_starting"}
        labels: {severity: warning}
        annotations:
          summary: "A step or trigger cannot start on {{ $labels.instance }}"

      - alert: FusewayDeadLettersAlmostFull
        expr: fuseway:alerts:recent{kind="dead_letters_almost_full"}
        labels: {severity: warning}
        annotations:
          summary: "Dead letters are near their limit on {{ $labels.instance }}"

      - alert: FusewayRootNotPaused
        expr: fuseway:alerts:recent{kind="root_not_paused"}
        labels: {severity: critical}
        annotations:
          summary: "A root flow passed a guard and goes on on {{ $labels.instance }}"

      - alert: FusewayMessagesDropped
        expr: fuseway:alerts:recent{kind="messages_dropped"}
        labels: {severity: warning}
        annotations:
          summary: "Messages were dropped on {{ $labels.instance }}"

      - alert: FusewayCreditExhausted
        expr: fuseway:alerts:recent{kind="credit_exhausted"}
        labels: {severity: critical}
        annotations:
          summary: "Credit has run out on {{ $labels.instance }}"

      - alert: FusewayBrokerUnreachable
        expr: fuseway_broker_fault{kind="broker_unreachable"} == 1
        labels: {severity: critical}
        annotations:
          summary: "The MQTT broker cannot be reached from {{ $labels.instance }}"

      - alert: FusewayBrokerSessionLost
        expr: fuseway_broker_fault{kind="broker_session_lost"} == 1
        labels: {severity: critical}
        annotations:
          summary: "The MQTT broker has lost the session of {{ $labels.instance }}"

      - alert: FusewayBrokerSessionShort
        expr: fuseway_broker_fault{kind="broker_session_short"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The MQTT broker lets the session expire for {{ $labels.instance }}"

      - alert: FusewayBrokerQos0
        expr: fuseway_broker_fault{kind="broker_qos_0"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The MQTT broker grants only QoS 0 to {{ $labels.instance }}"

      - alert: FusewayFlowSilent
        expr: fuseway:alerts:recent{kind="flow_silent"}
        labels: {severity: warning}
        annotations:
          summary: "A flow has had no message for too long on {{ $labels.instance }}"

      - alert: FusewayTriggerFailing
        expr: fuseway:alerts:recent{kind="trigger_failing"}
        labels: {severity: warning}
        annotations:
          summary: "A trigger cannot fetch on {{ $labels.instance }}"

      - alert: FusewayUndoFailed
        expr: fuseway:alerts:recent{kind="undo_failed"}
        labels: {severity: critical}
        annotations:
          summary: "A run could not be undone on {{ $labels.instance }}"

      - alert: FusewayNotConnected
        expr: fuseway:alerts:recent{kind="not_connected"}
        labels: {severity: critical}
        annotations:
          summary: "A connection has lost its OAuth grant on {{ $labels.instance }}"

      - alert: FusewayStoreAlmostFull
        expr: fuseway:alerts:recent{kind="store_almost_full"}
        labels: {severity: critical}
        annotations:
          summary: "The store is almost full on {{ $labels.instance }}"

      - alert: FusewayLinkFailing
        expr: fuseway:alerts:recent{kind="link_failing"}
        labels: {severity: critical}
        annotations:
          summary: "A part of the cluster link keeps failing on {{ $labels.instance }}"

      - alert: FusewayHostReplaced
        expr: fuseway:alerts:recent{kind="host_replaced"}
        labels: {severity: critical}
        annotations:
          summary: "A host has started without its old store on {{ $labels.instance }}"

      - alert: FusewayCannotTakeOver
        expr: fuseway:alerts:recent{kind="cannot_take_over"}
        labels: {severity: warning}
        annotations:
          summary: "A host could not take a replicated flow over on {{ $labels.instance }}"

      - alert: FusewayReplicationUnsafe
        expr: fuseway:alerts:recent{kind="replication_unsafe"}
        labels: {severity: warning}
        annotations:
          summary: "NATS could lose what replicated flows have acknowledged on {{ $labels.instance }}"

      - alert: FusewayHostUnreachable
        expr: fuseway:alerts:recent{kind="host_unreachable"}
        labels: {severity: critical}
        annotations:
          summary: "Another host cannot be reached on {{ $labels.instance }}"
