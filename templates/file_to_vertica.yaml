# Loads CSV, JSON or Parquet files into a Vertica table.
pipeline:
  type: chain
  sink: &sink
    type: VerticaCopyWrite
    config:
      <<: {{ VerticaCopyWrite | default({}) | tojson }}
      url: {{ output | tojson }}
      table: {{ table | tojson }}
      default_timezone: {{ timezone | default("UTC") | tojson }}
{% include "file_source.yaml" %}
  transforms:
    - type: Shape
      config: {{ Shape | default({}) | tojson }}

providers:
{% include "providers.yaml" %}
