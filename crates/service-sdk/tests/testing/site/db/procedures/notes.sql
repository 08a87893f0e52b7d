-- name: add_note :count
-- params: author i64, body text
INSERT INTO notes (author, body) VALUES (:author, :body);

-- name: notes :many
-- returns: body text
SELECT body FROM notes ORDER BY body;

-- name: my_notes :many
-- returns: body text
SELECT body FROM notes WHERE author = :current_user ORDER BY body;

-- name: scarce :many
-- returns: body text
SELECT body FROM notes;

-- name: wipe :count
DELETE FROM notes;
