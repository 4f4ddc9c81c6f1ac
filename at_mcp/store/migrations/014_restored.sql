-- The pauses that a restore made. They are stricter: a grant may not even read.
CREATE TABLE restored (did TEXT PRIMARY KEY REFERENCES pauses ON DELETE CASCADE) WITHOUT ROWID;
