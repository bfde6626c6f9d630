CREATE TABLE customers (
  id INT PRIMARY KEY,
  email VARCHAR(60) NOT NULL UNIQUE,
  name VARCHAR(40) NOT NULL,
  spent DECIMAL(12,2) NOT NULL DEFAULT 0
);
CREATE TABLE products (
  id INT PRIMARY KEY,
  title VARCHAR(40) NOT NULL,
  price DECIMAL(8,2) NOT NULL,
  stock INT NOT NULL,
  details JSON
);
CREATE TABLE orders (
  id BIGINT PRIMARY KEY,
  customer_id INT NOT NULL,
  state ENUM('placed', 'shipped') NOT NULL DEFAULT 'placed',
  placed_at TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  KEY by_customer (customer_id)
);
CREATE TABLE order_lines (
  order_id BIGINT NOT NULL,
  product_id INT NOT NULL,
  quantity INT NOT NULL,
  PRIMARY KEY (order_id, product_id),
  FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE
);
CREATE TABLE page_views (product_id INT NOT NULL, seen_on DATE NOT NULL);

INSERT INTO products
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100)
SELECT n, CONCAT(ELT(1 + n % 4, 'Teapot', 'Café press', '茶碗', 'Mug ☕'), ' no. ', n), 4.5 + n * 0.35, 10000,
  JSON_OBJECT('grams', 100 + n)
FROM numbers;

INSERT INTO customers (id, email, name)
SELECT n, CONCAT('customer', n, '@example.com'), CONCAT(ELT(1 + n % 4, 'Zoë', 'Kwame', '美玲', 'Søren'), ' ', n)
FROM (SELECT (a.id - 1) * 100 + b.id AS n FROM products a, products b) numbers;
