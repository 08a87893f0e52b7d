-- Only these touch e-mail addresses and passwords. Grant them to no service but `accounts`.

-- name: register :one
-- params: username text, email text, password_hash text
-- row: Credentials
-- returns: id i64, password_hash text, password_version i64
INSERT INTO users (username, email, password_hash) VALUES (:username, :email, :password_hash)
RETURNING id, password_hash, password_version;

-- name: credentials :opt
-- params: email text
-- row: Credentials
SELECT id, password_hash, password_version FROM users WHERE email = :email;

-- name: account :one
-- row: Account
-- returns: username text, email text, bio text?, image text?
SELECT username, email, bio, image FROM users WHERE id = :current_user;

-- NULL keeps a value, and '' removes the bio or the image.
-- name: update_account :one
-- params: username text?, email text?, bio text?, image text?, password_hash text?
-- row: Account
UPDATE users SET
    username = coalesce(:username, username),
    email = coalesce(:email, email),
    bio = nullif(coalesce(:bio, bio), ''),
    image = nullif(coalesce(:image, image), ''),
    password_hash = coalesce(:password_hash, password_hash),
    password_version = password_version + CASE WHEN :password_hash IS NULL THEN 0 ELSE 1 END,
    password_set_by = CASE WHEN :password_hash IS NULL THEN password_set_by ELSE :current_token_id END
WHERE id = :current_user
RETURNING username, email, bio, image;

-- The config's `identity_check`. A new password revokes every token but the one that set it.
-- name: token_is_live :opt
-- returns: id i64
SELECT id FROM users
WHERE id = :current_user
  AND (password_version = :current_password_version OR password_set_by = :current_token_id);
