"""Writing to PostgreSQL."""

from connectors.postgres.write import PostgresWrite

__all__ = ["PostgresWrite"]
