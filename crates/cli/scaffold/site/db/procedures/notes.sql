-- Each procedure is a Rust function, for the services that casemate.toml grants it to.

-- name: recent_notes :many
-- returns: id i64, body text
SELECT id, body FROM notes ORDER BY id DESC LIMIT 20;

-- name: add_note :count
-- params: body text
INSERT INTO notes (body) VALUES (:body);
