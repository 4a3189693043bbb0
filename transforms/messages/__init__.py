"""Rows as JSON messages, plain or in Kafka Connect's envelope of schema and payload."""

from transforms.messages.decode import Decoder
from transforms.messages.encode import Encoder
from transforms.messages.envelope import DecimalFormat, Envelope, TimePrecision

__all__ = ["DecimalFormat", "Decoder", "Encoder", "Envelope", "TimePrecision"]
