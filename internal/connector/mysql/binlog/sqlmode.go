package binlog

// sqlModes names the bits of sql_mode in MySQL 8 and in MariaDB.
var sqlModes = [...]struct{ both, mysql, mariadb string }{
	0:  {both: "REAL_AS_FLOAT"},
	1:  {both: "PIPES_AS_CONCAT"},
	2:  {both: "ANSI_QUOTES"},
	3:  {both: "IGNORE_SPACE"},
	4:  {mariadb: "IGNORE_BAD_TABLE_OPTIONS"},
	5:  {both: "ONLY_FULL_GROUP_BY"},
	6:  {both: "NO_UNSIGNED_SUBTRACTION"},
	7:  {both: "NO_DIR_IN_CREATE"},
	8:  {mariadb: "POSTGRESQL"},
	9:  {mariadb: "ORACLE"},
	10: {mariadb: "MSSQL"},
	11: {mariadb: "DB2"},
	12: {mariadb: "MAXDB"},
	13: {mariadb: "NO_KEY_OPTIONS"},
	14: {mariadb: "NO_TABLE_OPTIONS"},
	15: {mariadb: "NO_FIELD_OPTIONS"},
	16: {mariadb: "MYSQL323"},
	17: {mariadb: "MYSQL40"},
	18: {both: "ANSI"},
	19: {both: "NO_AUTO_VALUE_ON_ZERO"},
	20: {both: "NO_BACKSLASH_ESCAPES"},
	21: {both: "STRICT_TRANS_TABLES"},
	22: {both: "STRICT_ALL_TABLES"},
	23: {both: "NO_ZERO_IN_DATE"},
	24: {both: "NO_ZERO_DATE"},
	25: {both: "ALLOW_INVALID_DATES"},
	26: {both: "ERROR_FOR_DIVISION_BY_ZERO"},
	27: {both: "TRADITIONAL"},
	28: {mariadb: "NO_AUTO_CREATE_USER"},
	29: {both: "HIGH_NOT_PRECEDENCE"},
	30: {both: "NO_ENGINE_SUBSTITUTION"},
	31: {both: "PAD_CHAR_TO_FULL_LENGTH"},
	32: {mysql: "TIME_TRUNCATE_FRACTIONAL", mariadb: "EMPTY_STRING_IS_NULL"},
	33: {mariadb: "SIMULTANEOUS_ASSIGNMENT"},
	34: {mariadb: "TIME_ROUND_FRACTIONAL"},
}

func sqlModeNames(bits uint64, flavor string) []string {
	var names []string
	for bit, mode := range sqlModes {
		name := mode.both + mode.mysql
		if flavor == flavorMariaDB {
			name = mode.both + mode.mariadb
		}
		if bits&(1<<bit) != 0 && name != "" {
			names = append(names, name)
		}
	}
	return names
}
