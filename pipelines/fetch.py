"""Fetch JSON from the locations in dbfetch's ini file, and store it as its models say.

examples:
  %(prog)s -c dbfetch.ini -m models
      every model in the ini file
  %(prog)s waqi --null=-
      one model, whose feed writes "-" for a missing number
"""

from pipelines.command import Command, run_command
from pipelines.dbfetch.options import OFFERED, FetchOptions

COMMAND = Command(
    "pipelines.fetch", __doc__, "pipelines.dbfetch.job", "[-c FILE] [-m FOLDER] [MODEL ...]", FetchOptions, OFFERED
)

if __name__ == "__main__":
    run_command(COMMAND)
