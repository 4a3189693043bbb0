# Loads a Kafka topic into a PostgreSQL table, each message once. With --follow it keeps loading.
pipeline:
  type: chain
  sink: &sink
    type: PostgresWrite
    config:
      # A message cannot be mended where it is, so by default a bad one does not end a job that follows its topic.
      <<: [{{ PostgresWrite | default({}) | tojson }}, {max_rejects: {{ "100%" if follow | default(false) else 0 }}}]
      url: {{ output | tojson }}
      table: {{ table | tojson }}
  source:
    type: KafkaRead
    config:
      <<: {{ KafkaRead | default({}) | tojson }}
      url: {{ input | tojson }}
      password: {{ input_password | default(none) | tojson }}
      follow: {{ follow | default(false) | tojson }}
      flatten: {{ FlattenRecords | default({}) | tojson }}
      sink: *sink
  transforms:
    - type: Shape
      config: {{ Shape | default({}) | tojson }}

providers:
{% include "providers.yaml" %}
