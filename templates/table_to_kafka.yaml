# Publishes a PostgreSQL table or a GridDB container to the Kafka topic that --output names.
pipeline:
  type: chain
  sink: &sink
    type: KafkaWrite
    config:
      <<: {{ KafkaWrite | default({}) | tojson }}
      url: {{ output | tojson }}
  source:
    type: {{ "GridDbRead" if input.startswith("griddb") else "PostgresRead" }}
    config:
      <<: {{ [PostgresRead | default({}), GridDbRead | default({})] | tojson }}
      url: {{ input | tojson }}
      table: {{ table | default(none) | tojson }}
      password: {{ input_password | default(none) | tojson }}
      sink: *sink
  transforms:
    - type: Shape
      config: {{ Shape | default({}) | tojson }}

providers:
{% include "providers.yaml" %}
