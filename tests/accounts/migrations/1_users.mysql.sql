CREATE TABLE users (
    id BIGINT PRIMARY KEY,
    org BIGINT NOT NULL,
    role TEXT,
    hash TEXT NOT NULL,
    tokens_valid_from DATETIME(6) NOT NULL
);
CREATE TABLE signed_out (token CHAR(36) PRIMARY KEY, issued_at DATETIME(6) NOT NULL);
