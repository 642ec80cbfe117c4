# Scrapes the group of configs/broker-n0.conf to broker-n2.conf. List every node, since any of them may lead.
# With access control or TLS, see docs/monitoring.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ordomq-broker
    static_configs:
      - targets: ["127.0.0.1:10912", "127.0.0.1:10922", "127.0.0.1:10932"]

  - job_name: ordomq-namesrv
    static_configs:
      - targets: ["127.0.0.1:4161"]
