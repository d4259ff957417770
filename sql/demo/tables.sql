-- The demo database. Its rows are generated, the same on every run.
CREATE EXTENSION zscore;

-- Noise is made from a key's hash, because random() differs between PostgreSQL versions even when seeded.
CREATE FUNCTION pg_temp.uniform(key text) RETURNS float8
LANGUAGE sql AS $$ SELECT (('x' || left(md5(key), 7))::bit(28)::int + 0.5) / 2 ^ 28 $$;

CREATE FUNCTION pg_temp.normal(key text, mean float8, stddev float8) RETURNS float8
LANGUAGE sql AS $$
    SELECT mean + stddev * sqrt(-2 * ln(pg_temp.uniform(key))) * cos(2 * pi() * pg_temp.uniform(key || '/'))
$$;

-- The goals of each season's top scorer in a made-up league.
CREATE TABLE top_scorers (season int PRIMARY KEY, goals int);
INSERT INTO top_scorers
SELECT 2004 + n, goals
FROM unnest('{17,19,16,18,34,17,20,18,15,27,19,17,18,26,16,19,18,20,17,18}'::int[]) WITH ORDINALITY AS t(goals, n);

-- Three days of readings from three sensors, each with one fault.
CREATE TABLE readings (sensor text, taken_at timestamptz, celsius numeric(5, 2), PRIMARY KEY (sensor, taken_at));
INSERT INTO readings
SELECT sensor, timestamptz '2026-03-01 00:00Z' + step * interval '30 minutes',
       pg_temp.normal(sensor || step, level, noise) + CASE WHEN step = fault_step THEN fault ELSE 0 END
FROM (VALUES ('boiler', 71, 0.8, 60, 9), ('freezer', -18, 0.3, 101, 4), ('office', 21, 0.4, 88, -5))
         AS sensors(sensor, level, noise, fault_step, fault),
     generate_series(0, 143) AS step;

-- A study with a few unusual patients.
CREATE TABLE patients (id int PRIMARY KEY, smoker int, age int, bmi numeric(4, 1), bp int, progression int);
INSERT INTO patients
SELECT id, (pg_temp.uniform('smoker' || id) < 0.2)::int, pg_temp.normal('age' || id, 50, 11), bmi,
       pg_temp.normal('bp' || id, 68 + bmi, 9), pg_temp.normal('progression' || id, 8 * bmi - 50, 30)
FROM generate_series(1, 400) AS id,
     LATERAL (SELECT 17 + exp(pg_temp.normal('bmi' || id, 2.15, 0.36))) AS body(bmi);

-- Twelve weeks of orders with quiet weekends. One country has a two-day outage, and the other a rush.
CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, placed_at timestamptz, country text, amount numeric(8, 2));
INSERT INTO orders (placed_at, country, amount)
SELECT day + n * interval '2 minutes', country, exp(pg_temp.normal(country || days || '/' || n, 3.5, 0.6))
FROM generate_series(0, 83) AS days,
     LATERAL (SELECT timestamptz '2026-01-05 00:00Z' + days * interval '24 hours') AS d(day),
     (VALUES ('DE', 200), ('FR', 120)) AS countries(country, usual),
     LATERAL (SELECT usual * CASE WHEN days % 7 >= 5 THEN 0.6 ELSE 1 END
                           * CASE WHEN country = 'DE' AND days >= 82 THEN 0 WHEN country = 'FR' AND days = 58 THEN 2 ELSE 1 END) AS m(mean),
     generate_series(1, pg_temp.normal(country || days, mean, sqrt(mean))::int) AS n;
CREATE INDEX ON orders (placed_at);

ANALYZE;
