"""Any database that SQLAlchemy reaches. SQLite, MariaDB and MySQL each have a dialect of their own."""

from connectors.extras import needs

with needs("sql"):
    from connectors.sql.write import SqlWrite

__all__ = ["SqlWrite"]
