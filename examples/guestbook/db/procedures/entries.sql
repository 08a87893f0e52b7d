-- name: latest_entries :many
-- returns: name text, message text, signed_at timestamp
SELECT name, message, signed_at FROM entries ORDER BY id DESC LIMIT 50;

-- name: add_entry :count
-- params: name text, message text
INSERT INTO entries (name, message) VALUES (:name, :message);
