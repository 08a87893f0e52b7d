-- name: add_customer :count
-- params: id i64, name text
INSERT INTO customers (id, name) VALUES (:id, :name);

-- name: customer :opt
-- params: id i64
-- returns: id i64, name text
-- merge: id = id
SELECT id, name FROM customers WHERE id IN (:id);

-- name: whole_customer :opt
-- params: id i64
-- returns: id i64, name text
SELECT * FROM customers WHERE id = :id;
