-- These need a column `email`. A build for the earlier ones can still call them.

-- name: add_customer :count
-- params: id i64, name text, email text?
INSERT INTO customers (id, name, email) VALUES (:id, :name, :email);

-- name: customer :opt
-- params: id i64
-- returns: id i64, name text, email text?
-- merge: id = id
SELECT id, name, email FROM customers WHERE id IN (:id);

-- name: whole_customer :opt
-- params: id i64
-- returns: id i64, name text, email text?
SELECT * FROM customers WHERE id = :id;
