-- +goose Up

-- The tables are those of the SQLite ledger, whose migration describes them.
-- Keys compare as bytes, as they do in Go, whatever the database's locale.

-- A partition holds a week, and is made when its first record comes. Writers
-- take turns, so seq rises in the order of their commits.
CREATE TABLE records (
    seq         BIGSERIAL,
    time        BIGINT NOT NULL,
    id          TEXT COLLATE "C" NOT NULL,
    team        TEXT COLLATE "C" NOT NULL,
    model       TEXT COLLATE "C" NOT NULL,
    response_id TEXT COLLATE "C",
    json        TEXT NOT NULL,
    PRIMARY KEY (id, time)
) PARTITION BY RANGE (time);
CREATE INDEX records_by_seq ON records (seq);
CREATE INDEX records_by_time ON records (time, seq);
CREATE INDEX records_by_response_id ON records (response_id) WHERE response_id IS NOT NULL;

CREATE TABLE sums (
    seq    BIGSERIAL PRIMARY KEY,
    width  BIGINT NOT NULL,
    start  BIGINT NOT NULL,
    main   BYTEA NOT NULL,
    detail BYTEA NOT NULL
);
CREATE INDEX sums_by_slot ON sums (width, start);

CREATE TABLE service (
    seq    BIGSERIAL PRIMARY KEY,
    width  BIGINT NOT NULL,
    start  BIGINT NOT NULL,
    main   BYTEA NOT NULL,
    detail BYTEA NOT NULL
);
CREATE INDEX service_by_slot ON service (width, start);

CREATE TABLE backends_reporting_hits (
    backend TEXT COLLATE "C" PRIMARY KEY
);

CREATE TABLE shelves (
    kind TEXT COLLATE "C" NOT NULL,
    id   TEXT COLLATE "C" NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (kind, id)
);

CREATE TABLE audit (
    time  BIGINT NOT NULL,
    id    TEXT COLLATE "C" NOT NULL,
    kind  TEXT NOT NULL,
    actor TEXT NOT NULL,
    model TEXT NOT NULL,
    team  TEXT NOT NULL,
    class TEXT NOT NULL,
    json  TEXT NOT NULL,
    PRIMARY KEY (time, id)
);

CREATE TABLE timelines (
    kind  TEXT COLLATE "C" NOT NULL,
    until BIGINT NOT NULL,
    start BIGINT NOT NULL,
    id    TEXT COLLATE "C" NOT NULL,
    json  TEXT NOT NULL,
    PRIMARY KEY (kind, until, start, id)
);

CREATE TABLE tasks (
    team      TEXT COLLATE "C" NOT NULL,
    task      TEXT COLLATE "C" NOT NULL,
    start     BIGINT NOT NULL,
    last_time BIGINT NOT NULL,
    last_id   TEXT COLLATE "C" NOT NULL,
    json      TEXT NOT NULL,
    PRIMARY KEY (team, task, start)
);
CREATE INDEX tasks_by_last_call ON tasks (last_time);

CREATE TABLE request_outcomes (
    request_id TEXT COLLATE "C" NOT NULL,
    team       TEXT COLLATE "C" NOT NULL,
    time       BIGINT NOT NULL,
    waiting    BOOLEAN NOT NULL,
    json       TEXT NOT NULL,
    PRIMARY KEY (request_id, team)
);
CREATE INDEX waiting_outcomes ON request_outcomes (request_id, time) WHERE waiting;

-- An outcome's JSON can be too long for an index, so its hash stands for it.
CREATE TABLE task_outcomes (
    team TEXT COLLATE "C" NOT NULL,
    task TEXT COLLATE "C" NOT NULL,
    time BIGINT NOT NULL,
    json TEXT NOT NULL
);
CREATE UNIQUE INDEX task_outcomes_by_task ON task_outcomes (team, task, time, hashtextextended(json, 0));
CREATE INDEX task_outcomes_by_time ON task_outcomes (time);

-- Which gateway sends an alert that all of them have noticed.
CREATE TABLE claims (
    key    TEXT COLLATE "C" PRIMARY KEY,
    state  TEXT NOT NULL,
    holder TEXT NOT NULL,
    until  TIMESTAMPTZ NOT NULL
);
