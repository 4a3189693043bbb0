# Writes the rows of CSV, JSON or Parquet files to OpenTSDB as points.
pipeline:
  type: chain
  sink: &sink
    type: OpenTsdbWrite
    config:
      <<: {{ OpenTsdbWrite | default({}) | tojson }}
      url: {{ output | tojson }}
{% include "file_source.yaml" %}
  transforms:
    - type: Shape
      config: {{ Shape | default({}) | tojson }}

providers:
{% include "providers.yaml" %}
