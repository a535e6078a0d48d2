# The alert rules and the Grafana dashboard expect the job to have this name.
global:
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tickweir
    scrape_interval: 5s
    static_configs:
      - targets: ["127.0.0.1:9464"]
