-- SPDX-License-Identifier: BSD-3-Clause
-- What a database holds at first. It is filled from the world's facts, so sandboxes differ.
BEGIN;
CREATE TABLE users (id integer PRIMARY KEY, username varchar(64) NOT NULL,
    email varchar(255) NOT NULL UNIQUE, role varchar(32) NOT NULL DEFAULT 'viewer',
    password_hash varchar(255), created_at timestamp DEFAULT CURRENT_TIMESTAMP);
INSERT INTO users (username, email, role, password_hash, created_at)
SELECT key, key || '@${domain}', value, own_sha256(key || '${hash}'),
    datetime('${created}', (id * 86413) || ' seconds')
FROM json_each('{"${admin}": "admin", "${developer}": "developer", "deploy": "service",
    "support": "viewer", "reporting": "viewer"}') WHERE true ON CONFLICT DO NOTHING;

CREATE TABLE api_keys (id integer PRIMARY KEY, service varchar(64) NOT NULL,
    secret varchar(255) NOT NULL, created_at timestamp DEFAULT CURRENT_TIMESTAMP);
INSERT INTO api_keys VALUES (1, 'payments', '${api_key}', datetime('${created}', '3 days'));

CREATE TABLE customers (id integer PRIMARY KEY, name varchar(128) NOT NULL, country varchar(2),
    tier varchar(16) NOT NULL DEFAULT 'free', active boolean NOT NULL DEFAULT true,
    created_at timestamp DEFAULT CURRENT_TIMESTAMP);
WITH RECURSIVE draws (n, x) AS (SELECT 1, ${created_unix}
    UNION ALL SELECT n + 1, x * 48271 % 2147483647 FROM draws WHERE n < 20 + ${patch})
INSERT INTO customers SELECT n,
    ('["Alder", "Brook", "Cedar", "Dune", "Elm", "Fern", "Glen", "Heath"]' ->> (x % 8)) ||
    ('["field", "gate", "haven", "mont", "ridge", "vale", "worth"]' ->> (x / 8 % 7)) || ' ' ||
    ('["Labs", "Logistics", "Foods", "Health", "Media", "Partners"]' ->> (x / 56 % 6)),
    '["US", "US", "DE", "GB", "FR", "CA", "JP"]' ->> (x / 400 % 7),
    '["free", "team", "team", "enterprise"]' ->> (x / 3000 % 4), x % 11 > 0,
    datetime('${created}', (n * 400000 + x % 400000) || ' seconds') FROM draws;

CREATE TABLE invoices (id integer PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers (id), amount numeric(10,2) NOT NULL,
    status varchar(16) NOT NULL DEFAULT 'open', issued_on date);
INSERT INTO invoices (customer_id, amount, status, issued_on)
SELECT c.id, (unixepoch(c.created_at) + value * 7919) % 240000 / 100.0 + 19,
    iif((c.id + value) % 7, 'paid', 'open'), date(c.created_at, value || ' months')
FROM customers c, json_each('[1, 2, 3]') WHERE tier <> 'free' ORDER BY 4;
COMMIT;
