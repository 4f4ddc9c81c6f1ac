-- The event that a reply acknowledges when it lands.
ALTER TABLE journal ADD COLUMN acknowledges TEXT;
CREATE INDEX journal_acknowledging ON journal (did, acknowledges)
WHERE acknowledges NOTNULL AND NOT landed;

-- The pending posts that the AppView has shown since they were saved.
CREATE TABLE indexed_events (place INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE);

-- The pending reactions that were shown on one line, under one id.
CREATE TABLE folds (
    id TEXT NOT NULL,
    place INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    PRIMARY KEY (id, place)
) WITHOUT ROWID;
CREATE INDEX folds_by_place ON folds (place)
