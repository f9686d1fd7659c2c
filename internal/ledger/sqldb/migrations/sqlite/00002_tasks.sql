-- +goose Up

-- The tasks that have a name. A call without one is a task too, and has no row.
-- A name that is used again after a long pause has a row for each use.
CREATE TABLE tasks (
    team      TEXT NOT NULL,
    task      TEXT NOT NULL,
    start     INTEGER NOT NULL, -- the first call's arrival, in Unix nanoseconds
    last_time INTEGER NOT NULL, -- the last call's
    last_id   TEXT NOT NULL,
    json      TEXT NOT NULL,
    PRIMARY KEY (team, task, start)
) WITHOUT ROWID;
CREATE INDEX tasks_by_last_call ON tasks (last_time);

-- Each team's latest outcome for a request. Only that of the record's team counts.
CREATE TABLE request_outcomes (
    request_id TEXT NOT NULL,
    team       TEXT NOT NULL,
    time       INTEGER NOT NULL, -- when it was reported
    waiting    BOOLEAN NOT NULL, -- for its record
    json       TEXT NOT NULL,
    PRIMARY KEY (request_id, team)
) WITHOUT ROWID;
CREATE INDEX waiting_outcomes ON request_outcomes (request_id, time) WHERE waiting;

-- Every outcome that names a task, since its time says which use of the name it is for.
CREATE TABLE task_outcomes (
    team TEXT NOT NULL,
    task TEXT NOT NULL,
    time INTEGER NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (team, task, time, json)
) WITHOUT ROWID;
CREATE INDEX task_outcomes_by_time ON task_outcomes (time);
