-- name: hash_of :opt
-- params: id i64
-- returns: x i64, y bytes
-- merge: id = x
SELECT y, x FROM tab WHERE x IN (:id);

-- name: doc :opt
-- params: id i64
-- returns: id i64, owner i64
-- merge: id = id
SELECT id, owner FROM doc WHERE id IN (:id) AND owner = :current_user;

-- name: docs :many
-- returns: id i64
SELECT id FROM doc WHERE owner = :current_user ORDER BY id;

-- name: is_live :opt
-- returns: id i64
SELECT id FROM person WHERE id = :current_user;

-- name: fill :count
-- params: ids i64[], hash bytes
-- each: ids
INSERT INTO tab (x, y) VALUES (:ids, :hash);

-- name: note :count
-- params: body text
INSERT INTO note (body) VALUES (:body);

-- name: notes :many
-- returns: body text
SELECT body FROM note ORDER BY id;

-- name: balance :one
-- params: id i64
-- returns: balance i64
SELECT balance FROM account WHERE id = :id;

-- name: set_balance :count
-- params: id i64, balance i64
UPDATE account SET balance = :balance WHERE id = :id;
