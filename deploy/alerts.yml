# Prometheus rules. Every replica reports the same alerts, hence `max`. `vendsight fleet alerts` gives the details.
groups:
  - name: vendsight
    rules:
      - alert: VendsightServerDown
        expr: absent(vendsight_alerts)
        for: 3m
        annotations: {summary: No server reports metrics}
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
        expr: max by (kind) (vendsight_alerts{kind=~"rollback|release"}) > 0
        annotations: {summary: A version was rolled back or refused}
      - alert: VendsightNotLearning
        expr: max by (kind) (vendsight_alerts{kind=~"round|teacher"}) > 0
        for: 30m
        annotations: {summary: "The {{ $labels.kind }} is failing"}
      - alert: VendsightReviewBacklog
        expr: max by (kind) (vendsight_alerts{kind=~"backlog|visits"}) > 0
        for: 12h
        annotations: {summary: Crops or baskets have long waited for a person}
