package fileio

import (
	"cmp"
	"errors"
	"path"

	"millrace/internal/connector/kit/objectstore"
	"millrace/internal/fault"
)

// Check finds out whether a file can be written, read, listed and removed at a location that a catalog has chosen. The sink's URL
// may say nothing of that store, so an error tells which endpoint and whose credentials were used.
func (i IO) Check(location string) error {
	bucket, key, err := i.Resolve(location)
	if err != nil {
		return err
	}
	err = i.probe(bucket, key)
	cause, explained := errors.AsType[*fault.Problem](err)
	if !explained {
		return err
	}
	endpoint, fix := bucket.Endpoint, cause.Fix
	if endpoint == "" {
		endpoint, fix = "the cloud's own endpoint", fix+"; for another store, add endpoint=URL"
	}
	var login string
	switch own := i.stores.own; {
	case bucket.Secret == "" && bucket.Token == "":
		login, fix = "the identity of this process", fix+"; or have the catalog vend credentials"
	case bucket.Secret == own.Secret && bucket.Token == own.Token:
		login = "the URL's keys"
	default:
		login, fix = "the credentials that the catalog vends", fix+"; those credentials are set in the catalog"
	}
	problem := fault.New(i.stores.where, "the catalog keeps tables in %s, which cannot be used at %s with %s: %s", bucket.String(), endpoint, login, cause.What).
		WithFix("%s", fix)
	if fault.IsTransient(err) {
		return fault.Transient(problem)
	}
	return problem
}

func (i IO) probe(bucket *objectstore.Bucket, key string) (err error) {
	if err := bucket.Put(i.ctx, key, []byte("probe")); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, bucket.Remove(i.ctx, key)) }()
	if _, err := bucket.ReadAll(i.ctx, key); err != nil {
		return err
	}
	for _, err := range bucket.Walk(i.ctx, path.Dir(key)) {
		return err
	}
	return nil
}
