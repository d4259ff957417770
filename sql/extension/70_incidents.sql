
-- Looking into an incident.

CREATE FUNCTION zscore_explain(incident_id bigint)
RETURNS TABLE (column_name text, value text, expected double precision, actual double precision, share double precision)
ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_plot_incident(incident_id bigint, format text DEFAULT 'text')
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME';
