groups:
  - name: caesar
    rules:
      - alert: CaesarDown
        expr: up{job="caesar"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: CAESAR is not answering.

      - alert: CaesarDatabaseDown
        expr: caesar_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The database is full, damaged or deleted. See `caesar status`.

      - alert: CaesarActorRestarting
        expr: increase(caesar_actor_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.actor }} keeps crashing. See `caesar status`."

      # Over a span, because a quarantined actor is let out now and then for another try.
      - alert: CaesarActorQuarantined
        expr: max_over_time(caesar_actor_quarantined[5m]) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.actor }} is quarantined. See `caesar status`."

      - alert: CaesarActorDown
        expr: caesar_actor_up == 0 unless caesar_actor_quarantined == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.actor }} is waiting or parked. See `caesar status`."

      # A series begins at its first event, which increase() alone does not see.
      - alert: CaesarTriggerMissed
        expr: >-
          increase(caesar_audit_events_total{event_type=~"trigger.(missed|interrupted)"}[1h]) > 0
          or (
            caesar_audit_events_total{event_type=~"trigger.(missed|interrupted)"}
            unless caesar_audit_events_total offset 1h
          )
        labels: {severity: warning}
        annotations:
          summary: "A run did not happen. See `caesar audit --type {{ $labels.event_type }}`."


      - alert: CaesarAutomationFailing
        expr: increase(caesar_automation_runs_total{outcome=~"error|timeout"}[1h]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.automation }} keeps failing. See `caesar audit --type trigger.{{ $labels.outcome }}`."

      - alert: CaesarAutomationQuarantined
        expr: caesar_automation_quarantined == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.automation }} is stopped, because it is in a loop. See `caesar automations list`."

      - alert: CaesarRunsPilingUp
        expr: sum(caesar_automation_runs_waiting) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Half of the runs that can wait are waiting. See `caesar automations list`.
