-- `key` is the limit's. The window's end follows from the budget, which the operator may change.
CREATE TABLE budgets (
    did TEXT NOT NULL,
    key TEXT NOT NULL,
    used INTEGER NOT NULL,
    opened_at REAL NOT NULL,
    PRIMARY KEY (did, key)
) WITHOUT ROWID
