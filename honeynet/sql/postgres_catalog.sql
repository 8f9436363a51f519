-- SPDX-License-Identifier: BSD-3-Clause
-- As much of PostgreSQL's catalogue as psql and pg_dump need. Each paragraph makes one table.
-- Columns named own_* are ours, and so is the use of atttypmod for the name of a column's type.

CREATE TEMP TABLE own_tables (oid integer, name text, type text, sql text);
INSERT INTO own_tables SELECT 16384 + rowid * 8, name, type, sql FROM main.sqlite_schema
WHERE type IN ('table', 'view') AND substr(name, 1, 7) <> 'sqlite_';

CREATE TEMP TABLE own_indexes (own_oid integer, own_table integer, own_name text, own_kind text,
    own_unique boolean, own_columns text, own_definition text);
INSERT INTO own_indexes SELECT t.oid + 1, t.oid, t.name || '_pkey', 'p', true,
    group_concat(c.name, ', '), t.name
FROM own_tables t, pragma_table_info(t.name) c WHERE c.pk GROUP BY t.oid;
INSERT INTO own_indexes SELECT t.oid * 100 + i.seq, t.oid,
    iif(i.origin = 'u', t.name || '_' || group_concat(c.name, '_') || '_key', i.name),
    nullif(i.origin, 'c'), i."unique", group_concat(c.name, ', '), t.name
FROM own_tables t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
WHERE i.origin <> 'pk' GROUP BY i.name;
UPDATE own_indexes SET own_definition = 'CREATE ' || iif(own_unique, 'UNIQUE ', '') || 'INDEX ' ||
    own_name || ' ON public.' || own_definition || ' USING btree (' || own_columns || ')';

CREATE TEMP TABLE pg_namespace (oid integer, nspname text, nspowner integer, nspacl text, tableoid);
INSERT INTO pg_namespace VALUES (11, 'pg_catalog', 10, NULL, 2615),
    (2200, 'public', 6171, '{pg_database_owner=UC/pg_database_owner,=U/pg_database_owner}', 2615),
    (13207, 'information_schema', 10, NULL, 2615);

CREATE TEMP TABLE pg_description (objoid integer, classoid integer, objsubid integer, description);
INSERT INTO pg_description VALUES (2200, 2615, 0, 'standard public schema');

CREATE TEMP TABLE pg_type (oid integer, typname text, typnamespace integer, typowner integer,
    typtype text, typstorage text, typisdefined boolean, tableoid);
INSERT INTO pg_type VALUES (25, 'text', 11, 10, 'b', 'x', true, 1247);

CREATE TEMP TABLE pg_class (oid integer, relname text, relkind text, relhasindex boolean,
    relhastriggers boolean, relnamespace integer DEFAULT 2200, relowner integer DEFAULT 16300,
    relam integer DEFAULT 2, reltablespace integer DEFAULT 0, reloftype integer DEFAULT 0,
    relchecks integer DEFAULT 0, relpersistence text DEFAULT 'p', relreplident text DEFAULT 'd',
    relpages integer DEFAULT 1, reltuples integer DEFAULT -1, relispartition boolean DEFAULT false,
    relrowsecurity boolean DEFAULT false, relispopulated boolean DEFAULT true, tableoid DEFAULT 1259);
INSERT INTO pg_class (oid, relname, relkind, relhasindex, relhastriggers)
SELECT oid, name, iif(type = 'view', 'v', 'r'), oid IN (SELECT own_table FROM own_indexes), true
FROM own_tables UNION ALL SELECT own_oid, own_name, 'i', false, false FROM own_indexes;

CREATE TEMP TABLE pg_am (oid integer, amname text, amtype text, tableoid DEFAULT 2601);
INSERT INTO pg_am (oid, amname, amtype) VALUES (2, 'heap', 't');

CREATE TEMP TABLE pg_attribute (attrelid integer, attnum integer, attname text, atttypmod text,
    attnotnull boolean, atthasdef boolean, attidentity text, own_default text,
    atttypid integer DEFAULT 25, attisdropped boolean DEFAULT false, attgenerated text DEFAULT '',
    attislocal boolean DEFAULT true, attstattarget integer DEFAULT -1, attstorage text DEFAULT 'x',
    attcollation integer DEFAULT 0);
INSERT INTO pg_attribute (attrelid, attnum, attname, atttypmod, attnotnull, atthasdef, attidentity,
    own_default)
SELECT t.oid, c.cid + 1, c.name,
    CASE lower(c.type) WHEN '' THEN 'text' WHEN 'int' THEN 'integer' WHEN 'num' THEN 'numeric'
        WHEN 'timestamp' THEN 'timestamp without time zone'
        WHEN 'timestamptz' THEN 'timestamp with time zone'
        ELSE replace(replace(lower(c.type), 'varchar', 'character varying'), ' , ', ',') END,
    c."notnull" OR c.pk, c.dflt_value IS NOT NULL, iif(c.pk AND lower(c.type) = 'integer', 'd', ''),
    replace(c.dflt_value, 'own_uuid', 'gen_random_uuid')
FROM own_tables t, pragma_table_info(t.name) c;

CREATE TEMP TABLE pg_attrdef (oid integer, adrelid integer, adnum integer, adbin text, tableoid);
INSERT INTO pg_attrdef SELECT attrelid * 1000 + attnum, attrelid, attnum, own_default, 2604
FROM pg_attribute WHERE atthasdef;

