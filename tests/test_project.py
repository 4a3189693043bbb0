"""The project as a whole: its packages and its docs."""

import ast
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import ROOT, examples, run_command, run_example, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Pages that need more than PostgreSQL. Their system's tests run them.
OWN_SERVERS = {"geometry.md", "json.md", "punch.md", "dbfetch.md", "http.md", "opentsdb.md", "sql.md", "vertica.md"}
OWN_SERVERS |= {"griddb.md", "kafka.md"}
TESTING_PAGE = ROOT / "docs/testing.md"  # The test of the wheel runs it, with pytest.


def blocks(language):
    pages = [page for page in PAGES if page.name not in OWN_SERVERS and page != TESTING_PAGE]
    return [pytest.param(code, id=page.name) for page in pages for _, code in examples(page, language)]


@pytest.fixture
def example_files(db, monkeypatch):
    """The docs' `orders.csv`, and libpq's defaults pointing at an empty database."""
    shutil.copy(ROOT / "pipelines/example_orders.csv", "orders.csv")
    for name, value in {"PGHOST": "127.0.0.1", "PGPORT": db.port, "PGUSER": "postgres", "PGDATABASE": db.name}.items():
        monkeypatch.setenv(name, str(value))


@pytest.mark.usefixtures("example_files")
@pytest.mark.parametrize(
    "code", [*blocks("python"), *(pytest.param(path.read_text(), id=path.name) for path in ROOT.glob("examples/*.py"))]
)
def test_python_example_runs(db, code):
    run_example("python", code)
    assert not any(table.startswith("_beamload") for table in db.tables())


@pytest.mark.usefixtures("example_files")
@pytest.mark.parametrize("code", [each for each in blocks("sh") if "-m pipelines." in each.values[0]])
def test_command_example_runs(db, code):
    run_example("sh", code, {"postgresql://me@db/shop": db.url})


def test_links_between_pages_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_imports_point_one_way():
    for folder, forbidden in [("transforms", {"connectors", "pipelines", "psycopg"}), ("io", {"pipelines"})]:
        for path in (ROOT / folder).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
            modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
            assert not forbidden & {module.partition(".")[0] for module in modules}, path


def test_wheel_built_from_the_source_package_runs_on_its_own(db):
    shutil.copytree(ROOT, "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "target", "__pycache__"))
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir=dist", "source"], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
    shipped = {str(path.relative_to("site")) for path in Path("site").rglob("*.py")}
    sources = [path for package in ("pipelines", "transforms", "io") for path in (ROOT / package).rglob("*.py")]
    assert shipped == {str(path.relative_to(ROOT)).removeprefix("io/") for path in sources}
    arguments = ["--input=site/pipelines/example_orders.csv", f"--output={db.url}", "--table=t"]
    assert run_command(*arguments, env=os.environ | {"PYTHONPATH": "site"}).returncode == 0
    assert len(db.rows()) == 5
    check_testing_page(Path("site").absolute())


def check_testing_page(site):
    """Each block is a file of a user's project, named by its first line."""
    files = [code for _, code in examples(TESTING_PAGE, "python")]
    for code in files:
        write(f"project/{code.splitlines()[0].removeprefix('# ')}", code)
    origin = f"import connectors.testing as t\ndef test_origin(): assert t.__file__.startswith({str(site)!r})"
    write("project/test_origin.py", origin)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    # A setting of the user's own, which the fixture's server cannot meet.
    environment |= {"PYTHONPATH": str(site), "PGSSLMODE": "require", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    arguments = [sys.executable, "-m", "pytest", "-q", "-Werror::pytest.PytestWarning"]
    done = subprocess.run(arguments, cwd="project", env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{''.join(files).count('def test_') + 1} passed" in done.stdout


def test_only_the_fixtures_import_pytest():
    code = "import sys, connectors.testing, pipelines.load; assert 'pytest' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
