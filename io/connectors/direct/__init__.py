"""What sinks without staging share: rows go straight to the destination, and count once it has confirmed them."""

from connectors.direct.destination import Destination, Outcome, Parcel, Prepared, Sender
from connectors.direct.transform import DirectWrite

__all__ = ["Destination", "DirectWrite", "Outcome", "Parcel", "Prepared", "Sender"]
