"""Posts each new zscore incident, and each change of its state, to WEBHOOK_URL as JSON.

A notification only wakes this up: one that is sent while it is disconnected is lost.
What remains to be posted is read from the tables. The highest id that was posted would
not do for that, because checks that run side by side commit their ids out of order.
"""

import logging
import os
import time

import httpx
import psycopg
from psycopg.rows import TupleRow

UNSENT = """
    SELECT id, state, to_json(i)::text FROM zscore_incidents i
    WHERE NOT EXISTS (
        SELECT FROM webhook_sent s WHERE s.incident_id = i.id AND s.state = i.state)
    ORDER BY id"""
MARK_SENT = """
    INSERT INTO webhook_sent VALUES (%s, %s)
    ON CONFLICT (incident_id) DO UPDATE SET state = excluded.state"""

log = logging.getLogger("webhook")


def post_unsent(db: psycopg.Connection[TupleRow], url: str) -> None:
    headers = {"Content-Type": "application/json"}
    for incident_id, state, body in db.execute(UNSENT):
        try:
            response = httpx.post(url, content=body, headers=headers, timeout=10)
        except httpx.RequestError as error:
            log.warning("incident %s was not delivered: %r", incident_id, error)
            continue
        if response.is_success:
            db.execute(MARK_SENT, (incident_id, state))
        else:
            # Without the URL, which often holds a secret.
            log.warning("incident %s got status %s", incident_id, response.status_code)


def listen(url: str, retry_seconds: float) -> None:
    with psycopg.connect(
        autocommit=True, client_encoding="UTF8", connect_timeout=10
    ) as db:
        db.execute("LISTEN zscore; LISTEN zscore_status")
        while True:
            post_unsent(db, url)
            list(db.notifies(timeout=retry_seconds, stop_after=1))


def main() -> None:
    url = os.environ["WEBHOOK_URL"]
    retry_seconds = float(os.environ.get("RETRY_SECONDS", "30"))
    while True:
        try:
            listen(url, retry_seconds)
        except (psycopg.OperationalError, psycopg.errors.ForeignKeyViolation) as error:
            # The second means that a check was dropped while its incident was posted.
            log.warning("reconnecting: %s", error)
            time.sleep(retry_seconds)


if __name__ == "__main__":
    main()
