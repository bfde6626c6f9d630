package testserver

// AmazonProcedures makes a MySQL or MariaDB server look like RDS. It adds the two procedures that show and set the binlog's
// retention, with their default settings.
const AmazonProcedures = `CREATE DATABASE rds; CREATE TABLE rds.configuration (name VARCHAR(100), value VARCHAR(100), description TEXT);
	INSERT INTO rds.configuration VALUES ('source delay', '0', ''), ('binlog retention hours', NULL, '');
	CREATE PROCEDURE mysql.rds_show_configuration() SELECT * FROM rds.configuration;
	CREATE PROCEDURE mysql.rds_set_configuration(setting VARCHAR(100), hours INT)
		UPDATE rds.configuration SET value = hours WHERE name = BINARY setting`
