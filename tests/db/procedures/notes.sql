-- name: note :opt
-- params: key i64
-- returns: id i64, body text
-- merge: key = id
SELECT * FROM notes WHERE id IN (:key);

-- name: add_note :count
-- params: id i64, body text
INSERT INTO notes (id, body) VALUES (:id, :body);
