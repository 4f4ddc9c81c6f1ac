"""What the operator has been alerted to, so that a restart neither repeats nor forgets it."""

import json
from sqlite3 import Connection

from at_mcp.protocol.syntax import Json
from at_mcp.store.database import Table, transaction


class SavedAlerts(Table):
    """The troubles that were announced and have not ended, and the alerts yet to be accepted."""

    @transaction
    def load(self, sql: Connection) -> tuple[dict[str, Json], list[Json]]:
        row = sql.execute("SELECT value FROM facts WHERE name = 'alerts'").fetchone()
        saved = json.loads(row[0]) if row else {"announced": {}, "unsent": []}
        return saved["announced"], saved["unsent"]

    @transaction
    def save(self, sql: Connection, announced: dict[str, Json], unsent: list[Json]) -> None:
        saved = json.dumps({"announced": announced, "unsent": unsent})
        sql.execute("REPLACE INTO facts VALUES ('alerts', ?)", (saved,))
