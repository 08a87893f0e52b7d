-- name: add_sample :count
-- params: id i64
-- params: small i32, large i64, ratio f64, flag bool, words text, octets bytes
-- params: instant timestamp, birthday date, token uuid, amount decimal, document json
INSERT INTO samples (id, small, large, ratio, flag, words, octets, instant, birthday, token, amount, document)
VALUES (:id, :small, :large, :ratio, :flag, :words, :octets, :instant, :birthday, :token, :amount, :document);

-- name: sample :one
-- params: id i64
-- returns: small i32, large i64, ratio f64, flag bool, words text, octets bytes
-- returns: instant timestamp, birthday date, token uuid, amount decimal, document json
SELECT * FROM samples WHERE id = :id;

-- name: add_sparse_sample :count
-- params: id i64
-- params: small i32?, large i64?, ratio f64?, flag bool?, words text?, octets bytes?
-- params: instant timestamp?, birthday date?, token uuid?, amount decimal?, document json?
INSERT INTO samples (id, small, large, ratio, flag, words, octets, instant, birthday, token, amount, document)
VALUES (:id, :small, :large, :ratio, :flag, :words, :octets, :instant, :birthday, :token, :amount, :document);

-- name: sparse_sample :one
-- params: id i64
-- returns: small i32?, large i64?, ratio f64?, flag bool?, words text?, octets bytes?
-- returns: instant timestamp?, birthday date?, token uuid?, amount decimal?, document json?
SELECT * FROM samples WHERE id = :id;

-- name: matching_samples :many
-- params: tokens uuid[], days date[], unwanted text[]
-- returns: id i64
SELECT id FROM samples
WHERE (token IN (:tokens) OR birthday IN (:days)) AND words NOT IN (:unwanted)
ORDER BY id;
