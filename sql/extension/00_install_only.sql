-- The files of this folder, joined in order, are the install script. All but this one are in the update script
-- too, so this one holds what every released version has and PostgreSQL cannot replace.
--
-- Both scripts run as a superuser in a schema that others may write to, so they name every function
-- that they call with its schema or with its exact argument types, or else set search_path first.

\echo Use "CREATE EXTENSION zscore" to load this file. \quit

CREATE TYPE zscore_baseline AS (method text, n bigint, center double precision, spread double precision);
COMMENT ON TYPE zscore_baseline IS 'the center and spread of n values, to score other values against';
