"""Options for each shipped template, with made-up addresses. `pipelines.load` takes them too."""

_SECRET = "--password=gcp:projects/shop/secrets/db/versions/latest"
_TO_POSTGRES = ["--output=postgresql://loader@db/shop", "--table=t", _SECRET]

JOBS = {
    "csv_to_pg": ["--input=gs://shop/*.csv", *_TO_POSTGRES],
    "json_to_pg": ["--input=gs://shop/*.jsonl", "--point=at:lon,lat", *_TO_POSTGRES],
    "feed_to_sql": ["--input=https://example.com/feed", "--output=mysql://loader@db/shop", "--table=t", _SECRET],
    "file_to_vertica": ["--input=gs://shop/*.parquet", "--output=vertica://loader@db/shop", "--table=t", _SECRET],
    "file_to_opentsdb": ["--input=gs://shop/*.csv", "--output=opentsdb://tsd:4242", "--metrics=a", "--tags=b"],
    "table_to_kafka": ["--input=postgresql://db/shop", "--table=t", "--output=kafka://broker:9092/orders"],
    "kafka_to_pg": ["--input=kafka://broker:9092/orders", "--follow", *_TO_POSTGRES],
}
