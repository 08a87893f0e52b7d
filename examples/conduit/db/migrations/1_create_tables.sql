CREATE TABLE users (
    -- A token holds an id, so none may be used twice.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    username TEXT NOT NULL,
    bio TEXT,
    image TEXT,
    email TEXT NOT NULL UNIQUE,
    password_hash TEXT NOT NULL,
    password_version INTEGER NOT NULL DEFAULT 1,
    -- The token that last changed the password.
    password_set_by TEXT
) STRICT;
CREATE INDEX users_by_name ON users (username);
CREATE UNIQUE INDEX users_username_key ON users (lower(username));

CREATE TABLE follows (
    follower_id INTEGER NOT NULL REFERENCES users,
    followed_id INTEGER NOT NULL REFERENCES users,
    PRIMARY KEY (follower_id, followed_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE articles (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    author_id INTEGER NOT NULL REFERENCES users,
    slug TEXT NOT NULL UNIQUE,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    title TEXT NOT NULL,
    description TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX articles_by_author ON articles (author_id, id);

CREATE TABLE tags (
    id INTEGER PRIMARY KEY,
    article_id INTEGER NOT NULL REFERENCES articles ON DELETE CASCADE,
    name TEXT NOT NULL,
    UNIQUE (article_id, name)
) STRICT;
CREATE INDEX tags_by_name ON tags (name, article_id);

CREATE TABLE favorites (
    article_id INTEGER NOT NULL REFERENCES articles ON DELETE CASCADE,
    user_id INTEGER NOT NULL REFERENCES users,
    PRIMARY KEY (article_id, user_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX favorites_by_user ON favorites (user_id, article_id);

CREATE TABLE comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    article_id INTEGER NOT NULL REFERENCES articles ON DELETE CASCADE,
    author_id INTEGER NOT NULL REFERENCES users,
    created_at TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX comments_by_article ON comments (article_id, id);

-- What anyone may know of an article. The engines' JSON differs only here, so they share all procedures.
CREATE VIEW public_articles AS
SELECT a.*, u.username, u.bio, u.image,
    -- With ORDER BY inside the aggregate, a sqlite3 before 3.44 could not open the file.
    (SELECT json_group_array(name) FROM (SELECT name FROM tags WHERE article_id = a.id ORDER BY id)) AS tags,
    (SELECT count(*) FROM favorites WHERE article_id = a.id) AS favorites
FROM articles a JOIN users u ON u.id = a.author_id;
