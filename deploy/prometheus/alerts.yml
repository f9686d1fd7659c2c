# docs/reference/telemetry.md describes the metrics, and alerts_test.yml tests these rules.
groups:
  - name: sluice
    rules:
      - alert: SluiceDown
        expr: up{job="sluice"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Prometheus can't scrape {{ $labels.instance }}."
          description: "See whether the gateway runs, and whether the scrape has an admin token."

      - alert: SluiceErrorBudgetBurning
        expr: max by (sluice_class, sluice_objective) (sluice_slo_burning) == 1
        labels: {severity: page}
        annotations:
          summary: "The class {{ $labels.sluice_class }} is burning its {{ $labels.sluice_objective }} error budget."
          description: "sluice report slo shows which teams, and sluice status shows the queues."

      - alert: SluiceModelHasNoReplica
        expr: |
          max by (sluice_model) (sluice_scaling_replicas) == 0
          and on (sluice_model) sum by (sluice_model) (rate(sluice_requests_total[5m])) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The model {{ $labels.sluice_model }} has traffic and no usable replica."
          description: "sluice status says what is wrong with each backend."

      - alert: SluiceBackendUnusable
        expr: |
          max by (sluice_model, sluice_backend) (
            (sluice_backend_up == 0 or sluice_backend_breaker{sluice_state!="closed"} == 1)
            unless on (instance, sluice_model, sluice_backend) sluice_backend_drained == 1
          )
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "The backend {{ $labels.sluice_backend }} of {{ $labels.sluice_model }} is unhealthy, or its breaker is not closed."
          description: "Mend it, or take it out of service with sluice drain."

      - alert: SluiceModelShedding
        expr: max by (sluice_model) (sluice_model_level{sluice_level="shed"}) == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "The model {{ $labels.sluice_model }} is shedding requests."
          description: "Add replicas, or end the operator's order with sluice degrade."

      - alert: SluiceModelShortOfReplicas
        expr: max by (sluice_model) (sluice_scaling_load) > max by (sluice_model) (sluice_scaling_replicas)
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The model {{ $labels.sluice_model }} is offered more than its replicas can serve."
          description: "Add replicas, or raise the autoscaler's limit."

      - alert: SluiceHitRateFell
        expr: |
          sum by (sluice_team) (rate(sluice_tokens_total{sluice_part="cached"}[30m]))
            / sum by (sluice_team) (rate(sluice_tokens_total{sluice_part=~"cached|uncached"}[30m]))
          < sum by (sluice_team) (rate(sluice_tokens_total{sluice_part="cached"}[6h] offset 1h))
            / sum by (sluice_team) (rate(sluice_tokens_total{sluice_part=~"cached|uncached"}[6h] offset 1h)) - 0.2
          and sum by (sluice_team) (rate(sluice_tokens_total{sluice_part="uncached"}[30m])) > 100
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The token hit rate of {{ $labels.sluice_team }} has fallen by over 20 points."
          description: "sluice report misses gives the cause and the fix."

      - alert: SluiceBudgetNearlySpent
        expr: max by (sluice_team) (sluice_budget_spent_usd / sluice_budget_limit_usd) > 0.9
        labels: {severity: ticket}
        annotations:
          summary: "The team {{ $labels.sluice_team }} has spent over 90% of its budget."
          description: "sluice teams says when it resets."

      - alert: SluiceRecordsAtRisk
        expr: max by (instance) (sluice_journal_durable == 0 or increase(sluice_journal_dropped_total[10m]) > 0)
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} can't write its journal, or has dropped cost records."
          description: "Look at the disk of its data directory."

      - alert: SluiceLedgerBehind
        expr: max by (instance) (sluice_journal_backlog > 10000 or sluice_ledger_problems > 0)
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The ledger of {{ $labels.instance }} is behind or in trouble, so reports and burn rates may be stale."
          description: "sluice status names the problem. Records wait in the journal meanwhile."

      - alert: SluiceReloadRefused
        expr: sluice_reload_refused == 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration, and would not start with it."
          description: "sluice status lists the mistakes."
