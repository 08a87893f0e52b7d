CREATE TABLE users (
    id BIGINT PRIMARY KEY,
    org BIGINT NOT NULL,
    role TEXT,
    hash TEXT NOT NULL,
    tokens_valid_from TEXT NOT NULL
);
CREATE TABLE signed_out (token TEXT PRIMARY KEY, issued_at TEXT NOT NULL);
