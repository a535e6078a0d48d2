# For `promtool test rules`. Each alert fires for `bad`, and not for its near miss `good`.
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - interval: 30s
    input_series:
      - { series: 'up{job="tickweir", instance="bad"}', values: 0x20 }
      - { series: 'up{job="tickweir", instance="good"}', values: 1x19 0 }
      - { series: 'up{job="another", instance="good"}', values: 0x20 }
      - { series: 'tickweir_running{instance="bad"}', values: 0x20 }
      - { series: 'tickweir_running{instance="good"}', values: 1x14 0x5 }
      - { series: 'tickweir_stalled_seconds{instance="bad"}', values: 6x20 }
      - { series: 'tickweir_stalled_seconds{instance="good"}', values: 0.1x20 }
      - { series: 'tickweir_market_open{instance="bad"}', values: 1x20 }
      - { series: 'tickweir_market_open{instance="good"}', values: 1x20 }
      - { series: 'tickweir_market_open{instance="closed"}', values: 0x20 }
      - { series: 'tickweir_feed_stale{instance="bad", feed="sse"}', values: 1x20 }
      - { series: 'tickweir_feed_stale{instance="good", feed="sse"}', values: 0x20 }
      - { series: 'tickweir_feed_rows_total{instance="bad", feed="sse"}', values: 0x20 }
      - { series: 'tickweir_feed_rows_total{instance="good", feed="sse"}', values: 0x20 }
      - { series: 'tickweir_feed_rows_total{instance="good", feed="szse"}', values: 1+9x20 }
      - { series: 'tickweir_feed_rows_total{instance="closed", feed="sse"}', values: 0x20 }
      - { series: 'tickweir_gateways_down{instance="bad"}', values: 1x20 }
      - { series: 'tickweir_gateways_down{instance="closed"}', values: 1x20 }
      - { series: 'tickweir_jetstream_lag_seconds{instance="bad"}', values: 9x20 }
      - { series: 'tickweir_jetstream_lag_seconds{instance="good"}', values: 0.1x20 }
      - { series: 'tickweir_jetstream_losses_total{instance="bad"}', values: 0x18 1 1 }
      - { series: 'tickweir_jetstream_losses_total{instance="good"}', values: 1x20 }
      - { series: 'tickweir_missing_ticks{instance="bad"}', values: 3x20 }
      - { series: 'tickweir_missing_ticks{instance="good"}', values: 0x19 3 }
      - { series: 'tickweir_incomplete_books{instance="bad"}', values: 2x20 }
      - { series: 'tickweir_incomplete_books{instance="closed"}', values: 2x20 }
      - { series: 'tickweir_rejected_rows_total{instance="bad", reason="invalid"}', values: 0x18 1 1 }
      - { series: 'tickweir_rejected_rows_total{instance="good", reason="duplicate"}', values: 0+9x20 }
      # A new day's reset is no increase.
      - { series: 'tickweir_rejected_rows_total{instance="good", reason="late"}', values: 7x18 0 0 }
      - { series: 'tickweir_ring_fill_ratio{instance="bad", ring="input"}', values: 0.9x20 }
      - { series: 'tickweir_ring_fill_ratio{instance="good", ring="input"}', values: 0x19 1 }
      - { series: 'tickweir_journal_sync_lag_seconds{instance="bad"}', values: 9x20 }
      - { series: 'tickweir_journal_sync_lag_seconds{instance="good"}', values: 0.2x20 }
      - { series: 'tickweir_latency_seconds_bucket{instance="bad", stage="end_to_end", le="0.005"}', values: 0+900x20 }
      - { series: 'tickweir_latency_seconds_bucket{instance="bad", stage="end_to_end", le="0.01"}', values: 0+1000x20 }
      - { series: 'tickweir_latency_seconds_bucket{instance="bad", stage="end_to_end", le="+Inf"}', values: 0+1000x20 }
      - { series: 'tickweir_latency_seconds_bucket{instance="good", stage="end_to_end", le="0.005"}', values: 0+995x20 }
      - { series: 'tickweir_latency_seconds_bucket{instance="good", stage="end_to_end", le="0.01"}', values: 0+1000x20 }
      - { series: 'tickweir_latency_seconds_bucket{instance="good", stage="end_to_end", le="+Inf"}', values: 0+1000x20 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="TickweirDown", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirSlowRecovery", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirStageStopped", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirFeedStale", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirNoInput", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirGatewayDown", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirDownstreamLagging", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirStreamLostInput", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirTicksMissing", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirBooksIncomplete", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirRowsRejected", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirRingFilling", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirJournalLagging", instance="bad"}', value: 1 }
          - { labels: '{alertname="TickweirLatencyHigh", instance="bad"}', value: 1 }
    alert_rule_test:
      - alertname: TickweirFeedStale
        eval_time: 0s
        exp_alerts:
          - exp_labels: { instance: bad, feed: sse, severity: critical }
            exp_annotations: { summary: Feed sse is silent while the market is open. }
