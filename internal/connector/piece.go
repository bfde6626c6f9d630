package connector

import (
	"context"
	"math"
)

type pieceRowsKey struct{}

// WithPieceRows asks a Snapshot's Read to pass rows on once it has so many. A reader that collected more than one write takes
// would only hold them in memory.
func WithPieceRows(ctx context.Context, rows int) context.Context {
	return context.WithValue(ctx, pieceRowsKey{}, rows)
}

// PieceRows returns the most rows that a Read should pass on at once.
func PieceRows(ctx context.Context) int {
	if rows, asked := ctx.Value(pieceRowsKey{}).(int); asked {
		return rows
	}
	return math.MaxInt
}
