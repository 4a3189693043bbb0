"""Reading from and writing to Kafka."""

from connectors.extras import needs

with needs("kafka"):
    from connectors.kafka.read import KafkaRead
    from connectors.kafka.write import KafkaWrite

__all__ = ["KafkaRead", "KafkaWrite"]
