package connector

import "context"

type reimportKey struct{}

// WithReimport tells Schemas.Empty and Schemas.Drop whether an import of the table follows, and ends with Finish. If so, a sink may
// show its readers the old rows until then.
func WithReimport(ctx context.Context, follows bool) context.Context {
	return context.WithValue(ctx, reimportKey{}, follows)
}

// IsReimport returns what WithReimport was given, or false.
func IsReimport(ctx context.Context) bool {
	follows, _ := ctx.Value(reimportKey{}).(bool)
	return follows
}
