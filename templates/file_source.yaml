# The source of the templates that take files of any format. It expects the anchor `sink`.
  source:
    type: {{ {"csv": "CsvRead", "json": "JsonRead", "parquet": "ParquetRead"}[format | default("csv")] }}
    config:
      <<: {{ [CsvRead | default({}), JsonRead | default({})] | tojson }}
      patterns: {{ input | tojson }}
{%- if format | default("csv") == "json" or FlattenRecords | default({}) %}
      flatten: {{ FlattenRecords | default({}) | tojson }}
{%- endif %}
      sink: *sink
