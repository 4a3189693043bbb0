"""Packaging. `io/` is a source root, because Python cannot import a package named `io`."""

from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
SYSTEMS: dict[str, list[str]] = {
    "kafka": ["confluent-kafka>=2.16"],
    "sql": ["sqlalchemy>=2.0.30"],
    "mysql": ["pymysql>=1.1", "sqlalchemy>=2.0.30"],
    "mqtt": ["paho-mqtt>=2.1"],
    "plot": ["matplotlib>=3.9", "sqlalchemy>=2.0.30"],
}
ALL = sorted({package for packages in SYSTEMS.values() for package in packages})
# Not in `all`: Beam imports these whenever they are installed, which slows every start.
CLOUDS = {"s3": ["apache-beam[aws]"], "gcp": ["apache-beam[gcp]"]}

setup(
    name="beamload",
    version="0.1.0",
    description="Apache Beam transforms and pipelines that load files into databases, with every row accounted for",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=find_packages(include=["pipelines*", "transforms*"]) + find_packages("io"),
    package_dir={"connectors": "io/connectors"},
    package_data={"": ["py.typed"], "pipelines": ["templates/*.yaml", "example_orders.csv"]},
    install_requires=(ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines(),
    extras_require={
        **SYSTEMS,
        **CLOUDS,
        "all": ALL,
        "dev": [
            *ALL,
            "build",
            "hypothesis",
            "mypy",
            "pytest",
            "pytest-timeout",
            "pytest-xdist",
            "ruff",
            "setuptools>=77",
            "trustme",
            "types-PyYAML",
            "types-tqdm",
        ],
        "benchmark": ["adbc-driver-postgresql", "dlt[postgres]"],
    },
)
