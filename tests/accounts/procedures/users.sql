-- name: add_user :count
-- params: id i64, org i64, role text?, hash text, now timestamp
INSERT INTO users (id, org, role, hash, tokens_valid_from) VALUES (:id, :org, :role, :hash, :now);

-- name: account :opt
-- params: id i64, hash text
-- returns: id i64, org i64, role text?
SELECT id, org, role FROM users WHERE id = :id AND hash = :hash;

-- name: token_is_live :opt
-- returns: id i64
SELECT id FROM users
WHERE id = :current_user
  AND tokens_valid_from <= :current_issued_at
  AND NOT EXISTS (SELECT 1 FROM signed_out WHERE token = :current_token_id);

-- name: reset_password :count
-- params: hash text, now timestamp
UPDATE users SET hash = :hash, tokens_valid_from = :now WHERE id = :current_user;

-- name: end_session :count
INSERT INTO signed_out (token, issued_at) VALUES (:current_token_id, :current_issued_at);
