"""Reading files as Embulk's csv and json parsers do, for `pipelines.run`."""
