"""The JSON benchmark's input: a radio sensor's log, five levels deep, at about 475 bytes a line."""

import json
import random
from pathlib import Path
from typing import Any


def write_logs(path: Path, rows: int, *, irregular_every: int = 0) -> None:
    chance = random.Random(0)
    with path.open("w") as file:
        for number in range(rows):
            log = _log(chance, number)
            if irregular_every and number % irregular_every == irregular_every - 1:
                log = _irregular(chance, log)
            file.write(json.dumps({"logs": {"log": log}}, separators=(",", ":")) + "\n")


def _log(chance: random.Random, number: int) -> dict[str, Any]:
    return {
        "activity": chance.randint(-1, 3),
        "altUpdate": chance.random() < 0.3,
        "birthDate": chance.randrange(10_000),
        "cycleStartTime": chance.randrange(100_000),
        "lastActiveAt": chance.randrange(100_000),
        "locLsu": {
            "bigAxisM": chance.randrange(1_000_000),
            "distLsu": chance.randrange(10),
            "locOneBounce": {"latitude": chance.uniform(-1.5, 1.5), "longitude": chance.uniform(-3, 3)},
            "quality": chance.randrange(100),
            "smallAxisM": chance.randrange(1_000_000),
        },
        "measure": {"azimuth": chance.uniform(0, 6.28), "stdErr": chance.random() / 10},
        "modulationEnum": chance.choice(["FSK_31", "PSK_8", "AM", "QAM_64"]),
        "noteQualiteModulation": chance.randrange(5),
        "paramFreq": {"bandwidth": chance.randrange(5000), "centerFreq": chance.randrange(10_000_000)},
        "sensorId": chance.randrange(10),
        "suivi": chance.choice(["UPDATE", "NEW", "LOST"]),
        "trackId": number,
    }


def _irregular(chance: random.Random, log: dict[str, Any]) -> dict[str, Any]:
    """Another order, a missing object, a new key, or a value of another type."""
    changes: list[dict[str, Any]] = [
        dict(reversed(log.items())),
        log | {"locLsu": None},
        log | {"note": {"text": 'a "quoted" word', "tags": [1, 2]}},
        log | {"sensorId": "unknown"},
        log | {"birthDate": 1.5},
    ]
    return chance.choice(changes)
