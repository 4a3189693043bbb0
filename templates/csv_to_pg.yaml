# Loads CSV files into a PostgreSQL table.
pipeline:
  type: chain
  sink: &sink
    type: PostgresWrite
    config:
      <<: {{ PostgresWrite | default({}) | tojson }}
      url: {{ output | tojson }}
      table: {{ table | tojson }}
  source:
    type: CsvRead
    config:
      <<: {{ CsvRead | default({}) | tojson }}
      patterns: {{ input | tojson }}
      sink: *sink
  transforms:
    - type: Shape
      config: {{ Shape | default({}) | tojson }}

providers:
{% include "providers.yaml" %}
