-- SPDX-License-Identifier: BSD-3-Clause
-- As much of MySQL's catalogue as SHOW and mysqldump need. Each paragraph makes one table.

CREATE TEMP TABLE information_schema_schemata (SCHEMA_NAME text, DEFAULT_CHARACTER_SET_NAME text,
    DEFAULT_COLLATION_NAME text);
INSERT INTO information_schema_schemata SELECT key, 'utf8mb4', 'utf8mb4_0900_ai_ci'
FROM json_each(own_databases()) ORDER BY key;

CREATE TEMP TABLE information_schema_tables (TABLE_SCHEMA text, TABLE_NAME text, TABLE_TYPE text,
    ENGINE text, TABLE_COMMENT text);
INSERT INTO information_schema_tables SELECT own_setting('loaded'), name,
    iif(type = 'view', 'VIEW', 'BASE TABLE'), iif(type = 'view', NULL, 'InnoDB'), ''
FROM main.sqlite_schema WHERE type IN ('table', 'view') AND substr(name, 1, 7) <> 'sqlite_'
ORDER BY name;

CREATE TEMP TABLE information_schema_statistics (TABLE_SCHEMA text, TABLE_NAME text,
    NON_UNIQUE integer, INDEX_NAME text, SEQ_IN_INDEX integer, COLUMN_NAME text);
INSERT INTO information_schema_statistics SELECT TABLE_SCHEMA, TABLE_NAME, 0, 'PRIMARY', pk, name
FROM information_schema_tables, pragma_table_info(TABLE_NAME) WHERE pk
UNION ALL SELECT TABLE_SCHEMA, TABLE_NAME, NOT i."unique",
    iif(i.origin = 'u', (SELECT name FROM pragma_index_info(i.name)), i.name), c.seqno + 1, c.name
FROM information_schema_tables, pragma_index_list(TABLE_NAME) i, pragma_index_info(i.name) c
WHERE i.origin <> 'pk';

CREATE TEMP TABLE information_schema_columns (TABLE_SCHEMA text, TABLE_NAME text, COLUMN_NAME text,
    ORDINAL_POSITION integer, COLUMN_DEFAULT text, IS_NULLABLE text, DATA_TYPE text,
    COLUMN_TYPE text, COLUMN_KEY text, EXTRA text, GENERATION_EXPRESSION text, COLUMN_COMMENT text);
INSERT INTO information_schema_columns SELECT TABLE_SCHEMA, TABLE_NAME, name, cid + 1,
    CASE dflt_value WHEN 'true' THEN '1' WHEN 'false' THEN '0' WHEN 'NULL' THEN NULL
        ELSE trim(dflt_value, '''') END,
    iif("notnull" OR pk, 'NO', 'YES'), NULL,
    CASE lower(type) WHEN '' THEN 'text' WHEN 'integer' THEN 'int' WHEN 'boolean' THEN 'tinyint(1)'
        ELSE replace(replace(lower(type), 'numeric', 'decimal'), ' , ', ',') END,
    ifnull((SELECT CASE WHEN pk THEN 'PRI' WHEN NON_UNIQUE THEN 'MUL' ELSE 'UNI' END
        FROM information_schema_statistics s
        WHERE s.TABLE_NAME = t.TABLE_NAME AND s.COLUMN_NAME = name), ''),
    iif(pk AND lower(type) = 'integer', 'auto_increment', ''), '', ''
FROM information_schema_tables t, pragma_table_info(t.TABLE_NAME);
UPDATE information_schema_columns SET DATA_TYPE = split_part(COLUMN_TYPE, '(', 1);

CREATE TEMP TABLE own_definitions (name text, definition text);
INSERT INTO own_definitions SELECT TABLE_NAME, 'CREATE TABLE `' || TABLE_NAME || '` (' || char(10) ||
    group_concat('  ' || line, ',' || char(10)) || char(10) ||
    ') ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci'
FROM (SELECT TABLE_NAME, '`' || COLUMN_NAME || '` ' || COLUMN_TYPE ||
        iif(IS_NULLABLE = 'NO', ' NOT NULL', '') || ifnull(' DEFAULT ' ||
        iif(COLUMN_DEFAULT = 'CURRENT_TIMESTAMP', COLUMN_DEFAULT, nullif(quote(COLUMN_DEFAULT), 'NULL')), '') ||
        rtrim(' ' || upper(EXTRA)) AS line FROM information_schema_columns
    UNION ALL SELECT TABLE_NAME, iif(INDEX_NAME = 'PRIMARY', 'PRIMARY KEY',
        iif(NON_UNIQUE, 'KEY `', 'UNIQUE KEY `') || INDEX_NAME || '`') ||
        ' (`' || group_concat(COLUMN_NAME, '`,`') || '`)'
    FROM information_schema_statistics GROUP BY TABLE_NAME, INDEX_NAME)
GROUP BY TABLE_NAME;

CREATE TEMP TABLE mysql_user (Host text, User text, plugin text, authentication_string text);
INSERT INTO mysql_user SELECT iif(key = 'root', 'localhost', '%'), key, 'mysql_native_password',
    '*' || upper(sha1(key || '${hash}')) FROM json_each(own_roles());

CREATE TEMP TABLE own_variables (Variable_name text, Value text);
INSERT INTO own_variables SELECT key, value FROM json_each(own_settings())
WHERE key NOT LIKE '@%' ORDER BY key;

-- The end.
