"""A shop's orders go from CSV into GridDB, from there to Kafka, and out of Kafka's own console consumer.

It needs a checkout in which scripts/setup and scripts/setup-kafka have run. Unless you name your own servers, it starts
a real Kafka broker and the tests' stand-in for GridDB, both on loopback, and stops them at the end.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent.parent / "tests"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--webapi_url", help="such as http://host:8081, with admin's password in GRIDDB_PASSWORD")
    parser.add_argument("--brokers", help="such as host:9092")
    given = parser.parse_args()
    from griddb_stand_in import PASSWORD, StandIn
    from kafka_broker import TARGET, Broker, java

    if not (TARGET / "ready").exists():
        sys.exit("Run scripts/setup-kafka first.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        brokers = given.brokers or stack.enter_context(Broker(folder / "kafka")).address
        webapi = given.webapi_url or f"http://127.0.0.1:{stack.enter_context(StandIn()).server_port}"
        if not given.webapi_url:
            os.environ["GRIDDB_PASSWORD"] = PASSWORD

        container = f"griddb+{webapi.replace('://', '://admin@')}/defaultCluster/public/KafkaGridDB"
        beamload("load", f"--input={HERE / 'orders.csv'}", f"--output={container}", "--key=name",
                 "--password=env:GRIDDB_PASSWORD")  # fmt: skip
        beamload("run", str(HERE / "connect-jdbc.properties"), f"--webapi_url={webapi}", f"--output=kafka://{brokers}",
                 f"--report={folder / 'report.json'}")  # fmt: skip

        published = json.loads((folder / "report.json").read_text())["written"]
        reading = f"--topic gridstore-03-KafkaGridDB --from-beginning --max-messages {published}".split()
        reading += ["--bootstrap-server", brokers]
        print("\n$ kafka-console-consumer.sh", *reading, flush=True)
        consumer = java("org.apache.kafka.tools.consumer.ConsoleConsumer", *reading)
        print(subprocess.run(consumer, check=True, capture_output=True, text=True).stdout, end="")


def beamload(module: str, *arguments: str) -> None:
    print(f"\n$ python -m pipelines.{module} {shlex.join(arguments)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", f"pipelines.{module}", *arguments]).returncode:
        sys.exit(status)


if __name__ == "__main__":
    main()
