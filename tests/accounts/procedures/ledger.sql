-- name: adjust :count
-- params: id i64, cents i64
UPDATE balances SET cents = cents + :cents WHERE id = :id;

-- name: record_transfer :count
-- params: id i64
INSERT INTO transfers (id) VALUES (:id);

-- name: balances :many
-- returns: cents i64
SELECT cents FROM balances ORDER BY id;

-- name: transfers :many
-- returns: id i64
SELECT id FROM transfers ORDER BY id;
