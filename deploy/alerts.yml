# Prometheus rules. Every replica reports the same alerts, hence `max`. `vendsight fleet alerts` gives the details.
groups:
  - name: vendsight
    rules:
      - alert: VendsightServerDown
        expr: absent(vendsight_alerts)
        for: 3m
        annotations: {summary: No server reports metrics}
      - alert: VendsightMoneyAtRisk
        expr: max by (kind) (vendsight_alerts{kind=~"lost_visits|ledger|copied|unsent|disk|restore|sku"}) > 0
        annotations: {summary: "Sales may not be billed: {{ $labels.kind }}"}
      - alert: VendsightCabinetUnwell
        expr: max by (kind) (vendsight_alerts{kind=~"damage|clock|lost_samples"}) > 0
        annotations: {summary: "A cabinet needs a look: {{ $labels.kind }}"}
      - alert: VendsightCabinetOffline
        expr: max(vendsight_alerts{kind="offline"}) > 0
        annotations: {summary: "{{ $value }} cabinets are offline"}
      - alert: VendsightCameraDead
        expr: max(vendsight_alerts{kind="camera"}) > 0
        for: 5m
        annotations: {summary: "{{ $value }} cabinets have a camera that does not work"}
      - alert: VendsightFellBackToCpu
        expr: max(vendsight_alerts{kind="fallback"}) > 0
        annotations: {summary: "{{ $value }} cabinets cannot use their GPU"}
      - alert: VendsightReleaseTrouble
        expr: max by (kind) (vendsight_alerts{kind=~"rollback|release|pin|stalled"}) > 0
        annotations: {summary: "A version was rolled back or refused, or is stuck"}
      - alert: VendsightNotLearning
        expr: max by (kind) (vendsight_alerts{kind=~"round|teacher"}) > 0
        for: 30m
        annotations: {summary: "The {{ $labels.kind }} is failing"}
      - alert: VendsightReviewBacklog
        expr: max by (kind) (vendsight_alerts{kind=~"backlog|visits"}) > 0
        for: 12h
        annotations: {summary: Crops or baskets have long waited for a person}
