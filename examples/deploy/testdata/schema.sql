-- A stand-in for the columns of SuperPlane's database that dev-token.sql uses.
CREATE TABLE accounts (id text PRIMARY KEY, installation_admin boolean NOT NULL, blocked_at date, deleted_at date);
CREATE TABLE users (id text PRIMARY KEY, account_id text, type text NOT NULL, created_at date NOT NULL, deleted_at date);
CREATE TABLE user_api_tokens (id uuid PRIMARY KEY, user_id text NOT NULL, name text NOT NULL, token_hash text UNIQUE, created_at timestamp);

-- None of these is an owner.
INSERT INTO accounts VALUES
  ('admin', true, NULL, NULL), ('member', false, NULL, NULL), ('blocked', true, '2020-01-02', NULL), ('closed', true, NULL, '2020-01-02');
INSERT INTO users VALUES
  ('member', 'member', 'human', '2020-01-01', NULL),
  ('blocked', 'blocked', 'human', '2020-01-01', NULL),
  ('closed', 'closed', 'human', '2020-01-01', NULL),
  ('deleted', 'admin', 'human', '2020-01-01', '2020-01-02'),
  ('robot', 'admin', 'service_account', '2020-01-01', NULL);
INSERT INTO user_api_tokens VALUES (gen_random_uuid(), 'member', 'Personal', 'other', NULL);
