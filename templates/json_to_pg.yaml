# Flattens JSON files, and loads them into a PostgreSQL table, with PostGIS geometry on request.
pipeline:
  type: chain
  sink: &sink
    type: PostgresWrite
    config:
      <<: {{ PostgresWrite | default({}) | tojson }}
      url: {{ output | tojson }}
      table: {{ table | tojson }}
  source:
    type: JsonRead
    config:
      <<: {{ JsonRead | default({}) | tojson }}
      patterns: {{ input | tojson }}
      flatten: {{ FlattenRecords | default({}) | tojson }}
      sink: *sink
  transforms:
    - type: Shape
      config: {{ Shape | default({}) | tojson }}

providers:
{% include "providers.yaml" %}
