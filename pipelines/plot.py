"""Draw the day, week, month and year charts of dbfetch's models, for each location, with a page that shows them."""

import argparse
import logging
import re
import sys
from collections.abc import Sequence
from datetime import datetime


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m pipelines.plot", description=__doc__)
    parser.add_argument("model", metavar="MODEL", nargs="*", help="default: all in the ini file")
    parser.add_argument("-c", "--config", metavar="FILE", default="dbfetch.ini", help="default: dbfetch.ini")
    parser.add_argument("-m", "--models", metavar="FOLDER", default="models", help="default: models")
    parser.add_argument("--size", metavar="WxH", type=_size, default=(1280, 560), help="in pixels (default: 1280x560)")
    parser.add_argument(
        "--until", metavar="TIME", type=datetime.fromisoformat, help="when the charts end (default: now)"
    )
    options = parser.parse_args(arguments)
    logging.basicConfig(handlers=[logging.NullHandler()])  # Beam warns about its optional parts as it is imported.
    from transforms.errors import LoadError, UsageError

    try:
        return _plot(options)
    except LoadError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


def _plot(options: argparse.Namespace) -> int:
    from pipelines.dbfetch.ini import Ini
    from pipelines.dbfetch.site import check_names, write_charts, write_page
    from transforms.errors import LoadError

    ini = Ini(options.config, options.models)
    feeds, drawn = ini.feeds(options.model), []
    check_names(feeds)
    now = (options.until or datetime.now()).replace(tzinfo=None)
    for feed in feeds:
        try:
            print(f"Drew {write_charts(feed, now, options.size):,} charts of {feed.name}.")
            drawn.append(feed)
        except LoadError as error:
            print(f"Error: {feed.name}: {error}", file=sys.stderr)
    for folder in dict.fromkeys(feed.public_html for feed in drawn):
        print(f"See {write_page(ini, folder)}")
    return 0 if drawn == feeds else 3 if drawn else 1


def _size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)x(\d+)", text)
    if not found or not (300 <= int(found[1]) <= 8000 and 180 <= int(found[2]) <= 8000):
        raise argparse.ArgumentTypeError("write it as WIDTHxHEIGHT, from 300x180 to 8000x8000")
    return int(found[1]), int(found[2])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
