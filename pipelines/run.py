"""Run the job that a file describes: a template, a Punch topology, Embulk's YAML or Kafka Connect's properties.

examples:
  %(prog)s topology.json --follow
"""

from pipelines.command import Command, run_command
from pipelines.formats import RunOptions

if __name__ == "__main__":
    run_command(Command("pipelines.run", __doc__, "pipelines.formats", "FILE [options]", RunOptions))