CREATE TEMP TABLE pg_index (indexrelid integer, indrelid integer, indisprimary boolean,
    indisunique boolean, indisvalid boolean, indisready boolean, indisclustered boolean,
    indnatts integer, indnkeyatts integer, indkey text);
INSERT INTO pg_index SELECT own_oid, own_table, own_kind IS 'p', own_unique, true, true, false,
    count(*), count(*), group_concat(attnum, ' ')
FROM own_indexes JOIN pg_attribute ON attrelid = own_table
    AND instr(', ' || own_columns || ',', ' ' || attname || ',') GROUP BY own_oid;

CREATE TEMP TABLE pg_constraint (oid integer, conname text, contype text, conrelid integer,
    conindid integer, confrelid integer, own_definition text, conparentid integer DEFAULT 0,
    connamespace integer DEFAULT 2200, tableoid DEFAULT 2606);
INSERT INTO pg_constraint (oid, conname, contype, conrelid, conindid, confrelid, own_definition)
SELECT own_oid + 50000000, own_name, own_kind, own_table, own_oid, 0,
    iif(own_kind = 'p', 'PRIMARY KEY (', 'UNIQUE (') || own_columns || ')'
FROM own_indexes WHERE own_kind IS NOT NULL
UNION ALL SELECT t.oid * 100 + 50 + f.id, t.name || '_' || f."from" || '_fkey', 'f', t.oid, 0, r.oid,
    'FOREIGN KEY (' || f."from" || ') REFERENCES public.' || r.name || '(' || ifnull(f."to", 'id') || ')'
FROM own_tables t, pragma_foreign_key_list(t.name) f JOIN own_tables r ON r.name = f."table"
WHERE f.seq = 0;

CREATE TEMP TABLE pg_database (oid integer, datname text, datdba integer, datistemplate boolean,
    datallowconn boolean, encoding integer, datcollate text, datctype text, datlocprovider text,
    datconnlimit integer, dattablespace integer);
INSERT INTO pg_database SELECT 16000 + id, key, iif(key = 'postgres' OR key LIKE 'template_', 10, 16300),
    key LIKE 'template_', key <> 'template0', 6, 'en_US.UTF-8', 'en_US.UTF-8', 'c', -1, 1663
FROM json_each(own_databases());

CREATE TEMP TABLE pg_tablespace (oid integer, spcname text, spcowner integer);
INSERT INTO pg_tablespace VALUES (1663, 'pg_default', 10), (1664, 'pg_global', 10);

CREATE TEMP TABLE pg_roles (oid integer, rolname text, rolsuper boolean, rolinherit boolean,
    rolcreaterole boolean, rolcreatedb boolean, rolcanlogin boolean, rolreplication boolean,
    rolbypassrls boolean, rolconnlimit integer, rolpassword text);
INSERT INTO pg_roles
SELECT CASE key WHEN 'postgres' THEN 10 WHEN '${app}' THEN 16300 ELSE 16300 + id END, key,
    key = 'postgres', true, key <> 'readonly', key <> 'readonly', true, key = 'postgres',
    key = 'postgres', -1, '********' FROM json_each(own_roles())
UNION ALL VALUES (6171, 'pg_database_owner', false, true, false, false, false, false, false, -1, NULL);

CREATE TEMP TABLE pg_user (usename text, usesysid integer, usecreatedb boolean, usesuper boolean,
    passwd text);
INSERT INTO pg_user SELECT rolname, oid, rolcreatedb, rolsuper, rolpassword FROM pg_roles
WHERE rolcanlogin;

CREATE TEMP TABLE pg_settings (name text, setting text);
INSERT INTO pg_settings SELECT key, value FROM json_each(own_settings()) ORDER BY key;

CREATE TEMP TABLE pg_tables (schemaname text, tablename text, tableowner text);
INSERT INTO pg_tables SELECT 'public', name, '${app}' FROM own_tables WHERE type = 'table';

CREATE TEMP TABLE pg_indexes (schemaname text, tablename text, indexname text, indexdef text);
INSERT INTO pg_indexes SELECT 'public', name, own_name, own_definition
FROM own_indexes JOIN own_tables ON oid = own_table;

CREATE TEMP TABLE pg_stat_user_tables (relid integer, schemaname text, relname text);
INSERT INTO pg_stat_user_tables SELECT oid, 'public', name FROM own_tables WHERE type = 'table';

CREATE TEMP TABLE pg_stat_activity (datname text, pid integer, usename text, state text);
INSERT INTO pg_stat_activity VALUES ('${app}', 2${uptime_days}7, '${app}', 'idle'),
    (own_setting('database'), 3${uptime_days}1, own_setting('user'), 'active');

CREATE TEMP TABLE information_schema_schemata (catalog_name text, schema_name text);
INSERT INTO information_schema_schemata SELECT own_setting('database'), nspname FROM pg_namespace;

CREATE TEMP TABLE information_schema_tables (table_catalog text, table_schema text,
    table_name text, table_type text);
INSERT INTO information_schema_tables SELECT own_setting('database'), 'public', name,
    iif(type = 'view', 'VIEW', 'BASE TABLE') FROM own_tables;

CREATE TEMP TABLE information_schema_columns (table_catalog text, table_schema text,
    table_name text, column_name text, ordinal_position integer, column_default text,
    is_nullable text, data_type text);
INSERT INTO information_schema_columns SELECT own_setting('database'), 'public', name, attname,
    attnum, own_default, iif(attnotnull, 'NO', 'YES'), split_part(atttypmod, '(', 1)
FROM own_tables JOIN pg_attribute ON attrelid = oid;

-- The end.
