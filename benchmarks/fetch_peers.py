"""The other programs that benchmarks/fetch.py times: `fetch_peers.py orm|batches|dicts URL` fills air.db."""

import sys
from datetime import datetime


def orm(url: str) -> None:
    """dbfetch's method, with SQLite's default settings as there."""
    import requests
    from sqlalchemy import Column, DateTime, Float, Integer, String, create_engine
    from sqlalchemy.orm import DeclarativeBase, Session

    class Base(DeclarativeBase):
        pass

    class Air(Base):
        __tablename__ = "air"
        location = Column(Integer, primary_key=True)
        updated = Column(DateTime, primary_key=True)
        station = Column(String(32))
        data_pm25 = Column(Float)
        data_humidity = Column(Float)
        data_aqi = Column(Integer)

    engine = create_engine("sqlite:///air.db")
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        for record in requests.get(url, timeout=60).json():
            updated = datetime.strptime(record["updated"], "%Y-%m-%dT%H:%M:%S.%fZ")
            flat = {f"data_{key}": value for key, value in record["data"].items()}
            session.add(Air(location=1, updated=updated, station=record["station"], **flat))
            session.commit()


def beamload(url: str, *, batched: bool) -> None:
    import apache_beam as beam
    from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner

    from connectors import HttpJsonRead, SqlWrite
    from transforms import FlattenRecords

    with beam.Pipeline(FnApiRunner()) as p:
        p | HttpJsonRead(url, batched=batched, flatten=FlattenRecords()) | SqlWrite("sqlite:///air.db", "air")


if __name__ == "__main__":
    program, address = sys.argv[1:]
    if program == "orm":
        orm(address)
    else:
        beamload(address, batched=program == "batches")
