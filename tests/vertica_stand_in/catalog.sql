-- The system tables and functions. A column's comment holds its name as it was spelled, and then its Vertica type.
CREATE SCHEMA v_catalog;
CREATE SCHEMA v_monitor;
CREATE SCHEMA v_internal;

CREATE VIEW v_catalog.nodes AS SELECT 'node0001' AS node_name, 'UP' AS node_state;

CREATE VIEW v_catalog.schemata AS SELECT nspname::text AS schema_name FROM pg_namespace WHERE nspname !~ '^pg_';

CREATE VIEW v_catalog.tables AS
SELECT pg_class.oid::bigint AS table_id, nspname::text AS table_schema, relname::text AS table_name,
    'dbadmin' AS owner_name, obj_description(pg_class.oid, 'pg_class')::timestamptz AS create_time
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind = 'r' AND nspname !~ '^pg_|^information_schema$';

CREATE VIEW v_catalog.columns AS
SELECT table_id, table_schema, table_name, attnum AS ordinal_position, NOT attnotnull AS is_nullable,
    split_part(col_description(attrelid, attnum), E'\n', 1) AS column_name,
    split_part(col_description(attrelid, attnum), E'\n', 2) AS data_type,
    coalesce(pg_get_expr(adbin, adrelid), '') AS column_default, attidentity <> '' AS is_identity
FROM v_catalog.tables JOIN pg_attribute ON attrelid = table_id::oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum;

-- A primary key that is not ENABLED is a check that always holds.
CREATE VIEW v_catalog.constraint_columns AS
SELECT table_id, column_name, 'p' AS constraint_type, contype = 'p' AS is_enabled
FROM pg_constraint JOIN v_catalog.columns ON table_id::oid = conrelid AND ordinal_position = ANY(conkey)
WHERE contype = 'p' OR conname = 'unenforced_primary_key';

CREATE VIEW v_catalog.grants AS
SELECT table_schema::text AS object_schema, table_name::text AS object_name, grantee::text,
    string_agg(privilege_type, ', ' ORDER BY privilege_type) AS privileges_description
FROM information_schema.table_privileges GROUP BY 1, 2, 3;

CREATE VIEW v_monitor.sessions AS
SELECT pid::text AS session_id, application_name AS client_label FROM pg_stat_activity
WHERE datname = current_database();

CREATE FUNCTION v_internal.current_session() RETURNS text RETURN pg_backend_pid()::text;
CREATE FUNCTION v_internal.close_session(id text) RETURNS text RETURN pg_terminate_backend(id::int)::text;
CREATE FUNCTION v_internal.hex_to_binary(hex text) RETURNS bytea RETURN decode(hex, 'hex');
