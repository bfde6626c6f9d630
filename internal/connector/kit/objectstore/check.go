package objectstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"

	"millrace/internal/fault"
)

// Check finds out whether a folder of the bucket can be written, listed, read and cleaned, and whether the store honours a
// conditional write. Some stores accept the condition and ignore it, so only trying tells. It removes the object that it tries with.
func (b *Bucket) Check(ctx context.Context, folder string) (err error) {
	// Some stores create a missing bucket when it is written to, so look first.
	for _, err := range b.List(ctx, folder) {
		if err != nil {
			return err
		}
		break
	}
	key := path.Join(folder, "probe-"+rand.Text())
	if err := b.Create(ctx, key, []byte("first")); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, b.Remove(ctx, key)) }()
	second := b.Create(ctx, key, []byte("second"))
	if second != nil && !errors.Is(second, fs.ErrExist) {
		return second
	}
	content, err := b.ReadAll(ctx, key)
	if err != nil {
		return err
	}
	if second == nil || string(content) != "first" {
		return b.noConditions()
	}
	for object, err := range b.List(ctx, folder) {
		if err != nil || object.Key == key {
			return err
		}
	}
	return fault.New(b.where, "the store does not list an object that it has just taken, so a restart could miss the checkpoint").
		WithFix("use a store with consistent listings, and no cache in front of it")
}

func (b *Bucket) noConditions() error {
	return fault.New(b.where, "the store does not honour conditional writes (If-None-Match), so two processes could both commit and double rows").
		WithFix("upgrade the store, or use one that does; reach Google Cloud Storage by gs://")
}
