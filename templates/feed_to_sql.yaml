# Fetches JSON from the web, and loads it into any SQL database.
pipeline:
  type: chain
  sink: &sink
    type: SqlWrite
    config:
      <<: {{ SqlWrite | default({}) | tojson }}
      url: {{ output | tojson }}
      table: {{ table | tojson }}
  source:
    type: HttpJsonRead
    config:
      <<: {{ HttpJsonRead | default({}) | tojson }}
      urls: {{ input | tojson }}
      flatten: {{ FlattenRecords | default({}) | tojson }}
      sink: *sink
  transforms:
    - type: Shape
      config: {{ Shape | default({}) | tojson }}

providers:
{% include "providers.yaml" %}
