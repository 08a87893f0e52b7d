-- name: add_note :count
-- params: title text, is_public bool
INSERT INTO notes (title, owner, org, is_public)
VALUES (:title, :current_user, :current_org, :is_public);

-- name: my_notes :many
-- returns: title text
-- row: Note
SELECT title FROM notes WHERE owner = :current_user ORDER BY title;

-- name: org_notes :many
-- returns: title text
-- row: Note
SELECT title FROM notes WHERE org = :current_org AND :current_role = 'admin' ORDER BY title;

-- name: visible_notes :many
-- returns: title text
-- row: Note
-- identity: optional
SELECT title FROM notes WHERE is_public OR owner = :current_user ORDER BY title;
