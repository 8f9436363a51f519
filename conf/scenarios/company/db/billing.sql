CREATE ROLE billing LOGIN PASSWORD 'pg_4be7a90c13d6f285';
CREATE DATABASE billing OWNER billing;
\connect billing
SET ROLE billing;

CREATE TABLE customers (
    id serial PRIMARY KEY,
    name text NOT NULL,
    email text NOT NULL
);
CREATE TABLE invoices (
    id serial PRIMARY KEY,
    customer integer NOT NULL REFERENCES customers,
    issued date NOT NULL,
    amount numeric(10, 2) NOT NULL,
    paid boolean NOT NULL
);

INSERT INTO customers (name, email) VALUES
    ('Alder Freight', 'accounts@alder-freight.example'),
    ('Brightwater Dental', 'office@brightwater.example'),
    ('Corvid Analytics', 'finance@corvid.example'),
    ('Dunmore Bakeries', 'ap@dunmore.example'),
    ('Eastgate Lettings', 'billing@eastgate.example');
INSERT INTO invoices (customer, issued, amount, paid)
    SELECT id, date_trunc('month', now()) - make_interval(months => age),
           180 + (id * 7919 + age * 1237) % 4200 + id * 0.15, age > 1
    FROM customers, generate_series(0, 17) AS age
    ORDER BY age DESC, id;
