-- name: find :opt
-- params: id i64
-- returns: id i64, note text?
-- row: Item
SELECT id, note FROM only_in_the_sql_file WHERE id = :id;

-- name: list :many
-- returns: id i64, note text?
-- row: Item
SELECT id, note FROM item;

-- name: add :count
-- params: note text?, photo bytes, price f64, sold bool
INSERT INTO item (note, photo, price, sold) VALUES (:note, :photo, :price, :sold);

-- name: remove :count
-- params: ids i64[]
DELETE FROM item WHERE id IN (:ids);

-- Every name here means something else in Rust, or in the generated code.
-- name: match :one
-- params: db i64, arguments text
-- returns: type text, self bool
-- row: Option
SELECT :arguments AS type, :db > 0 AS self;

-- name: never_called :one
-- params: a i64, b i64, c i64
-- returns: total i64
SELECT :a + :b + :c AS total;
