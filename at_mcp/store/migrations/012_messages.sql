-- How far each account's chat log has been read. Nothing sent before `since` is collected.
CREATE TABLE chat_positions (
    did TEXT PRIMARY KEY REFERENCES lanes,
    since REAL NOT NULL,
    rev TEXT,
    -- When the log was last read to its end.
    level_at REAL,
    -- Not 0 while messages wait upstream: the room that the first of them needs.
    wanted_bytes INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

-- A message that is deleted while it is pending loses its text.
CREATE TRIGGER event_rewritten AFTER UPDATE OF body ON events WHEN NOT old.set_aside BEGIN
    UPDATE lanes SET bytes = bytes + length(new.body) - length(old.body) WHERE did = old.did;
    UPDATE outbox_size SET bytes = bytes + length(new.body) - length(old.body);
    UPDATE pending_kinds SET bytes = bytes + length(new.body) - length(old.body)
    WHERE did = old.did AND kind = old.kind;
END
