"""From a feed to charts: serves a year of made-up readings on this machine, fetches them into SQLite and plots them.

It writes air.db and public_html/ in the current folder. A second run adds only the readings that are new.
"""

import json
import math
import random
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).parent
STEP, DAY = 1800, 86_400
LEVELS = {"/harbour": 14, "/hill": 6}


def reading(place, moment):
    """Higher in winter and at rush hours, with spells of weather that last some days."""
    noise = random.Random(f"{place} {moment}")
    season = 1 + 0.35 * math.cos(2 * math.pi * moment / (365.25 * DAY))
    traffic = 1 + 0.2 * math.cos(4 * math.pi * (moment / DAY - 8 / 24))
    weather = 1 + sum(0.16 * math.sin(moment / DAY / days) for days in (0.7, 1.9, 4.3))
    fine = LEVELS[place] * season * traffic * weather * noise.uniform(0.95, 1.05)
    coarse = fine * noise.uniform(1.7, 1.85)
    return {"time": moment, "data": {"pm25": {"v": round(fine, 1)}, "pm10": {"v": round(coarse, 1)}}, "status": "ok"}


class Feed(BaseHTTPRequestHandler):
    def do_GET(self):
        last = int(time.time()) // STEP * STEP
        body = json.dumps([reading(self.path, moment) for moment in range(last - 365 * DAY, last + 1, STEP)]).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


with ThreadingHTTPServer(("127.0.0.1", 0), Feed) as server, tempfile.TemporaryDirectory() as scratch:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    ini = Path(scratch, "dbfetch.ini")
    ini.write_text((HERE / "dbfetch.ini").read_text().replace(":8000", f":{server.server_port}"))
    for command in ("pipelines.fetch", "pipelines.plot"):
        subprocess.run([sys.executable, "-m", command, "-c", ini, "-m", HERE / "models"], check=True)
    server.shutdown()
