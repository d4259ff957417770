-- The last step from format 1 to format 2. The new columns and tables of check_tables.sql are already there.

ALTER TABLE @.zscore_checks
    ALTER time_column DROP NOT NULL,
    ALTER format_version SET DEFAULT 2,
    DROP CONSTRAINT IF EXISTS zscore_checks_format_version_check;
-- Under an old snapshot, these two fail if a check has since run or been added. So no incident is missed below.
UPDATE @.zscore_checks SET format_version = 2;
ALTER TABLE @.zscore_checks ADD CHECK (format_version = 2);

-- What an earlier revision measured is not on record.
UPDATE @.zscore_incidents i SET metric = c.metric, column_name = c.value_column
FROM @.zscore_checks c WHERE c.name = i.check_name AND c.revision = i.revision;

INSERT INTO @.zscore_findings (incident_id, group_key, metric, column_name, started_at, last_at,
                               is_ongoing, is_retracted, is_lead)
SELECT i.id, i.group_key, c.metric, c.value_column, i.started_at, i.last_at, i.is_ongoing, i.state = 'retracted', true
FROM @.zscore_incidents i JOIN @.zscore_checks c ON c.name = i.check_name ORDER BY i.id;
