package sink

import (
	"testing"

	"millrace/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }
