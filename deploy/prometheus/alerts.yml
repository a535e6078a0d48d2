groups:
  - name: tickweir
    rules:
      - alert: TickweirDown
        expr: up{job="tickweir"} == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "The pipeline does not answer. See `journalctl -u tickweir`."

      - alert: TickweirSlowRecovery
        expr: tickweir_running == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The pipeline has been starting for five minutes, and strategies have no rows."

      - alert: TickweirStageStopped
        expr: tickweir_stalled_seconds >= 5
        labels: { severity: critical }
        annotations:
          summary: "A stage is stuck. If the input ring is full, the journal's disk is the cause."

      - alert: TickweirFeedStale
        expr: tickweir_feed_stale == 1
        labels: { severity: critical }
        annotations:
          summary: "Feed {{ $labels.feed }} is silent while the market is open."

      - alert: TickweirNoInput
        expr: tickweir_market_open == 1 and sum without (feed) (tickweir_feed_rows_total) == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Nothing has come today. If it is a holiday, add it to `[monitor] holidays`."

      - alert: TickweirGatewayDown
        expr: tickweir_gateways_down > 0 and tickweir_market_open == 1
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "An SZSE gateway, or a downstream's JetStream, cannot be reached."

      - alert: TickweirDownstreamLagging
        expr: tickweir_jetstream_lag_seconds > 5 and tickweir_market_open == 1
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "This downstream is {{ $value }} s behind. Check the bridge and the broker."

      - alert: TickweirStreamLostInput
        expr: increase(tickweir_jetstream_losses_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "JetStream dropped input before this downstream read it."

      - alert: TickweirTicksMissing
        expr: tickweir_missing_ticks > 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} ticks are missing, so their channels' rows are marked incomplete."

      - alert: TickweirBooksIncomplete
        expr: tickweir_incomplete_books > 0 and tickweir_market_open == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} books are incomplete."

      # Duplicates are what redundant feeds and resends are meant to give.
      - alert: TickweirRowsRejected
        expr: increase(tickweir_rejected_rows_total{reason!="duplicate"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Rows are rejected as {{ $labels.reason }}. See `tickweir tail rejected`."

      - alert: TickweirRingFilling
        expr: tickweir_ring_fill_ratio > 0.5
        for: 30s
        labels: { severity: warning }
        annotations:
          summary: "Ring {{ $labels.ring }} is over half full, so the feed may be held back."

      - alert: TickweirJournalLagging
        expr: tickweir_journal_sync_lag_seconds > 5
        for: 30s
        labels: { severity: warning }
        annotations:
          summary: "A power cut would lose {{ $value }} s of input."

      - alert: TickweirLatencyHigh
        expr: >
          histogram_quantile(0.99, rate(tickweir_latency_seconds_bucket{stage="end_to_end"}[5m]))
          > 0.005
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "One row in a hundred takes over 5 ms to reach `flow`. Run `tickweir doctor`."
